"""Moves finished work to the archive, so that a pass costs only what is live."""

from reconciler.controllers.base import Controller
from reconciler.controllers.world import World
from reconciler.model.pipeline import Gate, Run, Step
from reconciler.model.task import Task
from reconciler.model.task_machine import OUTCOMES
from reconciler.model.usage import Budget

_RECENT_MAX = 10


def _remember(world: World, subject: str) -> None:
    recent = [name for name in world.workspace.recent if name != subject]
    world.update(world.workspace, recent=(*recent, subject)[-_RECENT_MAX:])
    if budget := world.records.get(Budget, subject):
        world.archive(budget)


def _retire_task(world: World, task: Task) -> None:
    step = world.records.get(Step, task.id)
    if step and step.state == "running":
        return
    if not task.settled:
        task = world.update(task, settled=True)
    if task.state == "escalated" and not (task.dismissed or task.parent):
        return  # It stays in sight until a person answers.
    world.archive(task)
    if task.budget == task.id:
        _remember(world, task.id)


def _retire_run(world: World, run: Run) -> None:
    for record in (*world.records.of(Step, run=run.id), *world.records.of(Gate, run=run.id), run):
        world.archive(record)
    _remember(world, run.id)


CONTROLLERS = (Controller(Task, OUTCOMES, _retire_task), Controller(Run, Run.machine.final, _retire_run))
