"""A controller looks after some records: it decides their next move, and says what they owe to the outside."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from reconciler.controllers.world import World
from reconciler.model.base import Record
from reconciler.model.effects import Effect
from reconciler.model.task import Task
from reconciler.model.task_machine import OUTCOMES
from reconciler.model.workspace import Workspace

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Controller(Generic[R]):
    kind: type[R]
    states: tuple[str, ...]
    decide: Callable[[World, R], object] | None = None
    effects: Callable[[World, R], Iterable[Effect]] | None = None
    """Asked after the commit, in every pass for as long as the record stays in one of the states."""


def each_pass(decide: Callable[[World], object]) -> Controller[Workspace]:
    """For decisions that are about no single record."""
    return Controller(Workspace, Workspace.machine.open, lambda world, _: decide(world))


def on_closed(decide: Callable[[World, Task], object]) -> Controller[Task]:
    """For what follows from a task's outcome. It is committed with the task's last move, so it happens once."""
    return Controller(Task, OUTCOMES, lambda world, task: task.settled or decide(world, task))


T = TypeVar("T")


class Request(ABC, Generic[T]):
    @abstractmethod
    def apply(self, world: World) -> T:
        """Make the changes and give the answer, or raise Refused."""
