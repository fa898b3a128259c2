"""What we know of older scripts: results of tasks that we did not dispatch, and `memory/task-timers.json`."""

from enum import StrEnum

from reconciler.config.values import Value
from reconciler.core.effects import Query
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial
from reconciler.tasks.model.effects import Claim
from reconciler.tasks.model.report import Proof, Report
from reconciler.tasks.model.task import Outcome, Round


class PickupState(StrEnum):
    FOUND = "found"
    PROVING = "proving"
    LEDGERED = "ledgered"
    DONE = "done"
    FAILED = "failed"
    QUARANTINED = "quarantined"
    DROPPED = "dropped"


class Pickup(Record, frozen=True, kw_only=True):
    """The result of an older script's task.

    It has that task's id, and closes out in the same order as a task of ours.
    """

    machine = StateMachine(
        {
            PickupState.FOUND: (PickupState.PROVING, PickupState.LEDGERED, PickupState.DROPPED),
            PickupState.PROVING: (PickupState.FOUND, PickupState.LEDGERED),
            PickupState.LEDGERED: (PickupState.DONE, PickupState.FAILED, PickupState.QUARANTINED),
            PickupState.DONE: (),
            PickupState.FAILED: (),
            PickupState.QUARANTINED: (),
            PickupState.DROPPED: (),
        },
        final=(PickupState.DONE, PickupState.FAILED, PickupState.QUARANTINED, PickupState.DROPPED),
    )
    folder = "pickups"

    state: PickupState = initial(PickupState.FOUND)
    team: str | None = None
    report: Report | None = None
    proof: Proof | None = None
    outcome: Outcome | None = None

    @property
    def round(self) -> Round:
        """What it has reported, in the form that closeout takes from a task."""
        return Round(report=self.report, proof=self.proof)


class FoundResults(Value, frozen=True, kw_only=True):
    tasks: tuple[str, ...] = ()
    again_in_s: float | None = None
    """Set if the folder may hold more."""


class NewResults(Query[FoundResults], frozen=True, kw_only=True):
    """Other people's tasks with a result that is newer than `since`, and that nobody has closed out."""

    default_answer = FoundResults()
    since: float


class OpenResult(Query[Claim | None], frozen=True, kw_only=True):
    """The result of the task with this id, unless it is gone or somebody has closed it out."""


class Timer(Value, frozen=True, kw_only=True):
    team: str
    running: bool
    """The file says so, and the task has no marker."""
    started_at: float | None = None
    ended_at: float | None = None


class TimerFile(Value, frozen=True, kw_only=True):
    timers: dict[str, Timer] = {}
    """By task."""
    problem: str | None = None
    """Why all or part of it was not understood."""
    unreadable: bool = False
    """Whether the file tells us nothing, so that what it said before still holds."""
    fresh: bool = False
    """Whether an unreadable file has only just changed, so that its writer may not have finished."""


class ReadTimers(Query[TimerFile], frozen=True, kw_only=True):
    default_answer = TimerFile()


class Timers(Record, frozen=True, kw_only=True):
    """What we have made of the file so far. There is at most one."""

    running: dict[str, Timer] = {}
    """By task. One whose entry has no start time started when we first saw it."""
    overdue: tuple[str, ...] = ()
    day: str = ""
    charged: dict[str, int] = {}
    """The tokens put on that day's account, by task."""
    problem: str | None = None
