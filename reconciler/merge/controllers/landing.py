"""Lands the first changes of a stack, and takes one back if it does harm."""

from typing import Any

from reconciler.checks.controllers.blame import hold_for_probe
from reconciler.checks.controllers.verdicts import check_of, time_for, warn_of_flakes
from reconciler.checks.model.baseline import baseline_id, own_commands
from reconciler.checks.model.jobs import Checked, CheckSpec, Probe, ProbedFirst, ProbeFirst
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.effects import Effect, EndJob
from reconciler.core.jobs import JobError, follow, job_controller
from reconciler.core.reason import Cause, Reason
from reconciler.core.world import World
from reconciler.merge.controllers.route import finish_landed, line_up, move_landing, start_landing
from reconciler.merge.controllers.stack import note_landed, note_pass, push, resize, stack_of
from reconciler.merge.controllers.stages import (
    block,
    call_off,
    cancellable,
    escalate,
    is_called_off,
    stop_for,
    target_branch,
)
from reconciler.merge.controllers.time_limits import count_setback, push_is_overdue
from reconciler.merge.model.change import Blocker, Change, ChangeState, OnBranch, candidate_sha, delivered_sha
from reconciler.merge.model.jobs import Land, Revert, TargetMoved
from reconciler.merge.model.landing import Landing, LandingState
from reconciler.merge.model.work import work_of
from reconciler.tasks.controllers.lifecycle import finish
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.model.task import TaskState, terms_of
from reconciler.tasks.model.view import TaskView

_PROBE_OUTLASTS_A_CANCEL_S = 10


def _change_of(world: World, landing: Landing) -> Change:
    return world.records.need(Change, landing.id)


def _end(world: World, change: Change) -> Change:
    """End the change's `Landing`, so that the change can move on."""
    if landing := world.records.get(Landing, change.id):
        world.archive(landing)
    return change


def _batched_with(world: World, change: Change) -> list[Change]:
    """The changes that land by this one's move of the target."""
    if change.entry.batch is None:
        return []
    by_commit = {other.merge_sha: other for other in world.records.of(Change, ChangeState.LANDING)}
    return [by_commit[commit] for commit in change.entry.batch.commits]


def _probed_first(world: World, landing: Landing, found: ProbedFirst) -> None:
    change = _change_of(world, landing)
    if is_called_off(world, change):
        call_off(world, _end(world, change))
    elif found.blocker:
        block(world, _end(world, change), found.blocker)
    elif found.target_failure and not found.mended:
        hold_for_probe(world, _end(world, change), found.target_failure)
    else:
        start_landing(world, change)


def _land(world: World, landing: Landing) -> Land:
    return Land(key=landing.key, work=work_of(task_view(world, landing)))


def _moving(world: World, landing: Landing) -> list[Effect[Any]]:
    """The job, and its end once it is overdue. A push that is broken off still says whether it has arrived."""
    stop = EndJob(key=f"{landing.key}-stop", job=landing.key, force=False)
    return [_land(world, landing), *([stop] if push_is_overdue(world, landing) else [])]


def _follow_move(world: World, landing: Landing) -> None:
    follow(world, landing, _land(world, landing), _moved, _not_moved, repeatable=not push_is_overdue(world, landing))


def _not_moved(world: World, landing: Landing, error: JobError) -> None:
    change = _end(world, _change_of(world, landing))
    for each in (*_batched_with(world, change), change):
        stop_for(world, world.update(each, in_doubt=True), landing.state, error, may_wait=True)


def _moved(world: World, landing: Landing, found: TargetMoved) -> None:
    change = world.update(_change_of(world, landing), in_doubt=False)
    if found.commit:
        arrived(world, change, found.commit)
        return
    batched, branch = _batched_with(world, _end(world, change)), target_branch(world, change)
    if found.blocker and not batched:
        block(world, change, found.blocker)
    elif found.blocker:
        # The obstacle may be about one of them only, so they try one by one.
        resize(world, change.queue, 0)
        for each in (*batched, change):
            line_up(world, each, "its batch could not land", keeps_place=True)
    else:
        for each in (*batched, change):
            overtaken = count_setback(world, each, f"{branch} moves faster than its checks run")
            news = f"{branch} has moved, so it is merged and checked again"
            line_up(world, world.update(overtaken, merge_sha=None), news)


