"""The landing queue: one task at a time has the turn on the branch, and a task that waits for anything else has not."""

from reconciler.controllers.base import Controller, each_pass
from reconciler.controllers.merge.route import advance, line_up, next_trigger
from reconciler.controllers.merge.stages import call_off, is_called_off
from reconciler.controllers.task.lifecycle import finish
from reconciler.controllers.world import World
from reconciler.model.change_jobs import BlockerChanged, patch_of
from reconciler.model.change_machine import HOLDING_THE_TURN
from reconciler.model.task import Task

_RETRY_MAX_S = 300


def _gives_up(world: World, task: Task) -> bool:
    patch = patch_of(task)
    if patch.unhealthy and task.cancelled_by:
        reason = f"{task.cancelled_by} called off its revert, so it is still on {patch.branch}: {patch.unhealthy}"
        finish(world, task, "escalated", reason, cancelled_by=None)
    elif not patch.unhealthy and is_called_off(world, task):
        call_off(world, task)
    else:
        return False
    return True


def _wait_for_blocker(world: World, task: Task) -> None:
    patch = patch_of(task)
    if _gives_up(world, task) or patch.obstacle is None:
        return
    obstacle = patch.obstacle
    delay_s = _RETRY_MAX_S if obstacle.files else min(_RETRY_MAX_S, 2 ** min(obstacle.tries, 10))
    if world.query(BlockerChanged(key=task.key, obstacle=obstacle)) or world.due(task.since + delay_s):
        if patch.tree:
            line_up(world, task, "trying again")
        else:
            world.transition(task, "check", "trying again")


def _hand_out(world: World) -> None:
    if not world.records.count(Task, "in_line") or world.records.count(Task, *HOLDING_THE_TURN):
        return
    task = min(
        world.records.of(Task, "in_line"), key=lambda task: (not patch_of(task).unhealthy, task.transition_commit)
    )
    patch = patch_of(task)
    # Landing finds out by itself whether the tip has moved, so a task that has not waited saves a job.
    fresh = task.transition_commit == world.commit and patch.candidate and not task.spec.pins
    if patch.unhealthy:
        world.transition(task, "revert", patch.unhealthy)
    elif fresh and next_trigger(world, task) == "land":
        advance(world, task)
    else:
        world.transition(task, "integrate", f"merge it onto {world.settings.repository.branch}")


WAITING = (Controller(Task, ("blocked",), _wait_for_blocker), Controller(Task, ("in_line",), _gives_up))
HANDING_OUT = (each_pass(_hand_out),)
