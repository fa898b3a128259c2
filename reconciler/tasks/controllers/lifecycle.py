"""The ways in which a task leaves its attempt or its change: for another attempt, or for good, and back again.

Each of these moves the task together with its parts, so that no commit holds a live attempt or an open change of a
task that has moved on.
"""

from reconciler.config.guards.text import one_line
from reconciler.config.terms import Terms, held_to
from reconciler.config.values import replace
from reconciler.core.jobs import disk_has_filled
from reconciler.core.notices import clean
from reconciler.core.reason import Action, Cause, Reason, as_reason
from reconciler.core.world import World
from reconciler.merge.model.change import Change, ChangeState
from reconciler.people.model.dealings import Handover, Verb
from reconciler.pipelines.model.run import Run
from reconciler.tasks.controllers.lookup import is_elsewhere
from reconciler.tasks.model.attempt import AttemptState
from reconciler.tasks.model.report import Failure, Report
from reconciler.tasks.model.task import Cancellation, Outcome, Round, Task, TaskRole, TaskState, current_attempt


def end_attempt(world: World, task: Task, failure: Failure | None = None) -> Task:
    """Take the current attempt into the task. A failure that is found after its end, as by `verify`, is noted on it."""
    if attempt := current_attempt(task, world.records):
        ended = world.transition(attempt, AttemptState.ENDED, "", ended_at=world.now, failure=failure, stop=None)
        world.archive(ended)
        return world.update(task, attempts=(*task.attempts, ended))
    if failure and task.attempts:
        return world.update(task, attempts=(*task.attempts[:-1], replace(task.attempts[-1], failure=failure)))
    return task


def note_on_work(world: World, task: Task, *, asked: bool = False, ending: Cause | None = None) -> Task:
    """Keep with the task's last attempt what has become of its work, and the findings that its change has now."""
    if not task.attempts:
        return task
    last, change = task.attempts[-1], world.records.get(Change, task.id) or task.change
    noted = replace(
        last,
        was_put_to_person=last.was_put_to_person or asked,
        findings=tuple(sorted({*last.findings, *(finding.rule for finding in (change.findings if change else ()))})),
        endings=(*last.endings, ending) if ending else last.endings,
    )
    return world.update(task, attempts=(*task.attempts[:-1], noted))


def put_change_aside(world: World, task: Task) -> Task:
    """Close a change that stands still, so that it can start afresh.

    The work stays, and nothing that was granted to it.
    """
    if (live := world.records.get(Change, task.id)) is None:
        return task
    closed = world.transition(live, ChangeState.CLOSED, "")
    world.archive(closed)
    return world.update(task, change=closed.reopened())


def finish(
    world: World,
    task: Task,
    outcome: TaskState,
    reason: Reason | str,
    failure: Failure | None = None,
    feedback: str = "",
) -> Task:
    """Set the outcome and begin closeout. A clone is put away first."""
    if outcome in (TaskState.FAILED, TaskState.ESCALATED) and (
        restored := restore_earlier_change(world, task, failure)
    ):
        return restored
    task, change, reason = end_attempt(world, task, failure), task.change, as_reason(reason)
    if live := world.records.get(Change, task.id):
        change = world.transition(live, ChangeState.CLOSED, "")
        world.archive(change)
    if change and change.in_doubt and outcome is TaskState.CANCELLED:
        outcome = TaskState.ESCALATED
        reason = reason.noting("its landing had broken off").offering(Action(Verb.AUDIT, purpose="says if it arrived"))
    if outcome is TaskState.CANCELLED and task.cancellation and task.cancellation.failing:
        outcome, reason = TaskState.FAILED, task.cancellation.failing
    if task.pull_request and task.was_merged and outcome is not TaskState.DONE:
        outcome = TaskState.DONE
        reason = Reason(detail="its pull request was merged as it stood, so its revision was dropped")
        # Scripts and dependants take the report for an account of what has landed.
        report = replace(task.round.report or Report(), summary=task.pull_request.summary)
        task = world.update(task, round=replace(task.round, report=report, message=None))
    reason = replace(reason, detail=one_line(clean(reason.detail), 600))
    # A person whose work has come back may still have the clone open, and will mend it there.
    in_use = outcome is TaskState.ESCALATED and task.round.handover and task.round.handover.kind == "submit"
    state = TaskState.SHELVING if change and change.has_clone and not in_use else TaskState.LEDGERED
    told = world.store_blob(feedback) if feedback and task.spec.prompt_digest else None
    ending = Outcome(state=outcome, reason=reason, at=world.now, feedback=told)
    return world.transition(
        task, state, reason, outcome=ending, change=change, round=replace(task.round, question=None)
    )


