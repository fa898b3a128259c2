"""Records of what has fired, and of what is still to."""

from enum import StrEnum

from reconciler.config.compiled import Trigger
from reconciler.config.values import Value
from reconciler.core.effects import Query
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial


class Cursor(Record, frozen=True, kw_only=True):
    """One trigger of one pipeline, and how far it has got."""

    pipeline: str
    file: str
    rule: Trigger
    after: float
    """Nothing up to this time fires it."""
    next_at: float | None = None
    complaint: str = ""
    """What a person was last told about why it starts no run."""
    overflowed: bool = False
    """A person has been told that its events are being dropped."""


class FiringState(StrEnum):
    DUE = "due"
    WAITING = "waiting"
    STARTED = "started"
    SKIPPED = "skipped"


class Firing(Record, frozen=True, kw_only=True):
    """A trigger has gone off, and a run is owed."""

    machine = StateMachine(
        {
            FiringState.DUE: (FiringState.STARTED, FiringState.SKIPPED, FiringState.WAITING),
            FiringState.WAITING: (FiringState.STARTED, FiringState.SKIPPED, FiringState.WAITING),
            FiringState.STARTED: (),
            FiringState.SKIPPED: (),
        },
        final=(FiringState.STARTED, FiringState.SKIPPED),
    )

    state: FiringState = initial(FiringState.DUE)
    cursor: str
    cause: str
    at: float
    event: str = ""
    """The task whose marker it was."""


class EventState(StrEnum):
    FOUND = "found"
    CONSUMED = "consumed"
    REFUSED = "refused"


class Event(Record, frozen=True, kw_only=True):
    """Somebody else's marker. It is archived at once, and being in the archive is what makes it consumed."""

    machine = StateMachine(
        {
            EventState.FOUND: (EventState.CONSUMED, EventState.REFUSED),
            EventState.CONSUMED: (),
            EventState.REFUSED: (),
        },
        final=(EventState.CONSUMED, EventState.REFUSED),
    )
    folder = "events"

    state: EventState = initial(EventState.FOUND)


class Marker(Value, frozen=True, kw_only=True):
    id: str
    """Its task's. A marker that is refused has one that no task can have, so a proper one may still follow."""
    name: str
    at: float
    problem: str | None = None
    notified: bool = False
    team: str = ""
    summary: str = ""


class Arrivals(Value, frozen=True, kw_only=True):
    markers: tuple[Marker, ...] = ()
    """Oldest first."""
    again_in_s: float | None = None
    """Set if the folder may hold more."""


class NewMarkers(Query[Arrivals], frozen=True, kw_only=True):
    """The markers of other people's tasks that are newer than `since`, and not yet consumed."""

    default_answer = Arrivals()
    since: float


class SavedAt(Query[float | None], frozen=True, kw_only=True):
    """When the workspace's file with this name was last changed."""


class TeamOfOutsideTask(Query[str | None], frozen=True, kw_only=True):
    """The team of the task with this id, which another program has dispatched, if that program says."""
