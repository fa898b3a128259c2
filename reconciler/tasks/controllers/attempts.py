"""Starts an attempt, and follows it until it reports or something must be done about it."""

from collections.abc import Callable

from reconciler.checks.controllers.blame import suspect_setup
from reconciler.checks.controllers.examiner import order_exam
from reconciler.config.guards.text import duration, one_line
from reconciler.config.values import replace
from reconciler.core.controller import Controller, each_pass
from reconciler.core.jobs import JobError, follow
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Cause, Reason
from reconciler.core.world import World
from reconciler.merge.model.change import Change
from reconciler.people.controllers.stepping_in.questions import await_answer, closing_question, is_asking, raise_flag
from reconciler.tasks.controllers.adoption import adopt_landing
from reconciler.tasks.controllers.budgets import meter, overspent, spent_budget
from reconciler.tasks.controllers.lifecycle import (
    cancelled,
    deliver,
    edited,
    end_attempt,
    end_cancelled,
    finish,
    take_up_edit,
    try_again,
)
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.controllers.outages import note_recovery, wait_out
from reconciler.tasks.controllers.overlap import overlap_warning
from reconciler.tasks.controllers.preparation import preparation, scope_copy, why_files_cannot_travel
from reconciler.tasks.controllers.windows import note_windows
from reconciler.tasks.model.attempt import Attempt, AttemptState, RecoveryAction, Stop
from reconciler.tasks.model.effects import CopyScope, Drive, FilesChanged, LooseClaims, StatusOf, Uncopied, Want
from reconciler.tasks.model.preparation import Prepare, Prepared
from reconciler.tasks.model.queues import TaskQueues
from reconciler.tasks.model.report import OUTAGES, AttemptStatus, Failure
from reconciler.tasks.model.task import Task, TaskRole, TaskState, WorkAccount, current_attempt
from reconciler.tasks.model.usage import Budget

_LOOK_EVERY_S = 0.4  # Budgets stop an agent within a second.
_ACCOUNTS_MAX = 5
_MENDING_CAUSES = (Cause.CONFLICT, Cause.VERIFICATION, Cause.UNPROVEN, Cause.FINDINGS)
_RECOVERIES = {
    **dict.fromkeys((Cause.USAGE_LIMIT, Cause.RESUME_FAILED, *OUTAGES), RecoveryAction.REQUEUE),
    Cause.LEFT_ON_WORKER: RecoveryAction.ESCALATE,
    Cause.DISPLACED: RecoveryAction.ESCALATE,
    Cause.MALFORMED_CLAIM: RecoveryAction.QUARANTINE,
    Cause.NOT_OWNER: RecoveryAction.QUARANTINE,
}
"""What follows from a cause. Any other spends an attempt."""
_NOT_DEATHS = {
    Cause.REPORTED_FAILURE,
    Cause.BAD_REPORT,
    Cause.MALFORMED_CLAIM,
    Cause.NOT_OWNER,
    Cause.LEFT_ON_WORKER,
    Cause.DISPLACED,
}


def status_of(world: World, attempt: Attempt) -> AttemptStatus:
    return world.query(StatusOf(key=attempt.id, task=task_view(world, attempt)))


def _needs_preparing(task: Task) -> bool:
    """A plain command with no scope does not."""
    return bool(task.spec.prompt_digest or task.spec.scope)


def _preparation(world: World, attempt: Attempt) -> list[Prepare]:
    return [preparation(world, task_view(world, attempt))] if _needs_preparing(task_of(world, attempt)) else []


def _start(world: World, attempt: Attempt) -> None:
    task = task_of(world, attempt)
    if task.cancellation and not (_needs_preparing(task) and world.result(attempt.key)):
        end_cancelled(world, task)
    elif not _needs_preparing(task):
        _prepared(world, attempt, Prepared())
    elif refusal := why_files_cannot_travel(view := task_view(world, attempt)):
        _prepared(world, attempt, Prepared(refusal=refusal))
    elif world.result(attempt.key):
        follow(world, attempt, preparation(world, view), _prepared, _unprepared)