def arrived(world: World, change: Change, commit: str) -> None:
    """Go on with a change that is on the target as this commit, and with its batch."""
    task, stack, batched = task_of(world, change), stack_of(world, change.queue), _batched_with(world, change)
    if not (stack and stack[-1].state is ChangeState.SUSPECT):
        resize(world, change.queue, 2)
    if change.verification and {*map(task.filled, own_commands(task, "verify"))} <= {*task.verify_commands}:
        note_pass(world, change.queue, "verify", baseline_id(task, "verify"), candidate_sha(change))
    if terms_of(task).health_probe:
        if not stack:  # It was found on the target by a merge beside the stack, and nothing should land meanwhile.
            push(world, change)
        delivered = OnBranch(branch=target_branch(world, change), commit=commit)
        change = world.update(change, delivered=delivered, blocker=None)
        move_landing(world, change, LandingState.PROBING, "it has landed; run the health probe")
        return
    note_landed(world, [*batched, _end(world, change)])
    for each in batched:
        finish_landed(world, each, candidate_sha(each))
    finish_landed(world, change, commit)


def _probed(world: World, landing: Landing, found: Checked) -> None:
    change = _change_of(world, landing)
    change = world.update(change, checks=(*change.checks, *found.checks))
    if change.unhealthy:
        world.transition(landing, LandingState.REVERTING, change.unhealthy)
        return
    warn_of_flakes(world, change, found.checks)
    baseline = baseline_id(task_of(world, change), "health_probe")
    note_pass(world, change.queue, "health_probe", baseline, delivered_sha(change))
    note_landed(world, [_end(world, change)])
    finish_landed(world, change, delivered_sha(change))


def _reverted(world: World, landing: Landing, found: TargetMoved) -> None:
    change = _end(world, _change_of(world, landing))
    if found.commit:
        world.update(change, revert_sha=found.commit)
        reason = f"it landed, and was reverted by {found.commit[:12]}: {change.unhealthy}"
        finish(world, task_of(world, change), TaskState.FAILED, Reason(cause=Cause.UNHEALTHY, detail=reason))
    elif found.conflicts:
        reason = f"newer commits conflict with the revert of {delivered_sha(change)[:12]}, so revert it by hand"
        escalate(world, change, Reason(cause=Cause.UNHEALTHY, detail=f"{reason}: {change.unhealthy}"))
    else:
        blocker = found.blocker or Blocker(text="the target keeps moving")
        block(world, change, replace(blocker, text=f"its revert waits: {blocker.text}"))


def _failed(world: World, landing: Landing, error: JobError) -> None:
    """A revert is tried until it works. A change that is on the target does not wait for its probe to be mended."""
    may_wait = landing.state is LandingState.REVERTING or (
        landing.state is LandingState.PROBING_FIRST and error.may_pass
    )
    stop_for(world, _end(world, _change_of(world, landing)), landing.shown_state or "", error, may_wait=may_wait)


def _cancel_probe(world: World, landing: Landing) -> None:
    change = _end(world, _change_of(world, landing))
    if change.delivered:
        detail = f"it has landed as {change.delivered.commit[:12]}, and its health probe was called off"
        escalate(world, change, Reason(cause=Cause.UNHEALTHY, detail=detail))
    else:
        call_off(world, change)


def _probe_of(world: World, task: TaskView, commit: str) -> CheckSpec:
    return check_of(world, task, commit, "health_probe", [task.filled(terms_of(task).health_probe or ())])


def _probe_first(world: World, landing: Landing) -> ProbeFirst:
    change = _change_of(world, landing)
    task, commit = task_view(world, change), candidate_sha(change)
    check, parent = _probe_of(world, task, commit), change.target_sha or f"{commit}^"
    return ProbeFirst(key=task.key, check=check, parent=parent, timeout_s=time_for(task, 1))


def _probe(world: World, landing: Landing) -> Probe:
    change = _change_of(world, landing)
    task = task_view(world, change)
    check = _probe_of(world, task, delivered_sha(change))
    return Probe(key=task.key, check=check, timeout_s=time_for(task, 1))


def _revert(world: World, landing: Landing) -> Revert:
    return Revert(key=landing.key, work=work_of(task_view(world, landing)))


CONTROLLERS = (
    cancellable(
        job_controller(Landing, LandingState.PROBING_FIRST, _probe_first, _probed_first, _failed), _cancel_probe
    ),
    Controller(Landing, (LandingState.MOVING,), _follow_move, _moving),
    cancellable(
        job_controller(Landing, LandingState.PROBING, _probe, _probed, _failed),
        _cancel_probe,
        grace_s=_PROBE_OUTLASTS_A_CANCEL_S,
    ),
    job_controller(Landing, LandingState.REVERTING, _revert, _reverted, _failed),
)
