"""Draws the state machines into the end of docs/architecture.md. Usage: python -m tests.docs.diagrams"""

from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.landing import Landing
from reconciler.merge.model.pull_request import PullRequest
from reconciler.pipelines.model.run import Gate, Run, Step
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.task import Task
from tests.support.outside_data import CHECKOUT

PAGE = CHECKOUT / "docs/architecture.md"
_MARK = "<!-- diagrams -->\n"


def _diagram(title, kind, left_out=()):
    moves = [
        f"    {state} --> {target}{': if' * bool(conditions)}\n"
        for state, row in kind.machine.rows.items()
        for target, conditions in row.items()
        if not {state, target} & {*left_out}
    ]
    note = f"Not drawn: {', '.join(f'`{state}`' for state in left_out)}.\n\n" if left_out else ""
    return (
        f"\n### {title}\n\n{note}```mermaid\nstateDiagram-v2\n    [*] --> {kind.machine.initial}\n{''.join(moves)}```\n"
    )


def current_page():
    return "".join(
        [
            PAGE.read_text().partition(_MARK)[0] + _MARK,
            _diagram("A run", Run),
            _diagram("A step", Step),
            _diagram("A gate", Gate),
            _diagram("A task", Task),
            _diagram("An attempt", Attempt),
            _diagram("A change", Change, (ChangeState.BLOCKED, ChangeState.CLOSED)),
            _diagram("A landing", Landing),
            _diagram("A pull request", PullRequest),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(current_page())
