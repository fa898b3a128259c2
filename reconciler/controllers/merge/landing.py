"""The states that run a job on a change: check it, merge it, verify it, land it, and take it back if it does harm."""

from collections.abc import Sequence

from reconciler.controllers.jobs import JobError
from reconciler.controllers.merge.route import advance, finish_landed, line_up
from reconciler.controllers.merge.stages import (
    block,
    call_off,
    escalate,
    is_called_off,
    job_failed,
    send_back,
    stage,
    target_branch,
)
from reconciler.controllers.merge.verdicts import fault_in, lack_of_proof, warn_of_flakes
from reconciler.controllers.people.questions import changed_nothing
from reconciler.controllers.task.lifecycle import finish
from reconciler.controllers.world import World
from reconciler.model.change import Blocker, Change, ChangeState, OnBranch, delivered_sha
from reconciler.model.change_jobs import (
    Checked,
    Integrate,
    Integrated,
    Land,
    Probe,
    Revert,
    Snapshot,
    Snapshotted,
    TargetMoved,
    Verify,
)
from reconciler.model.evidence import Comparison, describe_violations
from reconciler.model.report import Failure
from reconciler.model.task import TaskState, TaskView, clearance_for, scope_of, terms_of
from reconciler.spec.values import replace

_CHECKOUT_S = 600
_RUNS_MAX = 25  # With every repeat of a flaky check, on the change and with the target's tests.


def _judge(world: World, change: Change, target_sha: str | None, comparison: Comparison) -> Change:
    """Note what the guard has found, and what the task's merge policy makes of it."""
    clearance = clearance_for(world.task_of(change), comparison)
    return world.update(change, target_sha=target_sha, merge_sha=None, comparison=comparison, clearance=clearance)


def _refuse(world: World, change: Change, comparison: Comparison) -> None:
    reason = describe_violations(comparison.violations)
    if options := " ".join(f"--waive {name}=REASON" for name in comparison.waivers_needed):
        reason += f". If it is harmless: reconcile retry {change.id} {options}"
    elif all(violation.rule == "paths" for violation in comparison.violations):
        reason += f". To allow it: reconcile approve {change.id} --allow GLOB"
    escalate(world, change, reason)


def _conflict(world: World, change: Change, paths: Sequence[str], problem: str) -> None:
    feedback = (
        f"Your change {problem} these files:\n\n" + "".join(f"- {path}\n" for path in paths) + "\n"
        "Your earlier work is in place, on top of the newest commit of the target branch. Resolve each conflict "
        "between `<<<<<<< target` and `>>>>>>> task`, keeping what both sides meant. A file without markers was "
        "deleted or moved by one side."
    )
    send_back(world, change, Failure(cause="conflict", detail=f"its change {problem} {', '.join(paths[:5])}"), feedback)


def _snapshotted(world: World, change: Change, found: Snapshotted) -> None:
    if found.blocker:
        return block(world, change, found.blocker)
    if (comparison := found.comparison) is None:
        return send_back(world, change, Failure(cause="clone_gone", detail="its files are no longer there"))
    change = world.update(change, snapshot_tree=comparison.tree, saved=found.saved or change.saved)
    change, task = _judge(world, change, change.base, comparison), world.task_of(change)
    if comparison.violations:
        _refuse(world, change, comparison)
    elif found.unresolved:
        _conflict(world, change, found.unresolved, "still has conflict markers in")
    elif is_called_off(world, change):
        call_off(world, change)
    elif found.saved:
        change = world.update(change, merge_sha=found.saved.commit, blocker=None)
        line_up(world, change, f"{comparison.diffstat} within its scope")
    elif task.spec.prompt_digest and scope_of(task).paths and not task.spec.allow_empty:
        changed_nothing(world, task)
    else:
        finish(world, task, TaskState.DONE, (task.report and task.report.summary) or "it changed nothing")
    return None