def _unprepared(world: World, attempt: Attempt, error: JobError) -> None:
    failure = Failure(cause=Cause.NO_SPACE if error.disk_full else Cause.PREPARATION, detail=error.text)
    _prepared(world, attempt, Prepared(failure=failure))


def _prepared(world: World, attempt: Attempt, prepared: Prepared) -> None:
    task = task_of(world, attempt)
    if prepared.base:
        begin_draft(world, world.records.need(Change, task.id), prepared)
    if prepared.kept:
        notify(world, "warning", task.id, f"{task.id} goes on in a new clone: {prepared.kept}")
    if prepared.landed:
        adopt_landing(world, task, prepared.landed)
    elif task.cancellation:
        end_cancelled(world, task)
    elif task.round.edited_by and not prepared.failure and not prepared.refusal:  # Its prompt is out of date.
        take_up_edit(world, task)
    elif prepared.refusal:
        finish(world, task, TaskState.ESCALATED, Reason(cause=Cause.REFUSED, detail=prepared.refusal))
    elif prepared.failure and prepared.failure.cause in OUTAGES:
        wait_out(world, task, attempt, prepared.failure)
    elif prepared.failure and prepared.failure.cause is Cause.SETUP and task.spec.scope and not task.is_helper:
        suspect_setup(world, task, prepared.failure)
    elif prepared.failure:
        try_again(world, task, prepared.failure)
    # What was written before the attempt must not pass for its claim.
    elif not world.query(LooseClaims(key=task.id)):
        reason = f"attempt {attempt.number} on team {attempt.team}"
        if prepared.overlapping:
            reason += f"; {overlap_warning(prepared.overlapping)}"
        world.transition(attempt, AttemptState.RUNNING, reason, base=prepared.base)
        world.wake(world.now + _LOOK_EVERY_S, "work")
        if prepared.base:
            order_exam(world, task, prepared.base)


def begin_draft(world: World, change: Change, prepared: Prepared) -> Change:
    """The files may change again, so nothing that was found about them holds."""
    same_base = prepared.base == change.base  # On another base, the same tree is another change.
    return world.update(
        change,
        base=prepared.base,
        conflicts=tuple(sorted({*change.conflicts, *prepared.conflicts})),
        saved=prepared.saved or change.saved,
        published=prepared.published or change.published,
        snapshot_tree=None,
        target_sha=None,
        merge_sha=None,
        comparison=None,
        clearance=None,
        review=change.review if same_base else None,
        approval=change.approval if same_base else None,
    )


def driving(want: Want) -> Callable[[World, Attempt], list[Drive]]:
    """The effects of a state in which the executor has something to do."""
    return lambda world, attempt: [Drive(key=attempt.key, task=task_view(world, attempt), want=want)]


def _note_progress(world: World, attempt: Attempt, seen: AttemptStatus) -> Attempt:
    attempt = meter(world, attempt, seen)
    note_windows(world, attempt.settings, seen.windows)
    if len(seen.refused) > len(attempt.refused):
        attempt = world.update(attempt, refused=seen.refused)
    if seen.session and seen.session != attempt.session:
        attempt = world.update(attempt, session=seen.session)
    if seen.reported or (seen.phase == "ended" and not seen.failure):
        note_recovery(world, attempt)
    return attempt


