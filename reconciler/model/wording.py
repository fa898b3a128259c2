"""States and reasons as people read them.

The machines have many states so that a crash can be taken up anywhere, and JSON and the dry run give those names. A
person who reads a report wants fewer: that a task is being stopped, and not which rung of the ladder it is on.
"""

import re
import shlex
from collections.abc import Sequence

from reconciler.guards.text import revealed
from reconciler.model.base import Record
from reconciler.model.evidence import WITHIN_LIMITS, Violation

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
_REJECTION = r"(?s)(?:failed: |(?:gate|step) \S+: )?rejected by (?!.*\(and \d+ more\)$)"
# Scripts tell failures apart by their causes. For a person, the detail that follows one of these says it better.
_PLAIN_FROM_ITS_DETAIL = r"\b(?:error_crash|no_change|bad_plan|bad_report): "
# The state, that it kept within the limits, and a command that "Needs you" gives on a line of its own.
_SAID_ELSEWHERE = (
    rf"^failed: |; {re.escape(WITHIN_LIMITS)}|\. To allow it: reconcile approve \S+(?: --allow (?:'[^']*'|[^\s;]+))+"
)


def is_rejection(state: str, reason: str) -> bool:
    """A person has said no. Scripts see `failed`, but nothing has gone wrong, and nobody needs to be called."""
    return state == "failed" and re.match(_REJECTION, reason) is not None


def spoken(state: str, reason: str = "") -> str:
    """For a terminal. A state that scripts know keeps its spelling, so that it can be searched for."""
    return "rejected" if is_rejection(state, reason) else _WORDS.get(state, state)


def state_in_words(state: str, reason: str = "") -> str:
    return spoken(state, reason).replace("_", " ")


def standing(record: Record) -> str:
    return state_in_words(record.state, record.reason)


def plain(reason: str) -> str:
    return re.sub(_PLAIN_FROM_ITS_DETAIL, "", reason)


def cause_in_words(cause: str) -> str:
    return "failed" if not plain(f"{cause}: ") else cause.replace("_", " ")


def brief(reason: str) -> str:
    """Without what most rows of a list would say, or what stands beside the reason there."""
    return re.sub(_SAID_ELSEWHERE, "", plain(reason))


def widening_command(task_id: str, violations: Sequence[Violation]) -> str:
    """It can be pasted as it is, unless the files are too many to name."""
    paths = [shlex.quote(revealed(each.path)) for each in violations] if len(violations) <= 3 else ["GLOB"]
    return f"reconcile approve {task_id} --allow {' --allow '.join(paths)}"
