"""What every record has.

A record is an immutable value with an id and a state. The ledger stores each version whole, so a record is all that
is known about its subject: no controller remembers anything between passes.
"""

from enum import StrEnum
from typing import Any, ClassVar, Protocol, TypeVar

from msgspec import field

from reconciler.config.values import Value
from reconciler.core.machine import StateMachine
from reconciler.core.reason import NO_REASON, Reason

FORMAT = 3

R = TypeVar("R", bound="Record")


def initial(state: StrEnum) -> Any:
    """The default of a `state` field. Unlike a plain default it is always stored, since other programs read it."""
    return field(default_factory=lambda: state)


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)[1:]


class Constant(StrEnum):
    """The one state of a record that holds figures and never moves."""

    OPEN = "open"


class Record(Value, frozen=True, kw_only=True, tag_field="kind", tag=_snake_case):
    kind: ClassVar[str]
    machine: ClassVar[StateMachine[Any]] = StateMachine({Constant.OPEN: ()})
    folder: ClassVar[str | None] = None
    """Where its own file is kept. A record without one cannot be found by name once it is archived."""

    id: str
    state: str = initial(Constant.OPEN)
    reason: Reason = field(default=NO_REASON, name="why")
    """Why it made its last move."""
    created_at: float = 0
    since: float = 0
    """When it entered this state."""
    created_seq: int = field(default=0, name="born")
    entered_seq: int = field(default=0, name="entered")
    """The number of the commit that brought it into this state, or that restarted this state's job."""
    restarts: int = 0
    """How often this state's job has been started again."""

    def __init_subclass__(cls) -> None:
        cls.kind = vars(cls).get("kind") or _snake_case(cls.__name__)

    @property
    def final(self) -> bool:
        return self.state in self.machine.final

    @property
    def part_of(self) -> str | None:
        """The run within which records of its kind are looked up, if they are."""
        return None

    @property
    def has_clone_at_work(self) -> bool:
        """Whether it stands for work in a clone, of which fewer are allowed once the disk has filled up."""
        return False

    def progress(self, records: "LiveRecords") -> str:
        """A value that changes whenever its subject moves."""
        return self.key

    @property
    def owes_job(self) -> bool:
        return self.state in self.machine.working

    @property
    def job_queue(self) -> str:
        """The queue in which its job takes up one of a limited number of places, if it does."""
        return ""

    @property
    def subject_id(self) -> tuple[str, str]:
        """The kind and id that people know it by. An attempt and a change go by those of their task."""
        return self.kind, self.id

    @property
    def shown_state(self) -> str | None:
        """Its state as people are told it, or None while another record speaks for its subject."""
        return self.state

    @property
    def key(self) -> str:
        """The idempotency key of this state's effect.

        It changes whenever the record enters a state, so a retry runs a new job and a restart finds the old one.
        """
        return f"{self.subject_id[1]}@{self.shown_state or self.state}-{self.entered_seq}"


class LiveRecords(Protocol):
    """What a condition in a table may look at."""

    def get(self, kind: type[R], record_id: str) -> R | None: ...

    def need(self, kind: type[R], record_id: str) -> R: ...


RecordName = tuple[type[Record], str]
"""What a record is found by: its kind and its id."""