def _follow(world: World, attempt: Attempt) -> None:
    seen, task = status_of(world, attempt), task_of(world, attempt)
    attempt = _note_progress(world, attempt, seen)
    if task.cancellation:
        _stop(world, attempt, cancelled(task.cancellation), RecoveryAction.CANCEL)
    elif seen.phase == "unknown":
        _stop(
            world, attempt, seen.failure or Failure(cause=Cause.UNKNOWN, detail=seen.waiting), RecoveryAction.ESCALATE
        )
    elif seen.failure and seen.failure.cause is Cause.BUDGET:  # Its gateway has refused a request.
        reason = spent_budget(world.records.need(Budget, task.budget), task)
        _stop(world, attempt, Failure(cause=Cause.BUDGET, detail=reason.detail), RecoveryAction.FAIL)
    elif task.round.edited_by and not seen.failure:
        _stop(world, attempt, edited(task.round.edited_by), RecoveryAction.REQUEUE)
    elif seen.phase == "ended":
        if failure := failure_in(task, seen):
            world.update(task, round=replace(task.round, report=seen.report, proof=seen.proof))
            _diagnose(world, attempt, failure, seen)
        else:
            accept(world, task, seen)
    elif seen.failure:  # Its events say that it has failed, and it has not gone yet.
        _diagnose(world, attempt, seen.failure, seen)
    elif seen.phase == "lost" and seen.reported:
        _stop(world, attempt, Failure(cause=Cause.PROCESS_GONE, detail="after it had reported"), RecoveryAction.ACCEPT)
    elif seen.phase == "lost":
        _diagnose(world, attempt, Failure(cause=Cause.PROCESS_GONE, detail="its supervisor is gone"), seen)
    elif not _enforce_limits(world, attempt, seen):
        _watch_for_silence(world, attempt, seen)
        world.wake(world.now + _LOOK_EVERY_S, "work" if seen.supervised else "distant")


def failure_in(task: Task, seen: AttemptStatus) -> Failure | None:
    if seen.failure:
        return seen.failure
    if seen.report and seen.report.malformed:
        return Failure(cause=Cause.BAD_REPORT, detail=f"the result file {seen.report.malformed}")
    if seen.report and seen.report.status == "failed" and not is_asking(task, seen.report):
        return Failure(cause=Cause.REPORTED_FAILURE, detail=seen.report.summary)
    return None


def accept(world: World, task: Task, seen: AttemptStatus) -> None:
    """Take the attempt's report. With a change there is more to do, and without one the task is done."""
    summary = seen.report.summary if seen.report else ""
    message = seen.message or summary
    reason = one_line(clean(summary or message)) or ("it reported" if seen.report else "it exited 0")
    stored = world.store_blob(message.rstrip()) if message else None
    if task.spec.prompt_digest and not summary and (attempt := current_attempt(task, world.records)):
        world.update(attempt, said=one_line(clean(message), 500))
    task = raise_flag(world, task, seen.report)
    reported = replace(task.round, report=seen.report, proof=seen.proof, message=stored)
    task = world.update(end_attempt(world, task), round=reported)
    if task.role is TaskRole.EXAMINER:
        world.transition(task, TaskState.CHECKING_EXAM, reason)
        return
    if task.is_helper:  # What a reviewer writes in its clone is thrown away.
        finish(world, task, TaskState.DONE, reason)
        return
    asked = closing_question(message) if task.spec.prompt_digest else ""
    task = world.update(task, round=replace(reported, closing_question=asked), finished_by=None)
    if is_asking(task, seen.report):
        await_answer(world, task)
    elif task.spec.spawns:
        world.transition(task, TaskState.CHECKING_PLAN, reason)
    else:
        deliver(world, _with_account(world, task), reason)


def _with_account(world: World, task: Task) -> Task:
    """Add what the attempt that has just ended says of its change. The first account is always kept."""
    if not (task.spec.scope and task.spec.prompt_digest):
        return task
    report, before = task.round.report, task.attempts[-2].failure if len(task.attempts) > 1 else None
    account = WorkAccount(
        summary=(report and report.summary) or task_view(world, task).last_attempt.said,
        is_reported=bool(report and report.summary),
        commit_message=(report and report.commit_message) or "",
        is_upkeep=bool(before and before.cause in _MENDING_CAUSES),
    )
    first, *later = (*task.accounts, account)
    return world.update(task, accounts=(first, *later[1 - _ACCOUNTS_MAX :]))


