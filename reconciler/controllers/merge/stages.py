"""What all states on the way to the branch share: following a job, and the ways of not getting on."""

from collections.abc import Callable
from typing import TypeVar

from reconciler.controllers.base import Controller
from reconciler.controllers.jobs import JobError, abandon_job, follow
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.task.lifecycle import end_cancelled, expiry, finish, try_again
from reconciler.controllers.world import World
from reconciler.guards.text import one_line
from reconciler.model.change import Blocker, Change, ChangeState
from reconciler.model.effects import Job
from reconciler.model.reason import Cause, Reason
from reconciler.model.report import Failure
from reconciler.model.task import TaskState, TaskView, scope_of, terms_of
from reconciler.model.wording import spoken
from reconciler.spec.values import replace

T = TypeVar("T")

_NO_USE_WAITING = (ChangeState.CHECKING, ChangeState.VERIFYING, ChangeState.PROBING_FIRST)
"""An error here comes from the work itself, or from the set-up."""
_STOPPED_BY_A_CANCEL = (
    *(ChangeState.INTEGRATING, ChangeState.VERIFYING, ChangeState.PROBING_FIRST, ChangeState.PROBING),
    *(ChangeState.PUBLISHING, ChangeState.PROPOSING),
)
"""The other jobs save the work or move the target, so they are left to finish."""


def can(change: Change, state: ChangeState) -> bool:
    return state in change.machine.rows[change.state]


def target_branch(world: World, change: Change) -> str:
    return terms_of(world.task_of(change)).target.branch


def needs_a_turn(world: World, change: Change) -> bool:
    """Whether the change will move the target, which the policies `pr` and `none` never do."""
    return scope_of(world.task_of(change)).merge_policy not in ("pr", "none")


def abandon_stage(world: World, change: Change) -> None:
    """Give up on the change's job. If that may be a run of the checks, no other takes its place until it has ended."""
    abandon_job(world, change, queue=change.queue if needs_a_turn(world, change) and change.requires.verify else "")


def is_called_off(world: World, change: Change) -> bool:
    task = world.task_of(change)
    return bool(task.cancellation or ((expires_at := task.scope_expires_at) and world.due(expires_at)))


def call_off(world: World, change: Change) -> None:
    task = world.task_of(change)
    if task.cancellation:
        end_cancelled(world, task)
    else:
        escalate(world, change, expiry("its change could land"))


def escalate(world: World, change: Change, reason: Reason) -> None:
    finish(world, world.task_of(change), TaskState.ESCALATED, reason)


def send_back(world: World, change: Change, failure: Failure, feedback: str = "") -> None:
    """The work is at fault, so it costs an attempt."""
    task = world.task_of(change)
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


def job_failed(world: World, change: Change, error: JobError) -> None:
    text = f"{spoken(change.shown_state or change.state)}: {error.text}"
    passing = error.interrupted or error.disk_full
    if can(change, ChangeState.BLOCKED) and (passing or change.state not in _NO_USE_WAITING):
        block(world, change, Blocker(text=text))
    else:
        landed = f"it has landed as {change.delivered.commit[:12]}, and then " if change.delivered else ""
        escalate(world, change, Reason(cause=Cause.JOB_FAILED, detail=landed + text))


def stage(
    state: ChangeState,
    job: Callable[[TaskView], Job[T]],
    done: Callable[[World, Change, T], object],
    failed: Callable[[World, Change, JobError], object] = job_failed,
    *,
    repeatable: bool = True,
    grace_s: float = 0,
) -> Controller[Change]:
    """The controller of a state that owes one job, which needs to know of its own task only."""
    return stage_in_world(
        state, lambda world, change: job(world.view(change)), done, failed, repeatable=repeatable, grace_s=grace_s
    )


def stage_in_world(
    state: ChangeState,
    job: Callable[[World, Change], Job[T]],
    done: Callable[[World, Change, T], object],
    failed: Callable[[World, Change, JobError], object] = job_failed,
    *,
    repeatable: bool = True,
    grace_s: float = 0,
) -> Controller[Change]:
    """A cancel ends the job where that is safe, once the job has had `grace_s`."""

    def decide(world: World, change: Change) -> None:
        cancellation = world.task_of(change).cancellation
        ended = follow(world, change, job(world, change), done, failed, repeatable=repeatable)
        if ended or not (cancellation and state in _STOPPED_BY_A_CANCEL):
            return
        if not grace_s or world.due(change.since + grace_s, "hold"):
            _cancel_at_once(world, change)

    return Controller(Change, (state,), decide, lambda world, change: [job(world, change)])


def _cancel_at_once(world: World, change: Change) -> None:
    abandon_stage(world, change)
    if change.delivered:
        detail = f"it has landed as {change.delivered.commit[:12]}, and its health probe was called off"
        escalate(world, change, Reason(cause=Cause.UNHEALTHY, detail=detail))
    else:
        call_off(world, change)
