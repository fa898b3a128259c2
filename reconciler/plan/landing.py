"""Takes a reported change through the scope guard and onto the branch."""

from reconciler.errors import Refused
from reconciler.plan.controller import Controller
from reconciler.plan.endings import finish
from reconciler.plan.world import World
from reconciler.records.task import Task


def _check(world: World, task: Task) -> None:
    if task.work.scope is None:
        finish(world, task, "done", task.reason)


def decide_merge(world: World, task: Task, *, approved: bool, by: str, note: str = "") -> None:
    """A person's answer to a task in `awaiting_approval`."""
    raise Refused(f"{task.id} has no change to decide on")


CONTROLLERS = (Controller(Task, ("checking",), _check),)
TURNS = ()
