"""A person's decision on a change. It binds to the task's own tree, so it survives a new merge."""

from reconciler.controllers import problems
from reconciler.controllers.base import Controller
from reconciler.controllers.merge.route import line_up
from reconciler.controllers.merge.stages import amend_patch, call_off, is_called_off
from reconciler.controllers.task.lifecycle import finish
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.model.change_jobs import patch_of
from reconciler.model.queries import ApprovalFile
from reconciler.model.task import Task


def decide_merge(world: World, task: Task, *, approved: bool, by: str, note: str = "") -> None:
    """A person's answer to a task in `awaiting_approval`."""
    if is_called_off(world, task):
        why = "is being cancelled" if task.cancelled_by else "has outlived its scope (ttl_hours)"
        raise Refused(f"{task.id} {why}. After the next tick, `reconcile retry {task.id}` takes it up again")
    if not approved:
        finish(world, task, "failed", f"rejected by {by}" + (f": {note}" if note else ""))
        return
    # The commit names its approver, so a new one is made and verified.
    task = amend_patch(world, task, approved=patch_of(task).tree, approver=by, candidate=None)
    line_up(world, task, f"approved by {by}")


def _wait(world: World, task: Task) -> None:
    if is_called_off(world, task):
        call_off(world, task)
    elif (signature := world.query(ApprovalFile(key=task.id))) is None:
        return
    elif signature.problem:
        problems.report(world, task, signature.problem)
    elif signature.at < task.since:
        stale = f"{task.id}.approved is older than the change that it would approve ({patch_of(task).rule})"
        problems.report(world, task, f"{stale}; touch it again, or run `reconcile approve {task.id}`")
    else:
        decide_merge(world, task, approved=True, by=signature.by)


CONTROLLERS = (Controller(Task, ("awaiting_approval",), _wait),)
