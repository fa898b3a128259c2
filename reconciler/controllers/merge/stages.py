"""What all states on the way to the branch share: following a job, and the ways of not getting on."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from reconciler.controllers.base import Controller
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.task.lifecycle import cancellation, finish, stop, try_again
from reconciler.controllers.world import World
from reconciler.guards.text import one_line
from reconciler.model.change import Blocker
from reconciler.model.change_jobs import PatchJob, Progress, patch_of
from reconciler.model.task import Task

_NO_USE_WAITING = ("checking", "verifying")  # An error here comes from the work itself, or from the set-up.
_INTERRUPTIONS_MAX = 10


def amend_patch(world: World, task: Task, **fields: Any) -> Task:
    return world.update(task, patch=replace(patch_of(task), **fields))


def can(task: Task, trigger: str) -> bool:
    return trigger in task.machine.rows[task.state]


def is_called_off(world: World, task: Task) -> bool:
    return bool(task.cancelled_by or ((expires_at := task.scope_expires_at) and world.due(expires_at)))


def call_off(world: World, task: Task) -> Task:
    if task.cancelled_by:
        return finish(world, task, "cancelled", f"cancelled by {task.cancelled_by}")
    return finish(world, task, "escalated", "its scope expired (ttl_hours) before its change could land")


def stage(
    state: str, job: type[PatchJob] | Callable[[World, Task], PatchJob], then: Callable[[World, Task], object]
) -> Controller[Task]:
    """The controller of a state that owes one job. `then` is for when the job found nothing wrong."""

    def owes(world: World, task: Task) -> list[PatchJob]:
        return [job(key=task.key, task=task) if isinstance(job, type) else job(world, task)]

    return Controller(Task, (state,), lambda world, task: follow(world, task, then), owes)


def follow(world: World, task: Task, then: Callable[[World, Task], object]) -> None:
    receipt = world.receipt(task.key)
    if receipt and task.state == "landing":
        task = amend_patch(world, task, in_doubt=bool(receipt.error))
    if receipt is None:
        if task.cancelled_by and can(task, "stop"):
            stop(world, task, cancellation(task), "cancelled", job=task.key)
    elif receipt.lost:
        _interrupted(world, task)
    elif receipt.error and can(task, "block") and task.state not in _NO_USE_WAITING:
        _block(world, task, Blocker(text=f"{task.state}: {receipt.error}"))
    elif receipt.error:
        landed = f"it has landed as {commit[:12]}, and then " if (commit := patch_of(task).commit) else ""
        finish(world, task, "escalated", f"{landed}{task.state}: {receipt.error}")
    else:
        _take(world, task, receipt.read(Progress), then)


def _interrupted(world: World, task: Task) -> None:
    """A job that is killed every time must not keep the turn from the others, with nobody told."""
    times = patch_of(task).interruptions + 1
    task = amend_patch(world, task, interruptions=times)
    problem = f"{task.state}: its job was killed {times} times; see whether it runs out of memory"
    if times < _INTERRUPTIONS_MAX:
        world.transition(task, "again", "its job was interrupted")
    elif can(task, "block"):
        _block(world, task, Blocker(text=problem))
    else:
        finish(world, task, "escalated", problem)


def _take(world: World, task: Task, progress: Progress, then: Callable[[World, Task], object]) -> None:
    task = world.update(task, patch=progress.patch)
    if progress.refusal:
        finish(world, task, "escalated", progress.refusal)
    elif progress.obstacle:
        _block(world, task, progress.obstacle)
    elif progress.failure and task.cancelled_by:
        call_off(world, task)
    elif progress.failure:
        try_again(world, task, progress.failure, progress.feedback)
    else:
        then(world, task)


def _block(world: World, task: Task, obstacle: Blocker) -> None:
    text, known = one_line(clean(obstacle.text), 600), patch_of(task).obstacle
    task = amend_patch(world, task, obstacle=replace(obstacle, text=text, tries=known.tries + 1 if known else 1))
    world.transition(task, "block", text)
    if known is None:
        notify(world, "problem", task.id, f"{task.id} waits, and goes on by itself once this is put right: {text}")
