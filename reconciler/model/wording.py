"""States and reasons as people read them.

The machines have many states so that a crash can be taken up anywhere, and JSON and the dry run give those names. A
person who reads a report wants fewer: that a task is being stopped, and not which rung of the ladder it is on.
"""

import re

from reconciler.model.base import Record
from reconciler.model.evidence import LOW_RISK

_WORDS = {
    "in_line": "in the merge queue",
    "integrating": "merging",
    "gathering": "preparing",
    "probing": "checking health",
    **dict.fromkeys(("publishing", "proposing"), "opening a pull request"),
    **dict.fromkeys(("shelving", "ledgered"), "finishing"),
    **dict.fromkeys(("diagnosing", "draining", "killing", "unscheduling", "closing", "aborting"), "stopping"),
}
PASSAGES = frozenset(("shelving", "ledgered", "stopping", "draining", "killing", "unscheduling", "closing"))
"""States whose moves add nothing to the one before or after them."""

# A step repeats its task's reason, and a run that of the one part which has failed.
_REJECTION = re.compile(r"(?:failed: |(?:gate|step) \S+: )?rejected by (?!.*\(and \d+ more\)$)", re.DOTALL)
# The state, a cause that its detail explains, that it was of low risk, and a command that "Needs you" gives in full.
_SAID_ELSEWHERE = re.compile(
    rf"^failed: |(?:error_crash|no_change): |; {re.escape(LOW_RISK)}|\. To allow it: reconcile approve \S+ --allow GLOB"
)


def is_rejection(state: str, reason: str) -> bool:
    """A person has said no. Scripts see `failed`, but nothing has gone wrong, and nobody needs to be called."""
    return state == "failed" and _REJECTION.match(reason) is not None


def spoken(state: str, reason: str = "") -> str:
    """For a terminal. A state that scripts know keeps its spelling, so that it can be searched for."""
    return "rejected" if is_rejection(state, reason) else _WORDS.get(state, state)


def state_in_words(state: str, reason: str = "") -> str:
    return spoken(state, reason).replace("_", " ")


def standing(record: Record) -> str:
    return state_in_words(record.state, record.reason)


def brief(reason: str) -> str:
    """Without what most rows of a list would say, or what stands beside the reason there."""
    return _SAID_ELSEWHERE.sub("", reason)
