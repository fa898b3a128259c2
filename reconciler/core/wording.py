"""States as people read them.

The machines have many states, so that a crash can be taken up anywhere, and JSON gives those names. A person wants
fewer: that a task is being stopped, and not how far the stopping has got.
"""

from reconciler.core.reason import NO_REASON, Cause, Reason
from reconciler.core.record import Record

_WORDS = {
    "in_line": "in the merge queue",
    "integrating": "merging",
    "gathering": "preparing",
    "checking_plan": "checking its plan",
    "checking_exam": "trying its tests",
    "probing": "checking health",
    **dict.fromkeys(("publishing", "proposing"), "opening a pull request"),
    **dict.fromkeys(("shelving", "ledgered"), "finishing"),
    **dict.fromkeys(("diagnosing", "draining", "killing", "unscheduling", "closing"), "stopping"),
}
PASSAGES = frozenset(("shelving", "ledgered", "stopping", "draining", "killing", "unscheduling", "closing"))
"""States whose moves add nothing to the one before or after them."""
ROUTINE = PASSAGES | {"starting", "gathering", "checking", "in_line", "integrating", "publishing", "proposing"}
"""Those, and the states that belong in a task's history but are no news to somebody who follows along."""


def is_rejection(state: str, reason: Reason) -> bool:
    """Whether a person has said no. Scripts see `failed`, but nothing has gone wrong, and nobody needs to be called."""
    return state == "failed" and reason.cause is Cause.REJECTED


def spoken(state: str, reason: Reason = NO_REASON) -> str:
    """The state for a terminal. One that scripts know keeps its spelling, so that it can be searched for."""
    return "rejected" if is_rejection(state, reason) else _WORDS.get(state, state)


def state_in_words(state: str, reason: Reason = NO_REASON) -> str:
    return spoken(state, reason).replace("_", " ")


def standing(record: Record) -> str:
    """A record's state, for use in a sentence."""
    return state_in_words(record.state, record.reason)
