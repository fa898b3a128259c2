"""Which session an attempt goes on with.

An agent that is sent back to its work, by an answer, a revision or a failed check, or that was interrupted by its
provider, still knows what it has read and tried. It starts cold only where that memory may be what went wrong.
The choice follows from the attempts that have ended, which no longer change, so it is not stored.
"""

from collections.abc import Sequence
from functools import reduce

from reconciler.config.values import Value
from reconciler.core.reason import Cause
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.report import OUTAGES
from reconciler.tasks.model.usage import NOTHING, Usage

_COLD_AFTER = {
    Cause.CONTEXT_LIMIT,
    Cause.GAVE_UP,
    Cause.REPORTED_FAILURE,
    Cause.RESUME_FAILED,
    Cause.ERROR_CRASH,
    Cause.PROCESS_GONE,
    Cause.TIMEOUT,
    Cause.LOG_LIMIT,
    Cause.HEARTBEAT_STALE,
}


class Session(Value, frozen=True, kw_only=True):
    id: str
    usage: Usage = NOTHING
    """What earlier attempts were charged for it. Some agents count from the session's start."""
    knows_task: bool = False
    """The model has replied in it. A first prompt that got no reply may be missing from its history."""


def session_to_resume(attempts: Sequence[Attempt]) -> Session | None:
    """The session that the last of these attempts goes on with, if any."""
    current = attempts[-1]
    if not current.executor.shares_disk:
        return None  # The session's files are on whichever worker had it.
    for earlier in reversed(attempts[:-1]):
        if earlier.failure and earlier.failure.cause in _COLD_AFTER:
            return None
        if earlier.session is None:
            continue
        if (earlier.team, earlier.agent, earlier.executor) != (current.team, current.agent, current.executor):
            return None
        shares = [each.usage for each in attempts[:-1] if each.session == earlier.session]
        counted = reduce(Usage.plus, (share for share in shares if share.cost_usd or not share.estimated), NOTHING)
        if not any(share.tokens for share in shares) and earlier.failure and earlier.failure.cause in OUTAGES:
            return None  # It holds nothing but the prompt.
        # An estimate from running time proves no reply, and has no output tokens.
        replied = any(share.output or share.tokens > share.estimated for share in shares)
        return Session(id=earlier.session, usage=counted, knows_task=replied)
    return None
