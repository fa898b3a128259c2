"""Finds the task that a person wants to step into, and makes sure that it stands still."""

from reconciler.core.reason import Action
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.model.change import ChangeState
from reconciler.people.controllers.explain import subject
from reconciler.people.controllers.input_requests import answer, waiting_for_person
from reconciler.people.model.dealings import Verb
from reconciler.tasks.model.task import TaskState
from reconciler.tasks.model.view import TaskView

WAITING_CHANGES = (
    ChangeState.AWAITING_APPROVAL,
    ChangeState.AWAITING_MERGE,
    ChangeState.AWAITING_DEPENDENCY,
    ChangeState.BLOCKED,
)
_LEAVING = (ChangeState.LANDING, ChangeState.PUBLISHING)
_STANDING_STILL = (*WAITING_CHANGES, TaskState.QUEUED, TaskState.AWAITING_INPUT, TaskState.TAKEN)


def named_task(world: World, name: str) -> TaskView:
    found = subject(world, name)
    if not isinstance(found, TaskView):
        raise Refused(f"{name} is a {found.kind} ({spoken(found.state)}), and this is for a task")
    if found.is_helper:
        raise Refused(f"{name} only serves another task; name {found.owner}")
    return found


def stopped_task(world: World, name: str) -> TaskView:
    """A task that waits, or has ended badly. No agent or job is at work on its files."""
    if problem := why_not_stopped(task := named_task(world, name)):
        raise Refused(problem)
    return task


def why_not_stopped(task: TaskView) -> str | None:
    name = task.id
    if task.final:
        return f"{name} is done already" if task.state == TaskState.DONE else None
    if task.outcome or task.cancellation:
        return f"{name} is just ending; try again after the next tick"
    if task.state not in _STANDING_STILL:
        return f"{name} is {spoken(task.state)}. Wait until it stops, or stop it with {Action(Verb.CANCEL, name)}"
    if task.change and (task.change.delivered or task.change.in_doubt):
        return f"the change of {name} may be on the target already, and that must be settled: {task.reason}"
    return None


def why_not_editable(task: TaskView) -> str | None:
    name, change = task.id, task.change
    if task.outcome or task.cancellation:
        return f"{name} is {spoken(task.state) if task.final else 'just ending'}, so it is too late to edit it"
    if task.round.handover:
        return f"{name} goes on with no agent ({spoken(task.state)}), so nobody would read an edit"
    if task.spec.spawns and task.state in (TaskState.CHECKING_PLAN, TaskState.AWAITING_APPROVAL):
        return f"{name} has written its plan, so it is too late to edit it"
    if change and (change.state in _LEAVING or change.delivered or change.in_doubt):
        return f"the change of {name} is on its way out ({spoken(task.state)}), so it is too late to edit it"
    return None


def settle_request(world: World, name: str, by: str, action: str) -> None:
    """Whatever people were asked about this task, stepping in has answered it."""
    if asking := waiting_for_person(world, name):
        answer(world, asking, by, approved=False, action=action)
