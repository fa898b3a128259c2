"""What all states on the way to the branch share: following a job, and the ways of not getting on."""

from collections.abc import Callable
from typing import TypeVar

from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Cause, Reason
from reconciler.core.record import Record
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.merge.model.change import Blocker, Change, ChangeState
from reconciler.tasks.controllers.lifecycle import end_cancelled, expiry, finish, take_up_edit, try_again
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import TaskState, scope_of, terms_of

R = TypeVar("R", bound=Record)


def can(change: Change, state: ChangeState) -> bool:
    return state in change.machine.rows[change.state]


def target_branch(world: World, change: Change) -> str:
    return terms_of(task_of(world, change)).target.branch


def needs_a_turn(world: World, change: Change) -> bool:
    """Whether the change will move the target, which the policies `pr` and `none` never do."""
    return scope_of(task_of(world, change)).merge_policy not in ("pr", "none")


def is_called_off(world: World, change: Change) -> bool:
    task = task_of(world, change)
    return task.is_interrupted or bool((expires_at := task.scope_expires_at) and world.due(expires_at))


def call_off(world: World, change: Change) -> None:
    task = task_of(world, change)
    if task.cancellation:
        end_cancelled(world, task)
    elif task.round.edited_by:
        take_up_edit(world, task)
    else:
        escalate(world, change, expiry("its change could land"))


def escalate(world: World, change: Change, reason: Reason) -> None:
    finish(world, task_of(world, change), TaskState.ESCALATED, reason)


def send_back(world: World, change: Change, failure: Failure, feedback: str = "") -> None:
    """The work is at fault, so it costs an attempt."""
    task = task_of(world, change)
    if task.cancellation:
        end_cancelled(world, task)
    else:
        try_again(world, task, failure, feedback)


def block(world: World, change: Change, blocker: Blocker) -> None:
    """Something outside is at fault, so it costs none."""
    text, known = one_line(clean(blocker.text), 600), change.blocker
    blocker = replace(blocker, text=text, tries=known.tries + 1 if known else 1)
    world.transition(change, ChangeState.BLOCKED, text, blocker=blocker)
    if known is None:
        notify(world, "problem", change.id, f"{change.id} waits, and goes on by itself once this is put right: {text}")


def stop_for(world: World, change: Change, doing: str, error: JobError, *, may_wait: bool) -> None:
    """Hold a change whose job has failed, or escalate it where waiting could not help."""
    text = f"{spoken(doing)}: {error.text}"
    if may_wait:
        block(world, change, Blocker(text=text))
    else:
        landed = f"it has landed as {change.delivered.commit[:12]}, and then " if change.delivered else ""
        escalate(world, change, Reason(cause=Cause.JOB_FAILED, detail=landed + text))


def job_failed(world: World, change: Change, error: JobError) -> None:
    # An error of the guard or of the checks comes from the work itself, or from the set-up, and does not pass.
    lasts = change.state in (ChangeState.CHECKING, ChangeState.VERIFYING) and not error.may_pass
    stop_for(world, change, change.state, error, may_wait=not lasts)


def cancellable(
    controller: Controller[R], cancel: Callable[[World, R], object], *, grace_s: float = 0
) -> Controller[R]:
    """The controller of a job that is safe to end. A cancel or an edit does so, once the job has had `grace_s`."""

    def decide(world: World, record: R) -> None:
        has_ended = controller.decide and controller.decide(world, record)
        if has_ended or not task_of(world, record).is_interrupted:
            return
        if not grace_s or world.due(record.since + grace_s, "hold"):
            cancel(world, record)

    return Controller(controller.kind, controller.states, decide, controller.effects)
