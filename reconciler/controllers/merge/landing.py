"""Lands the first changes of a stack, and takes one back if it does harm."""

from collections.abc import Sequence
from typing import Any

from reconciler.controllers.base import Controller
from reconciler.controllers.jobs import JobError, follow
from reconciler.controllers.merge.blame import hold_for_probe
from reconciler.controllers.merge.patience import count_setback, push_is_overdue
from reconciler.controllers.merge.route import finish_landed, line_up, start_landing
from reconciler.controllers.merge.stack import note_landed, note_pass, resize, stack_of
from reconciler.controllers.merge.stages import (
    block,
    call_off,
    escalate,
    is_called_off,
    job_failed,
    stage,
    stage_in_world,
    target_branch,
)
from reconciler.controllers.merge.verdicts import check_of, time_for, warn_of_flakes
from reconciler.controllers.task.lifecycle import finish
from reconciler.controllers.world import World
from reconciler.model.baseline import baseline_id, own_commands
from reconciler.model.change import Blocker, Change, ChangeState, OnBranch, candidate_sha, delivered_sha
from reconciler.model.change_jobs import (
    Checked,
    CheckSpec,
    Land,
    Probe,
    ProbedFirst,
    ProbeFirst,
    Revert,
    TargetMoved,
)
from reconciler.model.effects import Effect, EndJob
from reconciler.model.reason import Cause, Reason
from reconciler.model.task import TaskState, TaskView, terms_of
from reconciler.spec.values import replace

_PROBE_OUTLASTS_A_CANCEL_S = 10


def _probed_first(world: World, change: Change, found: ProbedFirst) -> None:
    if is_called_off(world, change):
        call_off(world, change)
    elif found.blocker:
        block(world, change, found.blocker)
    elif found.target_failure and not found.mended:
        hold_for_probe(world, change, found.target_failure)
    else:
        start_landing(world, change)


def _riders(world: World, change: Change) -> list[Change]:
    riding = world.records.of(Change, ChangeState.BATCHED) if change.batch else ()
    by_commit = {rider.merge_sha: rider for rider in riding}
    return [by_commit[commit] for commit in change.batch.commits] if change.batch else []


def _landing(world: World, change: Change) -> list[Effect[Any]]:
    """A push that is broken off still answers, if it can find out in its last seconds whether it has arrived."""
    stop = [EndJob(key=f"{change.key}-stop", job=change.key, force=False)] if push_is_overdue(world, change) else []
    return [Land(key=change.key, task=world.view(change)), *stop]


def _follow_landing(world: World, change: Change) -> None:
    job = Land(key=change.key, task=world.view(change))
    follow(world, change, job, landed, _landing_failed, repeatable=not push_is_overdue(world, change))


def _landing_failed(world: World, change: Change, error: JobError) -> None:
    for each in (*_riders(world, change), change):
        job_failed(world, world.update(each, in_doubt=True), error)


def landed(world: World, change: Change, found: TargetMoved) -> None:
    riders, change = _riders(world, change), world.update(change, in_doubt=False)
    if found.commit:
        _arrived(world, riders, change, found.commit)
    elif found.blocker and not riders:
        block(world, change, found.blocker)
    elif found.blocker:
        # It may be about one of them only, so they try one by one.
        resize(world, change.queue, 0)
        for each in (*riders, change):
            line_up(world, each, "its batch could not land", keeps_place=True)
    else:
        branch = target_branch(world, change)
        for each in (*riders, change):
            overtaken = count_setback(world, each, f"{branch} moves faster than its checks run")
            line_up(
                world, world.update(overtaken, merge_sha=None), f"{branch} has moved, so it is merged and checked again"
            )


def _arrived(world: World, riders: Sequence[Change], change: Change, commit: str) -> None:
    task, stack = world.task_of(change), stack_of(world, change.queue)
    if not (stack and stack[-1].state is ChangeState.SUSPECT):
        resize(world, change.queue, 2)
    if change.verification and {*map(task.filled, own_commands(task, "verify"))} <= {*task.verify_commands}:
        note_pass(world, change.queue, "verify", baseline_id(task, "verify"), candidate_sha(change))
    if terms_of(task).health_probe:
        delivered = OnBranch(branch=target_branch(world, change), commit=commit)
        reason = "it has landed; run the health probe"
        world.transition(change, ChangeState.PROBING, reason, delivered=delivered, blocker=None)
        return
    note_landed(world, [*riders, change])
    for rider in riders:
        finish_landed(world, rider, candidate_sha(rider))
    finish_landed(world, change, commit)


def _probed(world: World, change: Change, found: Checked) -> None:
    change = world.update(change, checks=(*change.checks, *found.checks))
    if change.unhealthy:
        world.transition(change, ChangeState.REVERTING, change.unhealthy)
        return
    warn_of_flakes(world, change, found.checks)
    note_pass(
        world, change.queue, "health_probe", baseline_id(world.task_of(change), "health_probe"), delivered_sha(change)
    )
    note_landed(world, [change])
    finish_landed(world, change, delivered_sha(change))


def _reverted(world: World, change: Change, found: TargetMoved) -> None:
    if found.commit:
        world.update(change, revert_sha=found.commit)
        reason = f"it landed, and was reverted by {found.commit[:12]}: {change.unhealthy}"
        finish(world, world.task_of(change), TaskState.FAILED, Reason(cause=Cause.UNHEALTHY, detail=reason))
    elif found.conflicts:
        reason = f"newer commits conflict with the revert of {delivered_sha(change)[:12]}, so revert it by hand"
        escalate(world, change, Reason(cause=Cause.UNHEALTHY, detail=f"{reason}: {change.unhealthy}"))
    else:
        blocker = found.blocker or Blocker(text="the target keeps moving")
        block(world, change, replace(blocker, text=f"its revert waits: {blocker.text}"))


def _probe_of(world: World, task: TaskView, commit: str) -> CheckSpec:
    return check_of(world, task, commit, "health_probe", [task.filled(terms_of(task).health_probe or ())])


def _probe_first(world: World, change: Change) -> ProbeFirst:
    task, commit = world.view(change), candidate_sha(change)
    check, parent = _probe_of(world, task, commit), change.target_sha or f"{commit}^"
    return ProbeFirst(key=task.key, task=task, check=check, parent=parent, timeout_s=time_for(task, 1))


def _probe(world: World, change: Change) -> Probe:
    task = world.view(change)
    check = _probe_of(world, task, delivered_sha(change))
    return Probe(key=task.key, task=task, check=check, timeout_s=time_for(task, 1))


CONTROLLERS = (
    stage_in_world(ChangeState.PROBING_FIRST, _probe_first, _probed_first),
    Controller(Change, (ChangeState.LANDING,), _follow_landing, _landing),
    stage_in_world(ChangeState.PROBING, _probe, _probed, grace_s=_PROBE_OUTLASTS_A_CANCEL_S),
    stage(ChangeState.REVERTING, lambda task: Revert(key=task.key, task=task), _reverted),
)
