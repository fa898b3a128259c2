"""What waits for a person, and the one way in which their answer is taken.

A gate, plan or change that awaits approval, and a task that is escalated or asks a question, each have an input
request. The command line, the dashboard, the chat and an approval file all answer through `answer`.
"""

from functools import partial

from reconciler.core.controller import each_pass
from reconciler.core.world import World
from reconciler.merge.model.change import Change, ChangeState
from reconciler.people.model.input_request import Answer, InputRequest, RequestKind, RequestState, approval_fingerprint
from reconciler.pipelines.model.run import Gate, GateState
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import TaskView, view_of

_KINDS: dict[str, tuple[RequestKind, str]] = {
    TaskState.ESCALATED: (RequestKind.ESCALATION, "is escalated"),
    TaskState.AWAITING_INPUT: (RequestKind.QUESTION, "waits for an answer"),
}


def waiting_for_person(world: World, name: str) -> Gate | TaskView | None:
    if gate := world.records.get(Gate, name):
        return gate if gate.state is GateState.AWAITING_APPROVAL else None
    change, task = world.records.get(Change, name), world.records.get(Task, name)
    if change and change.state is ChangeState.AWAITING_APPROVAL:
        return task_view(world, change)
    if task and task.state in (TaskState.AWAITING_INPUT, TaskState.AWAITING_APPROVAL):
        return task_view(world, task)
    if task is None or task.state is not TaskState.ESCALATED or task.is_helper:
        return None
    view = view_of(task)
    request = world.records.get(InputRequest, approval_fingerprint(view))
    return None if request and request.answer else view


def awaiting_approval(world: World) -> list[Gate | TaskView]:
    changes = world.records.of(Change, ChangeState.AWAITING_APPROVAL)
    plans = world.records.of(Task, TaskState.AWAITING_APPROVAL)
    return [*world.records.of(Gate, GateState.AWAITING_APPROVAL), *map(partial(task_view, world), (*plans, *changes))]


def awaiting_input(world: World) -> list[TaskView]:
    return list(map(partial(task_view, world), world.records.of(Task, TaskState.AWAITING_INPUT)))


def all_waiting(world: World) -> list[Gate | TaskView]:
    escalated = (waiting_for_person(world, task.id) for task in world.records.of(Task, TaskState.ESCALATED))
    return [*awaiting_input(world), *awaiting_approval(world), *filter(None, escalated)]


def request_for(world: World, asking: Gate | TaskView) -> InputRequest:
    fingerprint = approval_fingerprint(asking)
    if found := world.records.get(InputRequest, fingerprint):
        return found
    kind, waits = _KINDS.get(asking.state, (RequestKind.APPROVAL, "waits for approval"))
    text = f"{asking.id} {waits}: {asking.reason}"
    return world.create(
        InputRequest(id=fingerprint, asks_for=kind, subject=asking.id, text=text, asked_at=asking.since)
    )


def answer(world: World, asking: Gate | TaskView, by: str, *, approved: bool, action: str = "") -> None:
    """Put the answer on record. The caller then moves what was waiting for it."""
    given = Answer(by=by, approved=approved, action=action)
    world.transition(request_for(world, asking), RequestState.ANSWERED, "", answer=given)


def _open_requests(world: World) -> None:
    for asking in all_waiting(world):
        request_for(world, asking)


CONTROLLERS = (each_pass(_open_requests),)
