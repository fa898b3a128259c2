"""What we ask of cokacdir bots."""

from typing import Literal

from reconciler.model.attempt import Proof, Report
from reconciler.model.base import Record
from reconciler.model.effects import Job, Query
from reconciler.model.machine import StateMachine
from reconciler.spec.compiled import Value


class ScheduleHistory(Value, frozen=True, kw_only=True):
    """What `--cron-history` says of a schedule."""

    answer: Literal["waiting", "denied", "finished", "foreign", "failed"]
    """`denied` is what both a running schedule and somebody else's get. `failed` is about the query."""
    status: str = ""
    """Of a finished run: ok, cancelled or error."""
    text: str = ""
    """The run's response or error, or why the query failed."""
    ran_s: float = 0


class Booking(Record, frozen=True, kw_only=True):
    """The one-time schedule of one attempt, whose key is its id."""

    machine = StateMachine(
        {
            "registering": {"register": "watching", "again": "registering", "end": "over", "doubt": "doubtful"},
            "watching": {"look": "looking", "withdraw": "withdrawing", "end": "over"},
            "looking": {"answer": "watching", "again": "looking"},
            "withdrawing": {"again": "withdrawing", "end": "over", "doubt": "doubtful"},
            "over": {},
            "doubtful": {},
        },
        final=("over", "doubtful"),
    )
    folder = "bookings"

    task: str
    team: str
    schedule_id: str | None = None
    history: ScheduleHistory | None = None
    started_at: float | None = None
    """When it was first seen to have left the bot's queue."""
    claimed_at: float | None = None
    """When we began to ask whether a report is ours."""
    proof: Proof | None = None
    finding: str = ""
    """The proof, in words."""

    @property
    def finished(self) -> ScheduleHistory | None:
        return self.history if self.history and self.history.answer == "finished" else None

    def is_named_by(self, report: Report) -> bool:
        if report.schedule_id:
            return report.schedule_id.upper() == (self.schedule_id or "").upper()
        return report.attempt is not None


class Relay(Record, frozen=True, kw_only=True):
    """A report has asked for the coordinator."""

    machine = StateMachine(
        {
            "built": {"send": "sending", "tell": "noticed"},
            "sending": {"again": "sending", "wake": "woken", "tell": "noticed"},
            "woken": {},
            "noticed": {},
        },
        final=("woken", "noticed"),
    )

    task: str
    team: str | None
    outcome: str
    hints: tuple[str, ...]
    summary: str
    coordinator: str = ""


class FirstCommitSeen(Query[int], frozen=True, kw_only=True):
    """The ledger's last commit when this process first asked."""

    handler = "integrations.legacy_files.results:first_commit_seen"
    default_answer = 0


class ScheduleOutcome(Value, frozen=True, kw_only=True):
    """How a call that changes a schedule came out. If it may have gone either way, its receipt has an error."""

    schedule_id: str | None = None
    text: str = ""


class Register(Job, frozen=True, kw_only=True):
    """Answers ScheduleOutcome, with no id if nothing was registered."""

    handler = "integrations.cokacdir.calls:register"
    booking: Booking
    workdir: str


class AskHistory(Job, frozen=True, kw_only=True):
    """Ask with each team's key, until one is the owner's. Answers ScheduleHistory."""

    handler = "integrations.cokacdir.calls:ask_history"
    teams: tuple[str, ...]
    schedule_id: str


class Withdraw(Job, frozen=True, kw_only=True):
    """Remove the schedule, or stop its run. Answers ScheduleOutcome."""

    handler = "integrations.cokacdir.calls:withdraw"
    booking: Booking


class Wake(Job, frozen=True, kw_only=True):
    """Answers why the report was not sent, if it was not. The receipt has an error if the wake failed."""

    handler = "integrations.cokacdir.calls:wake"
    relay: Relay
    promises: tuple[str, ...]
