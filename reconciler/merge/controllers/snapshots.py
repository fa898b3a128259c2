"""Takes what the scope guard has found in a task's files."""

from collections.abc import Sequence

from reconciler.checks.model.evidence import Comparison, describe_violations, widening
from reconciler.config.values import replace
from reconciler.core.jobs import job_controller
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.merge.controllers.route import line_up
from reconciler.merge.controllers.stages import block, call_off, escalate, is_called_off, job_failed, send_back
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.jobs import Snapshot, Snapshotted
from reconciler.merge.model.queue import QueueEntry
from reconciler.merge.model.work import work_of
from reconciler.people.controllers.stepping_in.questions import changed_nothing
from reconciler.people.model.dealings import Verb
from reconciler.tasks.controllers.lifecycle import finish, requeue, restore_earlier_change
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import TaskState

_FREE_RACES_MAX = 10


def judge(world: World, change: Change, target_sha: str | None, comparison: Comparison) -> Change:
    """Note what the guard has found, and what the task's merge policy makes of it."""
    clearance = work_of(task_view(world, change)).clearance(comparison)
    entry = replace(change.entry, cover=None)
    return world.update(
        change, target_sha=target_sha, merge_sha=None, comparison=comparison, clearance=clearance, entry=entry
    )


def refuse(world: World, change: Change, comparison: Comparison) -> None:
    if task_of(world, change).round.edited_by:  # The guard may have gone by a scope that it no longer has.
        call_off(world, change)
        return
    reason = Reason(cause=Cause.SCOPE_VIOLATION, detail=describe_violations(comparison.violations))
    if options := " ".join(f"--waive {name}=REASON" for name in comparison.waivers_needed):
        reason = reason.offering(Action(Verb.RETRY, change.id, options, "goes on if it is harmless"))
    elif allow := widening(change.id, comparison.violations):
        reason = reason.offering(replace(allow, purpose="allows it"))
    escalate(world, change, reason)


def conflict(world: World, change: Change, paths: Sequence[str], problem: str) -> None:
    """Send back a change that conflicts with what has landed meanwhile. That is no failure of its agent's."""
    task, (failure, feedback) = task_of(world, change), _describe_conflict(paths, problem)
    if task.cancellation or not task.is_repeatable or change.lost_races >= _FREE_RACES_MAX:
        send_back(world, change, failure, feedback)
    else:
        world.update(change, lost_races=change.lost_races + 1, contested=tuple(paths))
        requeue(world, task, failure, failure.reason.noting("that spends no attempt"), feedback)


def _describe_conflict(paths: Sequence[str], problem: str) -> tuple[Failure, str]:
    """The failure, and what the agent is told."""
    feedback = (
        f"Your change {problem} these files:\n\n" + "".join(f"- {path}\n" for path in paths) + "\n"
        "Your earlier work is in place, on top of the newest commit of the target branch. Resolve each conflict "
        "between `<<<<<<< target` and `>>>>>>> task`, keeping what both sides meant. A file without markers was "
        "deleted or moved by one side."
    )
    return Failure(cause=Cause.CONFLICT, detail=f"its change {problem} {', '.join(paths[:5])}"), feedback


def _snapshotted(world: World, change: Change, found: Snapshotted) -> None:
    if found.blocker:
        return block(world, change, found.blocker)
    if (comparison := found.comparison) is None:
        return send_back(world, change, Failure(cause=Cause.CLONE_GONE, detail="its files are no longer there"))
    change = world.update(change, snapshot_tree=comparison.tree, saved=found.saved or change.saved)
    change, task = judge(world, change, change.base, comparison), task_of(world, change)
    if comparison.violations:
        refuse(world, change, comparison)
    elif found.unresolved:
        send_back(world, change, *_describe_conflict(found.unresolved, "still has conflict markers in"))
    elif is_called_off(world, change):
        call_off(world, change)
    elif found.saved:
        may_mend = bool(task.spec.prompt_digest) and not (task.round.handover or task.round.told_of_findings)
        change = world.update(change, merge_sha=found.saved.commit, blocker=None, entry=QueueEntry(), may_mend=may_mend)
        line_up(world, change, f"{comparison.diffstat} within its scope")
    elif restore_earlier_change(world, task):
        pass  # Its agent has taken the whole change out, where it was only to mend it.
    elif task.reverts:
        finish(world, task, TaskState.DONE, f"the change of {task.reverts.task} had been undone already")
    elif task.must_change_something:
        changed_nothing(world, task)
    else:
        finish(world, task, TaskState.DONE, (task.round.report and task.round.report.summary) or "it changed nothing")
    return None


def _snapshot(world: World, change: Change) -> Snapshot:
    return Snapshot(key=change.key, work=work_of(task_view(world, change)))


# The job saves the work, so a cancel waits for it.
CONTROLLERS = (job_controller(Change, ChangeState.CHECKING, _snapshot, _snapshotted, job_failed),)
