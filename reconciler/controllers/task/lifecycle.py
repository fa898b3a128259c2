"""The ways in which a task leaves its attempt: for another, or for good."""

from typing import Any

from msgspec.structs import replace

from reconciler.controllers.notifications.notices import clean
from reconciler.controllers.world import World
from reconciler.guards.text import count, one_line
from reconciler.model.attempt import Failure, RecoveryAction, Stop
from reconciler.model.task import Task


def finish(world: World, task: Task, outcome: str, reason: str, **fields: Any) -> Task:
    """Set the outcome and begin closeout. A clone is put away first."""
    trigger = "shelve" if task.patch and task.patch.workdir else "end"
    if task.patch and task.patch.in_doubt and outcome == "cancelled":
        outcome, reason = "escalated", f"{reason}, after a landing that broke off; `reconcile audit` says if it arrived"
    reason = one_line(clean(reason), 600)
    fields |= {"outcome": outcome, "verdict": reason, "closed_at": world.now, "stop": None}
    return world.transition(end_attempt(world, task), trigger, reason, **fields)


def end_attempt(world: World, task: Task, failure: Failure | None = None) -> Task:
    if not task.attempts:
        return task
    last = task.attempts[-1]
    ended = replace(last, ended_at=last.ended_at or world.now, failure=failure or last.failure)
    return world.update(task, attempts=(*task.attempts[:-1], ended))


def describe(failure: Failure) -> str:
    joint = " " if failure.cause == "cancelled" else ": "
    return one_line(joint.join(filter(None, (failure.cause, failure.detail))), 400)


def requeue(world: World, task: Task, failure: Failure, reason: str, feedback: str = "", **fields: Any) -> Task:
    """Queue another attempt, which is told the feedback. This spends none of the task's attempts."""
    failure = replace(failure, detail=clean(failure.detail))
    told = world.store_blob(feedback) if feedback and task.spec.prompt_digest else task.feedback
    return world.transition(
        end_attempt(world, task, failure), "requeue", clean(reason), stop=None, report=None, feedback=told, **fields
    )


def try_again(world: World, task: Task, failure: Failure, feedback: str = "") -> Task:
    """Spend an attempt: queue the next, or fail the task if there is none left."""
    limits, failures = world.settings.limits, task.failures + 1
    failure = replace(failure, detail=clean(failure.detail))
    if failures >= limits.attempts_per_step:
        reason = f"{describe(failure)} (after {count(failures, 'attempt')})"
        return finish(world, end_attempt(world, task, failure), "failed", reason, failures=failures)
    feedback = feedback or f"Attempt {task.attempt} ended with {failure.cause}.\n\n{failure.detail}"
    reason = f"attempt {task.attempt} failed, {describe(failure)}"
    not_before = world.now + limits.retry_delay_seconds
    return requeue(world, task, failure, reason, feedback, failures=failures, not_before=not_before)


def stop(world: World, task: Task, failure: Failure, cure: RecoveryAction, job: str | None = None) -> Task:
    """Start down the ladder that ends the running attempt, or else the job with this key."""
    return world.transition(task, "stop", describe(failure), stop=Stop(failure=failure, cure=cure, job=job))


def cancellation(task: Task) -> Failure:
    return Failure(cause="cancelled", detail=f"by {task.cancelled_by}")


def withdraw(world: World, task: Task, by: str, reason: str = "") -> None:
    """A queued task ends here. Any other is marked, and the controller of its state ends it when that is safe."""
    if task.outcome or task.cancelled_by:
        return
    task = world.update(task, cancelled_by=by)
    if task.state == "queued":
        finish(world, task, "cancelled", reason or f"cancelled by {by}")


def reopen(world: World, task: Task, reason: str, note: str = "") -> Task:
    told = [f"Attempt {task.attempt} ended {task.state}: {task.verdict}"] if task.attempts else []
    if task.patch and task.patch.violations:
        told.append("Your earlier work is in place, apart from the changes that broke those rules.")
    told += [f"A note from the person who asked for this attempt:\n\n{note}"] if note else []
    return world.transition(
        task,
        "retry",
        reason,
        feedback=world.store_blob("\n\n".join(told)) if told and task.spec.prompt_digest else None,
        closeouts=task.closeouts + 1,
        opened_at=world.now,
        failures=0,
        not_before=0,
        cancelled_by=None,
        patch=task.patch and task.patch.reopened(),
        report=None,
        proof=None,
        message=None,
        outcome=None,
        verdict="",
        settled=False,
        dismissed=False,
    )