def _enforce_limits(world: World, attempt: Attempt, seen: AttemptStatus) -> bool:
    task = task_of(world, attempt)
    expires_at, timeout_s = task.scope_expires_at, task.spec.timeout_s
    if (seen.supervised or not seen.reported) and (reason := overspent(world, task, attempt)):
        # One that has reported keeps its report, and spends no more.
        recovery = RecoveryAction.ACCEPT if seen.reported else RecoveryAction.FAIL
        _stop(world, attempt, Failure(cause=Cause.BUDGET, detail=reason.detail), recovery)
    elif expires_at and world.due(expires_at):
        expired = Failure(cause=Cause.SCOPE_EXPIRED, detail="its ttl_hours have passed")
        _stop(world, attempt, expired, RecoveryAction.ESCALATE)
    elif not (seen.supervised or seen.reported) and world.due(_steady_start(world, attempt) + timeout_s):
        _diagnose(world, attempt, Failure(cause=Cause.TIMEOUT, detail=f"no report in {duration(timeout_s)}"), seen)
    else:
        return False
    return True


def _steady_start(world: World, attempt: Attempt) -> float:
    return max(attempt.since, world.workspace.steady_since)


def _silence(world: World, attempt: Attempt, seen: AttemptStatus) -> float:
    # A time in the future is from before the clock was set back.
    life_at = seen.life_at if seen.life_at and seen.life_at <= world.now + 5 else 0
    return max(0, world.now - max(life_at, _steady_start(world, attempt)))


def _watch_for_silence(world: World, attempt: Attempt, seen: AttemptStatus) -> None:
    if seen.life_at is None:
        return
    watchdog, silent_s = world.settings.watchdog, _silence(world, attempt, seen)
    spec = task_of(world, attempt).spec
    if seen.reported:
        grace_s = min(watchdog.report_grace_seconds, watchdog.stale_seconds)
        if world.due(world.now - silent_s + grace_s, "hold"):
            _stop(world, attempt, Failure(cause=Cause.HUNG_AFTER_REPORT), RecoveryAction.ACCEPT)
    elif silent_s > watchdog.stale_seconds and (spec.prompt_digest or not spec.has_own_timeout):
        since = world.now - watchdog.stale_seconds
        if not world.query(FilesChanged(key=attempt.id, task=task_view(world, attempt), since=since)):
            detail = f"no output, heartbeat, changed file or use of the CPU for over {duration(watchdog.stale_seconds)}"
            _diagnose(
                world, attempt, Failure(cause=Cause.HEARTBEAT_STALE, detail=detail, silent_s=round(silent_s)), seen
            )


def _stop(world: World, attempt: Attempt, failure: Failure, recovery: RecoveryAction) -> None:
    """Start down the ladder for a reason of our own."""
    world.transition(attempt, AttemptState.STOPPING, failure.reason, stop=Stop(failure=failure, recovery=recovery))


def _diagnose(world: World, attempt: Attempt, failure: Failure, seen: AttemptStatus) -> None:
    """Start down the ladder because it has failed. The cause decides what follows."""
    failure = replace(failure, detail=clean(failure.detail))
    stop = Stop(
        failure=failure,
        recovery=_RECOVERIES.get(failure.cause, RecoveryAction.RETRY),
        death=failure.cause not in _NOT_DEATHS,
        is_script_exit=failure.cause is Cause.ERROR_CRASH and not task_of(world, attempt).spec.prompt_digest,
        silent_s=round(_silence(world, attempt, seen), 1),
    )
    world.transition(attempt, AttemptState.DIAGNOSING, failure.reason, stop=stop)


def _scope_copies(world: World) -> list[CopyScope]:
    """A task that starts at once gets its copy with its clone."""
    tasks = world.query(Uncopied()) if world.records.index(TaskQueues).with_scope else ()
    return [CopyScope(key=f"{task.key}/scope", copy=copy) for task in tasks if (copy := scope_copy(task))]


STARTING = (
    Controller(Attempt, (AttemptState.STARTING,), _start, _preparation, owes_one_job=True),
    each_pass(effects=_scope_copies),
)
RUNNING = (Controller(Attempt, (AttemptState.RUNNING,), _follow, driving("run")),)
