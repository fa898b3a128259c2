"""The states that run a job on a change: check it, merge it, verify it, land it, and take it back if it does harm."""

from reconciler.controllers.base import Controller
from reconciler.controllers.merge.route import advance, finish_landed, line_up, verify_commands
from reconciler.controllers.merge.stages import amend_patch, call_off, follow, is_called_off, stage
from reconciler.controllers.task.lifecycle import finish, try_again
from reconciler.controllers.world import World
from reconciler.model.attempt import Failure
from reconciler.model.change_jobs import Integrate, Land, Probe, Revert, Snapshot, Verify, patch_of, scope_of
from reconciler.model.task import Task

_CHECKOUT_S = 600


def _has_change(task: Task) -> bool:
    """What a reviewer writes in its clone is thrown away."""
    return task.spec.scope is not None and not task.parent


def _effects_of_snapshot(world: World, task: Task) -> list[Snapshot]:
    return [Snapshot(key=task.key, task=task)] if _has_change(task) else []


def _check(world: World, task: Task) -> None:
    if _has_change(task):
        follow(world, task, _checked)
    else:
        finish(world, task, "done", task.reason)


def _checked(world: World, task: Task) -> None:
    diffstat = patch_of(task).diffstat
    if is_called_off(world, task):
        call_off(world, task)
    elif diffstat and diffstat.files:
        line_up(world, amend_patch(world, task, obstacle=None, interruptions=0), f"{diffstat} within its scope")
    elif task.spec.prompt_digest and scope_of(task).paths and not task.spec.allow_empty:
        try_again(world, task, Failure(cause="no_change", detail="it changed nothing, and allow_empty is not set"))
    else:
        finish(world, task, "done", (task.report and task.report.summary) or "it changed nothing")


def _integrated(world: World, task: Task) -> None:
    task = amend_patch(world, task, in_doubt=False)
    patch = patch_of(task)
    if patch.commit:
        _landed(world, task)
    elif patch.candidate:
        advance(world, task)
    else:
        task = amend_patch(world, task, commit=patch.tip, branch=world.settings.repository.branch)
        finish(world, task, "done", f"{world.settings.repository.branch} holds its change already")


def _time_for(world: World, task: Task, commands: int) -> float:
    """The job limits each command itself; this is for when the job hangs."""
    return _CHECKOUT_S + (commands + len(world.settings.repository.setup)) * task.spec.timeout_s


def _verification(world: World, task: Task) -> Verify:
    commands = verify_commands(world, task)
    return Verify(key=task.key, task=task, commands=commands, timeout_s=_time_for(world, task, len(commands)))


def _verified(world: World, task: Task) -> None:
    advance(world, amend_patch(world, task, verified=patch_of(task).candidate, interruptions=0))


def _landed(world: World, task: Task) -> None:
    repository = world.settings.repository
    if not patch_of(task).commit:
        world.transition(task, "integrate", f"{repository.branch} has moved, so it is merged and checked again")
        return
    task = amend_patch(world, task, branch=repository.branch, obstacle=None, interruptions=0)
    if repository.health_probe:
        world.transition(task, "probe", "it has landed; run the health probe")
    else:
        finish_landed(world, task)


def _probe(world: World, task: Task) -> Probe:
    return Probe(key=task.key, task=task, timeout_s=_time_for(world, task, 1))


def _probed(world: World, task: Task) -> None:
    if unhealthy := patch_of(task).unhealthy:
        world.transition(task, "revert", unhealthy)
    else:
        finish_landed(world, task)


def _reverted(world: World, task: Task) -> None:
    patch = patch_of(task)
    reason = f"it landed, and was reverted by {(patch.revert or '')[:12]}: {patch.unhealthy}"
    finish(world, task, "failed", reason, cancelled_by=None)


CONTROLLERS = (
    Controller(Task, ("checking",), _check, _effects_of_snapshot),
    stage("integrating", Integrate, _integrated),
    stage("verifying", _verification, _verified),
    stage("landing", Land, _landed),
    stage("probing", _probe, _probed),
    stage("reverting", Revert, _reverted),
)
