"""Keeps other people's claims on our tasks out of the events folder, where they would pass for our word."""

from collections.abc import Iterator

from reconciler.controllers.base import Controller
from reconciler.controllers.world import World
from reconciler.model.claims import LateClaims, LooseClaims, TakeClaims
from reconciler.model.effects import Effect
from reconciler.model.task import Task
from reconciler.model.workspace import Workspace

# A queue may be long, so its claims are found from the folder's side. Closeout makes way for itself.
_UNDER_WAY = tuple(state for state in Task.machine.open if state not in ("queued", "ledgered", "collected"))


def _effects_of_taking(world: World, task: Task) -> Iterator[Effect]:
    if files := world.query(LooseClaims(key=task.id)):
        yield TakeClaims(key=f"{task.key}/claims/{files}", task=task)


def _effects_of_taking_late(world: World, _: Workspace) -> Iterator[Effect]:
    for task in world.query(LateClaims()):
        yield from _effects_of_taking(world, task)


CONTROLLERS = (
    Controller(Task, _UNDER_WAY, effects=_effects_of_taking),
    Controller(Workspace, Workspace.machine.open, effects=_effects_of_taking_late),
)
