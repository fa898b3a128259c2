"""Keeps other people's claims on our tasks out of the events folder, where they would pass for our word."""

from collections.abc import Iterator

from reconciler.core.controller import Controller, each_pass
from reconciler.core.world import World
from reconciler.tasks.controllers.adoption import lost_closeout
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.effects import LateClaims, LooseClaims, TakeClaims
from reconciler.tasks.model.task import Task, TaskState

# A queue may be long, so its claims are found from the folder's side. Closeout makes way for itself.
_UNDER_WAY = (
    TaskState.ATTEMPTING,
    TaskState.MERGING,
    TaskState.AWAITING_INPUT,
    TaskState.GATHERING,
    TaskState.TAKEN,
    TaskState.SHELVING,
)


def _taking(world: World, task: Task) -> Iterator[TakeClaims]:
    # Beside a collector result that the ledger has lost, the marker is ours too.
    if (files := world.query(LooseClaims(key=task.id))) and (task.final or not lost_closeout(world, task)):
        view = task_view(world, task)
        yield TakeClaims(key=f"{view.key}/claims/{files}", task=view)


def _taking_late(world: World) -> Iterator[TakeClaims]:
    for task in world.query(LateClaims()):
        yield from _taking(world, task)


CONTROLLERS = (Controller(Task, _UNDER_WAY, effects=_taking), each_pass(effects=_taking_late))