def _integrated(world: World, change: Change, found: Integrated) -> None:
    change, branch = world.update(change, in_doubt=False), target_branch(world, change)
    if found.holds_candidate:
        return _landed(world, change, TargetMoved(commit=found.merge_sha or change.merge_sha))
    if found.comparison is None:
        change = world.update(change, target_sha=found.target_sha, merge_sha=None)
        return _conflict(world, change, found.conflicts, f"conflicts with newer commits on {branch} in")
    change = _judge(world, change, found.target_sha, found.comparison)
    if found.comparison.violations:
        _refuse(world, change, found.comparison)
    elif found.merge_sha:
        advance(world, world.update(change, merge_sha=found.merge_sha))
    else:
        world.update(change, delivered=OnBranch(branch=branch, commit=found.target_sha))
        finish(world, world.task_of(change), TaskState.DONE, f"{branch} holds its change already")
    return None


def _time_for(task: TaskView, commands: int) -> float:
    """The job limits each command itself; this is for when the job hangs."""
    return _RUNS_MAX * (_CHECKOUT_S + (commands + len(terms_of(task).setup)) * task.spec.timeout_s)


def _verification(task: TaskView) -> Verify:
    return Verify(key=task.key, task=task, timeout_s=_time_for(task, len(task.verify_commands)))


def _verified(world: World, change: Change, found: Checked) -> None:
    if found.blocker:
        return block(world, change, found.blocker)
    change = world.update(change, checks=found.checks)
    if not found.checks:
        return escalate(world, change, "its verification ran no command")
    unproven = lack_of_proof(found.checks) if world.task_of(change).spec.prove else None
    if fault := fault_in(found.checks, found.output) or unproven:
        return send_back(world, change, *fault)
    warn_of_flakes(world, change, found.checks)
    return advance(world, change)


def _landing_failed(world: World, change: Change, error: JobError) -> None:
    job_failed(world, world.update(change, in_doubt=True), error)


def _landed(world: World, change: Change, found: TargetMoved) -> None:
    change, branch = world.update(change, in_doubt=False), target_branch(world, change)
    if found.blocker:
        block(world, change, found.blocker)
    elif found.commit is None:
        world.transition(change, ChangeState.INTEGRATING, f"{branch} has moved, so it is merged and checked again")
    elif terms_of(world.task_of(change)).health_probe:
        delivered, reason = OnBranch(branch=branch, commit=found.commit), "it has landed; run the health probe"
        world.transition(change, ChangeState.PROBING, reason, delivered=delivered, blocker=None)
    else:
        finish_landed(world, change, found.commit)


def _probed(world: World, change: Change, found: Checked) -> None:
    change = world.update(change, checks=(*change.checks, *found.checks))
    if change.unhealthy:
        world.transition(change, ChangeState.REVERTING, change.unhealthy)
    else:
        finish_landed(world, change, delivered_sha(change))


def _reverted(world: World, change: Change, found: TargetMoved) -> None:
    if found.commit:
        world.update(change, revert_sha=found.commit)
        reason = f"it landed, and was reverted by {found.commit[:12]}: {change.unhealthy}"
        finish(world, world.task_of(change), TaskState.FAILED, reason)
    elif found.conflicts:
        reason = f"newer commits conflict with the revert of {delivered_sha(change)[:12]}, so revert it by hand"
        escalate(world, change, f"{reason}: {change.unhealthy}")
    else:
        blocker = found.blocker or Blocker(text="the target keeps moving")
        block(world, change, replace(blocker, text=f"its revert waits: {blocker.text}"))


CONTROLLERS = (
    stage(ChangeState.CHECKING, lambda task: Snapshot(key=task.key, task=task), _snapshotted),
    stage(ChangeState.INTEGRATING, lambda task: Integrate(key=task.key, task=task), _integrated),
    stage(ChangeState.VERIFYING, _verification, _verified),
    stage(ChangeState.LANDING, lambda task: Land(key=task.key, task=task), _landed, _landing_failed),
    stage(ChangeState.PROBING, lambda task: Probe(key=task.key, task=task, timeout_s=_time_for(task, 1)), _probed),
    stage(ChangeState.REVERTING, lambda task: Revert(key=task.key, task=task), _reverted),
)
