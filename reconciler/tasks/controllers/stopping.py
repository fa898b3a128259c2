"""The ladder that ends an attempt. Nothing of it is left running when the next one starts."""

from collections.abc import Iterator

from reconciler.config.guards.text import duration
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.jobs import look_again_soon
from reconciler.core.notices import notify
from reconciler.core.reason import Cause
from reconciler.core.world import World
from reconciler.people.controllers.stepping_in.questions import raise_flag
from reconciler.tasks.controllers.attempts import accept, driving, failure_in, status_of
from reconciler.tasks.controllers.budgets import meter, overspent, spent_budget
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.controllers.lifecycle import cancelled, edited, finish, try_again
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.controllers.outages import wait_out
from reconciler.tasks.model.attempt import Attempt, AttemptState, RecoveryAction, Stop
from reconciler.tasks.model.effects import LogDeath
from reconciler.tasks.model.report import AttemptStatus, Failure
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.usage import Budget

_HANDOVER = (
    "Attempt {attempt} ran out of context. What it had written is still in place: look at the files first "
    "(in a repository, `git status` and `git diff`), and carry on from there."
)


def _stop_of(attempt: Attempt) -> Stop:
    if attempt.stop is None:
        raise ValueError("it is being stopped for no recorded reason")
    return attempt.stop


def _is_over(world: World, attempt: Attempt) -> bool:
    return status_of(world, attempt).phase in ("ended", "unknown")


def _act_on_diagnosis(world: World, attempt: Attempt) -> None:
    if status_of(world, attempt).phase == "ended":
        world.transition(attempt, AttemptState.UNSCHEDULING, "nothing of it is running")
    else:
        world.transition(attempt, AttemptState.STOPPING, "ask it to stop")


def _ask_to_stop(world: World, attempt: Attempt) -> None:
    if _is_over(world, attempt) or world.result(attempt.key):
        grace = duration(world.settings.watchdog.stop_grace_seconds)
        world.transition(attempt, AttemptState.DRAINING, f"it has up to {grace} to go")
    else:
        look_again_soon(world, attempt)


def _drain(world: World, attempt: Attempt) -> None:
    running = status_of(world, attempt).phase == "running"
    if not running or world.due(attempt.since + world.settings.watchdog.stop_grace_seconds, "hold"):
        world.transition(attempt, AttemptState.KILLING, "end whatever is left of it")
    else:
        look_again_soon(world, attempt)


def _kill(world: World, attempt: Attempt) -> None:
    if _is_over(world, attempt):
        world.transition(attempt, AttemptState.UNSCHEDULING, "nothing of it is running")
    else:
        look_again_soon(world, attempt)


def _unschedule(world: World, attempt: Attempt) -> None:
    if status_of(world, attempt).scheduled:
        look_again_soon(world, attempt)
    else:
        world.transition(attempt, AttemptState.CLOSING, "nothing is scheduled for it")


def _death_line(world: World, attempt: Attempt) -> Iterator[LogDeath]:
    stop = _stop_of(attempt)
    if stop.death:
        line = {
            "task_id": attempt.task,
            "attempt": attempt.number,
            "team": attempt.team,
            "reason": stop.failure.reason.code,
            "timestamp": local_time(world, attempt.since).isoformat(timespec="seconds"),
            "heartbeat_age_s": stop.silent_s,
        }
        yield LogDeath(key=attempt.key, line=line)


_OUTCOMES = {
    RecoveryAction.FAIL: TaskState.FAILED,
    RecoveryAction.CANCEL: TaskState.CANCELLED,
    RecoveryAction.ESCALATE: TaskState.ESCALATED,
    RecoveryAction.QUARANTINE: TaskState.QUARANTINED,
}


def _close(world: World, attempt: Attempt) -> None:
    if _stop_of(attempt).death and not world.result(attempt.key):
        return
    seen, task = status_of(world, attempt), task_of(world, attempt)
    attempt = meter(world, attempt, seen)
    failure, recovery = _last_word(world, task, attempt, seen)
    if recovery is RecoveryAction.ACCEPT:
        accept(world, task, seen)
        return
    task = raise_flag(world, task, seen.report)
    if recovery is RecoveryAction.REQUEUE:
        wait_out(world, task, attempt, failure)
    elif recovery is RecoveryAction.RETRY:
        _retry(world, task, attempt, failure, seen)
    else:
        budget = world.records.need(Budget, task.budget)
        is_spent = failure.cause is Cause.BUDGET and budget.usage.tokens >= budget.limit
        finish(world, task, _OUTCOMES[recovery], spent_budget(budget, task) if is_spent else failure.reason, failure)


def _last_word(world: World, task: Task, attempt: Attempt, seen: AttemptStatus) -> tuple[Failure, RecoveryAction]:
    """What was decided at the top of the ladder, corrected by what has become known on the way down."""
    failure, recovery = _stop_of(attempt).failure, _stop_of(attempt).recovery
    if task.cancellation:
        return cancelled(task.cancellation), RecoveryAction.CANCEL
    if recovery is RecoveryAction.ACCEPT and task.round.edited_by:
        failure, recovery = edited(task.round.edited_by), RecoveryAction.REQUEUE
    # The signal that we sent is no failure of the agent's, but its own report may admit one.
    if recovery is RecoveryAction.ACCEPT and (admitted := failure_in(task, replace(seen, failure=None))):
        failure, recovery = admitted, RecoveryAction.RETRY
    if seen.phase == "unknown" and recovery in (RecoveryAction.RETRY, RecoveryAction.REQUEUE):
        detail = f"{failure.detail}. It may still be at work, so make sure that it has stopped, then retry"
        return replace(failure, detail=detail), RecoveryAction.ESCALATE
    if recovery is RecoveryAction.RETRY and (reason := overspent(world, task, attempt)):
        return Failure(cause=Cause.BUDGET, detail=reason.detail), RecoveryAction.FAIL
    return failure, recovery


def _retry(world: World, task: Task, attempt: Attempt, failure: Failure, seen: AttemptStatus) -> None:
    handover = _HANDOVER.format(attempt=attempt.number)
    handover += f" Its last words were:\n\n{seen.message[-2000:]}" if seen.message else ""
    task = try_again(world, task, failure, handover if failure.cause is Cause.CONTEXT_LIMIT else "")
    if _stop_of(attempt).death and task.state is TaskState.QUEUED:
        topic = "timeout" if failure.cause is Cause.TIMEOUT else "death" if attempt.has_died else "failure"
        notify(world, topic, task.id, f"{task.id} ({attempt.team}): {task.reason.plain}. It will be tried again")


CONTROLLERS = (
    Controller(Attempt, (AttemptState.DIAGNOSING,), _act_on_diagnosis),
    Controller(Attempt, (AttemptState.STOPPING,), _ask_to_stop, driving("stop")),
    Controller(Attempt, (AttemptState.DRAINING,), _drain),
    Controller(Attempt, (AttemptState.KILLING,), _kill, driving("kill")),
    Controller(Attempt, (AttemptState.UNSCHEDULING,), _unschedule, driving("unschedule")),
    Controller(Attempt, (AttemptState.CLOSING,), _close, _death_line),
)
