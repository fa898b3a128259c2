"""What every record has."""

from typing import ClassVar

from msgspec import field

from reconciler.model.machine import CONSTANT, StateMachine
from reconciler.spec.compiled import Value

FORMAT = 1


class Record(Value, frozen=True, kw_only=True, tag_field="kind", tag=str.lower):
    machine: ClassVar[StateMachine] = CONSTANT
    folder: ClassVar[str | None] = None
    """Where its checkpoint is kept. A record without one is forgotten by name once it is retired."""

    id: str
    state: str = ""
    reason: str = ""
    """Why it made its last move."""
    created_at: float = 0
    since: float = 0
    """When it entered this state."""
    created_commit: int = field(default=0, name="born")
    """The number of the commit that created it."""
    transition_commit: int = field(default=0, name="entered")
    """The number of the commit that brought it into this state."""

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def final(self) -> bool:
        return self.state in self.machine.final

    @property
    def key(self) -> str:
        """Names this stay in this state, and so the effect that it owes. Entering the state again gives a new name."""
        return f"{self.id}@{self.state}-{self.transition_commit}"