def restore_earlier_change(world: World, task: Task, failure: Failure | None = None) -> Task | None:
    """Go back to the earlier change, if the task's agent was mending its findings and has not got that done."""
    earlier_change = task.round.earlier_change
    if earlier_change is None or task.cancellation:
        return None
    task = end_attempt(world, task, failure)
    if (change := world.records.need(Change, task.id)).state is not ChangeState.DRAFT:
        world.transition(change, ChangeState.DRAFT, "", suspicion=None, blocker=None)
    handover = Handover(kind="restore", by="the reconciler", commit=earlier_change.commit)
    earlier = replace(
        task.round.next(),
        earlier_change=None,
        report=earlier_change.report,
        message=earlier_change.message,
        handover=handover,
    )
    reason = "its findings were not mended, so its earlier change stands"
    return world.transition(task, TaskState.GATHERING, reason, round=earlier, accounts=earlier_change.accounts)


def deliver(world: World, task: Task, reason: str) -> None:
    """Move on a task whose agent has done its part. With a change there is more to do, and without one it is done."""
    if task.spec.scope:
        send_to_checks(world, task, reason)
    else:
        finish(world, task, TaskState.DONE, reason)


def send_to_checks(world: World, task: Task, reason: Reason | str) -> None:
    task, change = world.transition(task, TaskState.MERGING, ""), world.records.need(Change, task.id)
    if task.exam and task.exam.is_pending:
        waits = as_reason(reason).noting(f"waits for the tests of {task.exam.examiner}")
        world.transition(change, ChangeState.AWAITING_EXAM, waits)
    else:
        world.transition(change, ChangeState.CHECKING, reason)


def _end_without_agent(world: World, task: Task, failure: Failure, feedback: str) -> Task | None:
    """A person has asked for no agent, so none is started for work that does not pass."""
    if task.round.handover is None or task.round.handover.kind in ("widen", "catch_up", "restore"):
        return None
    reason = failure.reason
    if task.round.handover.kind == "submit":
        way_on = Action(Verb.TAKE, task.id, purpose="names the folder in which to mend it, and submit it again")
        return finish(world, task, TaskState.ESCALATED, reason.offering(way_on), feedback=feedback)
    if failure.cause is Cause.CONFLICT:
        reason = reason.offering(Action(Verb.TAKE, task.id, purpose="lets you resolve that"))
    return finish(world, task, TaskState.FAILED, reason, feedback=feedback)


def requeue(world: World, task: Task, failure: Failure, reason: Reason, feedback: str = "") -> Task:
    """Queue another attempt, which is told the feedback. This spends none of the task's attempts."""
    if ended := _end_without_agent(world, task, failure, feedback):
        return ended
    task = end_attempt(world, task, replace(failure, detail=clean(failure.detail)))
    task = note_on_work(world, task) if failure.cause is Cause.FINDINGS else task
    change = world.records.get(Change, task.id)
    if change and change.state is not ChangeState.DRAFT:
        world.transition(change, ChangeState.DRAFT, "")
    told = world.store_blob(feedback) if feedback and task.spec.prompt_digest else task.round.feedback
    reason = replace(reason, detail=clean(reason.detail))
    return world.transition(task, TaskState.QUEUED, reason, round=replace(task.round.next(), feedback=told))


def edited(by: str) -> Failure:
    return Failure(cause=Cause.EDITED, detail=by)


def take_up_edit(world: World, task: Task) -> Task:
    """Queue a task again whose agent or checks were at work on an older version of it. The work stays."""
    failure = edited(task.round.edited_by or "")
    if (change := world.records.get(Change, task.id)) and change.state is not ChangeState.DRAFT:
        task = put_change_aside(world, task)
    return requeue(world, task, failure, failure.reason.noting("that spends no attempt"))


