"""What we ask of cokacdir bots."""

from enum import StrEnum
from typing import Literal

from reconciler.config.compiled import Scope
from reconciler.config.settings import TeamSettings
from reconciler.config.values import Value
from reconciler.core.effects import SIMULATED, Job, Outside
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial
from reconciler.tasks.model.report import Proof, Report


class ScheduleHistory(Value, frozen=True, kw_only=True):
    """What `--cron-history` says of a schedule."""

    answer: Literal["waiting", "denied", "finished", "foreign", "failed"]
    """`denied` is what both a running schedule and somebody else's get. `failed` is about the query."""
    status: str = ""
    """The status of a finished run: ok, cancelled or error."""
    text: str = ""
    """The run's response or error, or why the query failed."""
    ran_s: float = 0


class BookingState(StrEnum):
    REGISTERING = "registering"
    WATCHING = "watching"
    LOOKING = "looking"
    WITHDRAWING = "withdrawing"
    OVER = "over"
    DOUBTFUL = "doubtful"


class Booking(Record, frozen=True, kw_only=True):
    """The one-time schedule of one attempt, whose key is its id."""

    machine = StateMachine(
        {
            BookingState.REGISTERING: (BookingState.WATCHING, BookingState.OVER, BookingState.DOUBTFUL),
            BookingState.WATCHING: (BookingState.LOOKING, BookingState.WITHDRAWING, BookingState.OVER),
            BookingState.LOOKING: (BookingState.WATCHING,),
            BookingState.WITHDRAWING: (BookingState.OVER, BookingState.DOUBTFUL),
            BookingState.OVER: (),
            BookingState.DOUBTFUL: (),
        },
        final=(BookingState.OVER, BookingState.DOUBTFUL),
    )
    folder = "bookings"

    state: BookingState = initial(BookingState.REGISTERING)
    task: str
    team: str
    settings: TeamSettings | None = None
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


class RelayState(StrEnum):
    BUILT = "built"
    SENDING = "sending"
    WOKEN = "woken"
    NOTICED = "noticed"


class Relay(Record, frozen=True, kw_only=True):
    """A report has asked for the coordinator."""

    machine = StateMachine(
        {
            RelayState.BUILT: (RelayState.SENDING, RelayState.NOTICED),
            RelayState.SENDING: (RelayState.WOKEN, RelayState.NOTICED),
            RelayState.WOKEN: (),
            RelayState.NOTICED: (),
        },
        final=(RelayState.WOKEN, RelayState.NOTICED),
    )

    state: RelayState = initial(RelayState.BUILT)
    task: str
    team: str | None
    outcome: str
    hints: tuple[str, ...]
    summary: str
    coordinator: str = ""


class ScheduleOutcome(Value, frozen=True, kw_only=True):
    """How a call that changes a schedule came out. If it may have gone either way, its result has an error."""

    schedule_id: str | None = None
    text: str = ""


class Register(Job[ScheduleOutcome], frozen=True, kw_only=True):
    """Book the run. The outcome has no id if nothing was registered."""

    booking: Booking
    scope: Scope | None
    """That of its task. With one, the run is booked in the task's clone."""

    def preview(self, outside: Outside) -> ScheduleOutcome:
        return ScheduleOutcome(schedule_id=SIMULATED)


class AskHistory(Job[ScheduleHistory], frozen=True, kw_only=True):
    """Ask with each team's key, until one is the owner's."""

    teams: tuple[str, ...]
    schedule_id: str
    known: TeamSettings | None = None

    def preview(self, outside: Outside) -> ScheduleHistory:
        return ScheduleHistory(answer="finished", status="ok")


class Withdraw(Job[ScheduleOutcome], frozen=True, kw_only=True):
    """Remove the schedule, or stop its run."""

    booking: Booking
    placeholders: dict[str, str]
    """What those in the team's `stop_command` stand for."""

    def preview(self, outside: Outside) -> ScheduleOutcome:
        return ScheduleOutcome()


class Wake(Job[str | None], frozen=True, kw_only=True):
    """Answers why the report was not sent, if it was not. The result has an error if the wake failed."""

    relay: Relay
    promises: tuple[str, ...]
