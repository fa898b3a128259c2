"""Brings back the tasks that were cancelled because one that they come after had ended badly.

Finished tasks are in the archive, which is read by name. So a cancelled dependant leaves its name with each task
that stands in its way, and is looked at again when one of those is retried.
"""

from reconciler.config.values import replace
from reconciler.core.world import World
from reconciler.people.controllers.input_requests import waiting_for_person
from reconciler.tasks.controllers.lifecycle import reopen
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.usage import Budget


def _was_cut_off(task: Task) -> bool:
    return task.state is TaskState.CANCELLED and bool(task.after) and not (task.cancellation or task.run)


def _waits_for_a_retry(world: World, task: Task) -> bool:
    """Leave its name with whatever stands in its way. Returns whether anything does."""
    upstream = filter(None, (world.find(Task, name) for name in task.after))
    ended = [each for each in upstream if each.final and each.state is not TaskState.DONE]
    blockers = [
        each for each in ended if each.state is not TaskState.ESCALATED or not waiting_for_person(world, each.id)
    ]
    for blocker in blockers:
        world.amend(Task, blocker.id, lambda each: replace(each, cut_off=tuple(sorted({*each.cut_off, task.id}))))
    return bool(blockers)


def _bring_back(world: World, names: list[str], reason: str) -> list[str]:
    brought: list[str] = []
    while names:
        task = world.find(Task, names.pop(0))
        if task and _was_cut_off(task) and not _waits_for_a_retry(world, task):
            world.restore(Budget, task.budget)
            task = reopen(world, world.restore(Task, task.id), task.terms, reason)
            names += task.cut_off
            brought.append(world.update(task, cut_off=()).id)
    return brought


def bring_back_dependants(world: World, task_id: str) -> list[str]:
    """Reopen the dependants of a task that has just been reopened. They keep the terms that they were dispatched on."""
    task = world.records.need(Task, task_id)
    world.update(task, cut_off=())
    return _bring_back(world, list(task.cut_off), f"{task_id} goes on after all")


def follow_upstream(world: World, task: Task) -> None:
    """A consequence of closeout. What it came after may have been retried while it was closing out."""
    if _was_cut_off(task):
        _bring_back(world, [task.id], "what it comes after goes on after all")
