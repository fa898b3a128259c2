"""merge_policy pr: push the branch, run `pr_command` once, and wait for the work to reach the target."""

from reconciler.controllers import problems
from reconciler.controllers.base import Controller
from reconciler.controllers.merge.route import finish_landed
from reconciler.controllers.merge.stages import amend_patch, call_off, follow, stage
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.world import World
from reconciler.model.change_jobs import LookForMerge, Progress, Propose, Publish, patch_of
from reconciler.model.task import Task

_LOOK_MAX_S = 60


def _published(world: World, task: Task) -> None:
    task = amend_patch(world, task, obstacle=None)
    if task.cancelled_by:
        call_off(world, task)
    elif patch_of(task).proposed:
        _wait(world, task, "its pull request is brought up to date")
    else:
        world.transition(task, "propose", f"{patch_of(task).branch} is pushed; run pr_command")


def _effects_of_proposal(world: World, task: Task) -> list[Propose]:
    return [Propose(key=task.key, task=task)]


def _propose(world: World, task: Task) -> None:
    receipt = world.receipt(task.key)
    if receipt and receipt.lost:
        _wait(world, task, "pr_command was interrupted and is not run twice, so see whether its pull request exists")
    else:
        follow(world, task, lambda world, task: _wait(world, task, "its pull request is open"))


def _wait(world: World, task: Task, news: str) -> None:
    task = amend_patch(world, task, proposed=True, looked_at=world.now)
    reason = f"{news}; waits for {patch_of(task).branch} to reach {world.settings.repository.branch}"
    world.transition(task, "wait", reason)
    notify(world, "pull_request", task.id, f"{task.id} ({task.team}): {reason}")


def _look_key(task: Task) -> str:
    return f"{task.key}-{patch_of(task).looks}"


def _effects_of_look(world: World, task: Task) -> list[LookForMerge]:
    return [] if patch_of(task).looked_at else [LookForMerge(key=_look_key(task), task=task, timeout_s=120)]


def _await_merge(world: World, task: Task) -> None:
    patch = patch_of(task)
    if patch.looked_at and task.cancelled_by:
        call_off(world, task)
    elif patch.looked_at:
        if world.due(patch.looked_at + min(_LOOK_MAX_S, 0.5 + (patch.looked_at - task.since) / 20)):
            amend_patch(world, task, looks=patch.looks + 1, looked_at=None)
    elif receipt := world.receipt(_look_key(task)):
        if receipt.value and (commit := receipt.read(Progress).patch.commit):
            finish_landed(world, amend_patch(world, task, commit=commit, branch=world.settings.repository.branch))
            return
        if receipt.error and not receipt.lost:
            problems.report(world, task, f"it waits for its pull request, and one look at it failed: {receipt.error}")
        amend_patch(world, task, looked_at=world.now)
        world.wake(world.now + 0.5)


CONTROLLERS = (
    stage("publishing", Publish, _published),
    Controller(Task, ("proposing",), _propose, _effects_of_proposal),
    Controller(Task, ("awaiting_merge",), _await_merge, _effects_of_look),
)
