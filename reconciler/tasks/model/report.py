"""What workers and executors say about an attempt."""

from typing import Literal

from reconciler.config.guards.text import one_line
from reconciler.config.values import Value
from reconciler.core.reason import Cause, Reason
from reconciler.core.workspace import UsageWindow
from reconciler.tasks.model.usage import Usage


class Report(Value, frozen=True, kw_only=True):
    """What a worker says about its own attempt."""

    status: Literal["ok", "failed", "needs_input"] | None = None
    summary: str = ""
    question: str = ""
    options: tuple[str, ...] = ()
    """Answers that it suggests."""
    commit_message: str = ""
    """What it proposes for its change."""
    tokens: int | None = None
    cost_usd: float | None = None
    followups: tuple[str, ...] = ()
    relay_hints: tuple[str, ...] = ()
    """The names of the hints that are true."""
    callback_schedule_created: bool = False
    self_key_used: bool = False
    attempt: int | None = None
    schedule_id: str | None = None
    sha256: str | None = None
    """The digest of the file that it was read from."""
    malformed: str | None = None
    """Why that file could not be understood."""


class Proof(Value, frozen=True, kw_only=True):
    """Why we believe that a report came from the attempt that we started."""

    l1_outcome: str = "live_attempt"
    l2_verdict: str = "owner"
    schedule_id: str | None = None
    query_ok: bool = True


OUTAGES = (
    Cause.OUTAGE,
    Cause.NO_PROGRAM,
    Cause.NO_SANDBOX,
    Cause.NO_SERVICE,
    Cause.NO_REMOTE,
    Cause.NO_SPACE,
    Cause.AUTHENTICATION,
)
"""The causes that are no fault of the agent's, and have no known end."""


class Failure(Value, frozen=True, kw_only=True):
    """How an attempt went wrong, as its exit record, its events or the checks of its work tell."""

    cause: Cause
    detail: str = ""
    resets_at: float | None = None
    """When a usage limit ends."""
    silent_s: int = 0
    """How long a stalled attempt had shown no life."""

    @property
    def reason(self) -> Reason:
        if self.cause in (Cause.CANCELLED, Cause.EDITED):
            return Reason(cause=self.cause, by=self.detail)
        return Reason(cause=self.cause, detail=one_line(self.detail, 380), silent_s=self.silent_s)


class RefusedHost(Value, frozen=True, kw_only=True):
    """One that a strict sandbox did not let an attempt reach."""

    host: str
    """With its port."""
    advice: str
    """Why, and which setting would admit it."""


class AttemptStatus(Value, frozen=True, kw_only=True):
    """An executor's answer to "how is this attempt doing?"."""

    phase: Literal["absent", "running", "lost", "ended", "unknown"]
    """`lost`: it died, and may have left processes behind. `ended`: nothing of it runs. `unknown`: ask a person."""
    failure: Failure | None = None
    report: Report | None = None
    proof: Proof | None = None
    """Set by an executor that had to establish one."""
    reported: bool = False
    """Whether the agent has said that it is finished, although it may still run."""
    message: str = ""
    """The agent's final message."""
    usage: Usage | None = None
    """The total for this attempt so far; None if it has reported none."""
    windows: tuple[UsageWindow, ...] = ()
    """What its agent has been told of its subscription."""
    replied: bool = False
    """The model has replied, so tokens were spent even if `usage` has none."""
    session: str | None = None
    """The agent's id for its conversation, once it has begun."""
    refused: tuple[RefusedHost, ...] = ()
    ran_s: float = 0
    life_at: float | None = None
    """The latest sign of life; None where silence means nothing."""
    supervised: bool = True
    """A process is at work, under a supervisor that enforces the timeout."""
    scheduled: bool = False
    """Something outside would still start it."""
    waiting: str = ""
    """What it waits for, if it is not at work."""