def try_again(world: World, task: Task, failure: Failure, feedback: str = "") -> Task:
    """Spend an attempt: queue the next, or fail the task if there is none left."""
    if ended := restore_earlier_change(world, task, failure) or _end_without_agent(world, task, failure, feedback):
        return ended
    limits, failure = world.settings.limits, replace(failure, detail=clean(failure.detail))
    if task.round.edited_by:
        reason = failure.reason.noting("it was edited meanwhile, so that spends no attempt")
        return requeue(world, task, failure, reason, feedback)
    attempt = current_attempt(task, world.records)
    never_started = attempt is not None and attempt.state is AttemptState.STARTING
    if disk_has_filled(world, attempt.started_at if attempt else world.now) and (task.is_repeatable or never_started):
        return requeue(
            world, task, failure, failure.reason.noting("the disk was full, so that spends no attempt"), feedback
        )
    task = world.update(end_attempt(world, task), round=replace(task.round, failures=task.round.failures + 1))
    is_spent = task.round.failures >= (task.spec.attempts or limits.attempts_per_step)
    stronger = _stronger_team(world, task) if is_spent else None
    if is_spent and not stronger:
        reason = replace(failure.reason, attempts=task.round.failures)
        return finish(world, task, TaskState.FAILED, reason, failure, feedback)
    number = len(task.attempts)
    feedback = feedback or f"Attempt {number} ended with {failure.reason.code}.\n\n{failure.detail}"
    reason = failure.reason.about(f"attempt {number} failed, ")
    task = world.update(task, round=replace(task.round, not_before=world.now + limits.retry_delay_seconds))
    if stronger:
        feedback = _briefing(task, feedback)
        reason = reason.noting(f"it goes on with the stronger team {stronger}")
        task = world.update(task, team=stronger, spec=replace(task.spec, pool=()), stronger_from=number + 1)
    return requeue(world, task, failure, reason, feedback)


def _stronger_team(world: World, task: Task) -> str | None:
    """The team that takes over from the one that had the last attempt, or from the one that it stood in for."""
    if task.role is not TaskRole.AUTHOR or not (task.spec.prompt_digest and task.attempts):
        return None
    last = task.attempts[-1].team
    team = world.settings.teams.get(last if last in task.spec.pool else task.team)
    stronger = team and team.stronger
    return stronger if task.run is None or stronger in world.records.need(Run, task.run).allowed_teams else None


def _briefing(task: Task, feedback: str) -> str:
    """What a stronger team is told. The last attempt's failure is in the feedback."""
    failed = (each for each in task.attempts[:-1] if each.failure)
    earlier = (
        f"- Attempt {each.number}: {each.failure and one_line(str(each.failure.reason), 400)}" for each in failed
    )
    opening = "Another agent has tried this task, and failed. Its work is in place; keep as much of it as is right."
    return "\n\n".join(filter(None, (opening, "\n".join(earlier), feedback)))


def expiry(before: str) -> Reason:
    return Reason(cause=Cause.SCOPE_EXPIRED, detail=f"its scope expired (ttl_hours) before {before}")


def cancelled(cancellation: Cancellation) -> Failure:
    return Failure(cause=Cause.CANCELLED, detail=cancellation.by)


def end_cancelled(world: World, task: Task) -> None:
    """End a task that has been withdrawn."""
    if task.cancellation is None:
        raise ValueError("nobody has cancelled it")
    failure = cancelled(task.cancellation)
    finish(world, task, TaskState.CANCELLED, failure.reason, failure if task.state is TaskState.ATTEMPTING else None)


def withdraw(world: World, task: Task, cancellation: Cancellation, reason: str = "") -> None:
    """A task that only waits ends here. Any other is marked, and its controller ends it when that is safe."""
    if task.outcome or task.cancellation:
        return
    task = world.update(task, cancellation=cancellation)
    if task.state in (TaskState.QUEUED, TaskState.AWAITING_INPUT, TaskState.AWAITING_APPROVAL, TaskState.TAKEN):
        finish(world, task, TaskState.CANCELLED, reason or cancelled(cancellation).reason)


def reopen(world: World, task: Task, terms: Terms | None, reason: str) -> Task:
    """Give a finished task another attempt, on these terms."""
    task = note_on_work(world, task, ending=task.ending)
    # A rejection is told among the notes, whole. Its reason has only the beginning of the note.
    rejected = task.reason.cause is Cause.REJECTED and task.sent_back
    told = (
        [f"Attempt {len(task.attempts)} ended {task.state}: {replace(task.reason, actions=())}"]
        if task.attempts and not rejected
        else []
    )
    evidence = task.outcome and task.outcome.feedback
    change = task.change and task.change.reopened()
    if change and task.terms and terms and is_elsewhere(world, task.terms, terms):
        change = Change(id=task.id, state=ChangeState.CLOSED, has_clone=change.has_clone, reviews=change.reviews)
        task, evidence = world.update(task, pull_request=None, exam=None), None
        told.append("This attempt is in another repository, so your earlier work is not in place.")
    if change and change.violations:
        told.append("Your earlier work is in place, apart from the changes that broke those rules.")
    feedback = evidence or (world.store_blob("\n\n".join(told)) if told and task.spec.prompt_digest else None)
    return world.transition(
        task,
        TaskState.QUEUED,
        reason,
        spec=held_to(terms, task.spec),
        terms=terms if task.spec.scope else None,
        change=change,
        round=Round(opened_at=world.now, feedback=feedback),
        cancellation=None,
        outcome=None,
        closeouts=task.closeouts + 1,
    )
