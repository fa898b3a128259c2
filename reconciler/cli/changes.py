"""What the commands that look at a task's change share."""

from reconciler.errors import Refused
from reconciler.plan.subjects import subject
from reconciler.plan.world import World
from reconciler.records.task import Task


def scoped_task(world: World, name: str) -> Task:
    found = subject(world, name)
    if not isinstance(found, Task):
        raise Refused(f"{name} is a {found.kind} ({found.state}), and only a task has changes and a scope")
    if found.work.scope is None:
        raise Refused(f"{name} has no allowed_resources: it works in the workspace, and has no change of its own")
    return found
