"""What a repository's services mean for a task: when it has its turn with them, and whose fault their failure is."""

from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.merge.model.change import Change, ChangeState
from reconciler.people.model.dealings import Verb
from reconciler.tasks.controllers.lookup import settings_of, task_view
from reconciler.tasks.model.attempt import Attempt, ExecutorKind
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import TaskView


def waits_for_turn(world: World, task: Task, name: str) -> str | None:
    """Who has the ports that this task's services would need, if it were to start on that team now.

    A lock is what keeps two users apart. Waiting here first holds no slot, and takes none of the attempt's time.
    """
    team = world.settings.teams[name]
    if not (task.spec.scope and task.terms and task.terms.services):
        return None
    if task.terms.sandbox_for(name, team) == "strict" or ExecutorKind.of(team, team.agent) is not ExecutorKind.LOCAL:
        return None
    attempts = (attempt for attempt in world.records.of(Attempt) if attempt.executor is ExecutorKind.LOCAL)
    for user in (*attempts, *world.records.of(Change, ChangeState.VERIFYING)):
        if (other := task_view(world, user)).sandbox.takes_turns:
            return (
                f"waits for its turn with the services, which {other.id} has; "
                "under `sandbox: strict` each task has its own ports"
            )
    return None


def waits_for_a_service(task: Task) -> bool:
    """Whether a queued task's last attempt ended because a service did not start."""
    failure = task.attempts[-1].failure if task.attempts else None
    return failure is not None and failure.cause is Cause.NO_SERVICE


def follows_failed_service(task: TaskView) -> bool:
    """Whether the attempt before the present one, or the check of its work, failed for want of a service."""
    failure = task.attempts[-2].failure if len(task.attempts) > 1 else None
    if failure and failure.cause is Cause.VERIFICATION and task.change:
        return any(check.is_service and check.decides for check in task.change.checks)
    return failure is not None and failure.cause is Cause.NO_SERVICE


def service_to_mend(task: TaskView) -> str | None:
    """How a service failed before the task's present attempt, if that attempt is one that could mend it.

    Where the task has earlier work, that may be at fault, so waiting might never help. The attempt then starts only if
    the services do start on the bare target, and goes on even without them.
    """
    if not follows_failed_service(task) or task.last_attempt.executor is not ExecutorKind.LOCAL:
        return None
    failure = task.attempts[-2].failure
    return failure.detail if failure else ""


def has_outdated_services(world: World, task: Task) -> Reason | None:
    """Why a task is not tried again: the services that failed for it have been edited since."""
    if not (task.terms and waits_for_a_service(task)):
        return None
    if task.terms.services == settings_of(world, task).repository.services:
        return None
    return Reason(
        detail="its services did not start, and have been edited since it was dispatched",
        actions=(Action(Verb.RETRY, task.owner, purpose="gives it the new ones"),),
    )
