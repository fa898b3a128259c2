"""Keeps other people's claims on our tasks out of the events folder, where they would pass for our word."""

from collections.abc import Iterator

from reconciler.controllers.base import Controller
from reconciler.controllers.world import World
from reconciler.model.claims import LateClaims, LooseClaims, TakeClaims
from reconciler.model.effects import Effect
from reconciler.model.task import Task
from reconciler.model.workspace import Workspace

# A queue may be long, so its claims are found from the folder's side. Closeout makes way for itself.
_UNDER_WAY = tuple(state for state in Task.table.open if state not in ("queued", "ledgered", "collected"))


def _owes_taking(world: World, task: Task) -> Iterator[Effect]:
    if files := world.ask(LooseClaims(key=task.id)):
        yield TakeClaims(key=f"{task.key}/claims/{files}", task=task)


def _owes_taking_late(world: World, _: Workspace) -> Iterator[Effect]:
    for task in world.ask(LateClaims()):
        yield from _owes_taking(world, task)


CONTROLLERS = (
    Controller(Task, _UNDER_WAY, owes=_owes_taking),
    Controller(Workspace, Workspace.table.open, owes=_owes_taking_late),
)
