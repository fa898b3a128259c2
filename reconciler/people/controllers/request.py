"""A request: a command from a person or a program, with who has sent it and who may.

`door.py` applies requests. Those that decide on or step into existing work are in `decisions.py` and `stepping_in/`.
Those that bring or retry work are in `tasks/controllers/`.
"""

from enum import Enum, auto
from typing import Generic, TypeVar

from msgspec import Struct

from reconciler.core.world import World
from reconciler.tasks.model.task import Task

T = TypeVar("T")


class Role(Enum):
    APPROVER = auto()
    USER = auto()
    """Any other person who can write the workspace, or a script of theirs."""
    COORDINATOR = auto()
    """An agent that hands out work over MCP."""


class Actor(Struct, frozen=True):
    """Whoever sends a request."""

    name: str
    """As records and messages give it."""
    role: Role = Role.USER
    task: str | None = None
    """The task from inside which the request was sent, if it was."""
    approvers: tuple[str, ...] = ()
    """The people who could decide in their place, for a refusal to name."""

    @property
    def is_approver(self) -> bool:
        return self.role is Role.APPROVER and not self.task

    def is_agent_in(self, world: World) -> bool:
        """Whether a model has written the request, and not the operator."""
        task = world.records.get(Task, self.task or "")
        return self.role is Role.COORDINATOR or bool(task and task.spec.prompt_digest)


class Permission(Enum):
    """Who may send a request."""

    ANYBODY = auto()
    START_WORK = auto()
    """Anybody but an agent that is itself held to a scope."""
    PERSON = auto()
    """Any user, and never a task."""
    DECIDE = auto()
    """An approver, and never a task."""


class Request(Struct, Generic[T], frozen=True):
    """A command from a person or a program. It is applied in a pass of its own, and answered after the commit.

    A request says what it needs, and `door.py` enforces that. Unless it says otherwise, only an approver may send it.
    """

    @property
    def permission(self) -> Permission:
        return Permission.DECIDE

    @property
    def ticks(self) -> bool:
        """Whether people expect it to take effect at once, so that a tick should follow."""
        return False

    @property
    def needs_settings(self) -> bool:
        """Whether it is refused while reconciler.yaml is broken. What only stops work, or takes a note, is not."""
        return True

    @property
    def subject(self) -> str | None:
        """The id of the run, step, gate or task that it is about, or None if it is about the whole workspace."""
        return getattr(self, "id", None)

    def apply(self, world: World, by: Actor) -> T:
        """Make the mutations and give the answer, or raise Refused."""
        raise TypeError(f"{type(self).__name__} does not say what it does")
