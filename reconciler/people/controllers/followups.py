"""Keeps follow-ups from being forgotten."""

from reconciler.core.controller import Controller
from reconciler.core.notices import notify
from reconciler.core.problems import report_problem
from reconciler.core.record import Constant
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.promises import (
    owed_view,
    promise_line,
    record_followups,
    resolve,
    spare_foreign_view,
)
from reconciler.people.controllers.request import Actor
from reconciler.people.model.promise import Promise, PromisedTask, PromiseState, Registry
from reconciler.tasks.controllers.dispatch import Dispatch, obstacle
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import view_of


def record_reported(world: World, task: Task) -> None:
    """A consequence of closeout."""
    # What is quarantined is not to be trusted, and promises go into a coordinator's prompt.
    if task.round.report and task.state is not TaskState.QUARANTINED:
        record_followups(world, task.id, task.round.report.followups, f"team {view_of(task).team}")


def _follow(world: World, promise: Promise) -> None:
    task = world.find(Task, promise.task) if promise.sequel and promise.task else None
    if promise.sequel and task and task.state is TaskState.DONE and not _is_held(world, promise, promise.sequel, task):
        _dispatch(world, promise, promise.sequel, task)
    elif promise.due_at and not promise.overdue and world.due(promise.due_at):
        world.update(promise, overdue=True)
        notify(world, "promise", promise.id, f"A promise is due: {promise_line(world, promise, 1000)}")


def _is_held(world: World, promise: Promise, sequel: PromisedTask, task: Task) -> bool:
    """Whether a dependency keeps its task file back. The promise keeps the file, and goes on when that is met."""
    name = sequel.assignment.id
    for lacking in filter(None, (obstacle(world, each) for each in (task.id, *sequel.assignment.depends_on))):
        discard = f"`reconcile promise resolve {promise.id} --discard` drops {name}"
        report_problem(world, promise, f"its task {name} depends on {lacking}. {lacking.way_on}. {discard}")
        return True
    return False


def _dispatch(world: World, promise: Promise, sequel: PromisedTask, task: Task) -> None:
    name, kept = sequel.assignment.id, len(world.mutations)
    try:
        Dispatch((sequel.assignment,), sequel.team, queue=True, after=(task.id,)).apply(
            world, Actor(f"promise {promise.id}")
        )
    except Refused as refusal:
        world.undo(kept)
        world.update(promise, sequel=None)
        text = f"Promise {promise_line(world, promise)} stays open, since it could not dispatch {name}: {refusal}"
        notify(world, "promise", promise.id, text)
    else:
        resolve(world, promise, f"dispatched {name}")


CONTROLLERS = (
    Controller(Promise, (PromiseState.OPEN,), _follow),
    Controller(Registry, (Constant.OPEN,), spare_foreign_view, owed_view),
)
