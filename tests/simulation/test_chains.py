"""Chains of three tickets, each on top of the one before, while a person does all they can to any of them."""

import pytest

from reconciler.config.compiled import Scope, TaskFile, TaskSpec, digest
from reconciler.tasks.controllers.dispatch import Dispatch
from tests.simulation.desires import PROMPT
from tests.simulation.history import History
from tests.support.crashing import THOROUGH


def _play(seed):
    history = History(seed)
    for number in range(3):
        policy = history.chance.choice(("manual", "manual", "pr", "tiered", "auto") if number else ("manual", "pr"))
        scope = Scope(paths=("src/**",), merge_policy=policy)
        spec = TaskSpec(timeout_s=3600, prompt_digest=digest(PROMPT), scope=scope, verify=(("test",),))
        after = (f"c{number - 1}",) if number else ()
        history.submit(Dispatch((TaskFile(id=f"c{number}", spec=spec, text=PROMPT),), "a", queue=True, after=after))
    history.run_unattended()
    return history.play()


@pytest.mark.parametrize("share", range(2))
def test_the_promises_hold(share):
    seeds, moves = 500 if THOROUGH else 25, set()
    for seed in range(share * seeds, (share + 1) * seeds):
        try:
            moves |= _play(seed).moves
        except Exception as error:
            error.add_note(f"The seed was {seed}")
            raise
    assert ("change", "awaiting_dependency", "in_line") in moves
