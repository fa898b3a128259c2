"""Calling off a task."""

from reconciler.plan.endings import finish
from reconciler.plan.world import World
from reconciler.records.task import Task


def withdraw(world: World, task: Task, by: str, reason: str = "") -> None:
    """A queued task ends here. Any other is marked, and the controller of its state ends it when that is safe."""
    if task.outcome or task.cancelled_by:
        return
    task = world.amend(task, cancelled_by=by)
    if task.state == "queued":
        finish(world, task, "cancelled", reason or f"cancelled by {by}")
