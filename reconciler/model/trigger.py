"""Records of what has fired, and of what is still to."""

from reconciler.model.base import Record
from reconciler.model.effects import Query
from reconciler.model.machine import StateMachine
from reconciler.spec.compiled import Trigger, Value


class TriggerCursor(Record, frozen=True, kw_only=True):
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


class Firing(Record, frozen=True, kw_only=True):
    """A trigger has gone off, and a run is owed."""

    machine = StateMachine(
        {
            "due": {"start": "started", "skip": "skipped", "wait": "waiting"},
            "waiting": {"start": "started", "skip": "skipped", "wait": "waiting"},
            "started": {},
            "skipped": {},
        },
        final=("started", "skipped"),
    )

    cursor: str
    cause: str
    at: float
    event: str = ""
    """The task whose marker it was."""


class Event(Record, frozen=True, kw_only=True):
    """Somebody else's marker. It is archived at once, and being in the archive is what makes it consumed."""

    machine = StateMachine(
        {"found": {"consume": "consumed", "refuse": "refused"}, "consumed": {}, "refused": {}},
        final=("consumed", "refused"),
    )
    folder = "events"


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

    handler = "workspace.events:new_markers"
    default_answer = Arrivals()
    since: float


class SavedAt(Query[float | None], frozen=True, kw_only=True):
    """When the workspace's file with this name was last changed."""

    handler = "workspace.events:saved_at"


KINDS = (TriggerCursor, Firing, Event)
