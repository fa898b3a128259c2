"""A controller: a function that looks after some states of one kind of record.

It asks what is true now, never what has just happened, so a missed event or a restart needs no code of its own.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any, Generic, TypeVar

from msgspec import Struct

from reconciler.core.effects import Effect
from reconciler.core.record import Record
from reconciler.core.workspace import Workspace
from reconciler.core.world import World

R = TypeVar("R", bound=Record)


class Controller(Struct, Generic[R], frozen=True):
    kind: type[R]
    states: tuple[StrEnum, ...]
    decide: Callable[[World, R], object] | None = None
    effects: Callable[[World, R], Iterable[Effect[Any]]] | None = None
    """Asked after the commit, in every pass for as long as the record stays in one of the states."""
    owes_one_job: bool = False
    """Whether `effects` gives nothing but a job. It is then not asked again while that job runs."""

    def __post_init__(self) -> None:
        if any(type(state) is not type(self.kind.machine.initial) for state in self.states):
            raise TypeError(f"{self.states} are not states of a {self.kind.kind}")


def each_pass(
    decide: Callable[[World], object] | None = None, effects: Callable[[World], Iterable[Effect[Any]]] | None = None
) -> Controller[Workspace]:
    """A controller for decisions and effects that are about no single record."""
    return Controller(
        Workspace,
        Workspace.machine.open,
        decide and (lambda world, _: decide(world)),
        effects and (lambda world, _: effects(world)),
    )
