"""Moves finished work to the archive, so that a pass costs only what is live."""

from reconciler.core.controller import Controller
from reconciler.core.world import World
from reconciler.people.controllers.attention import note_ending
from reconciler.people.controllers.input_requests import waiting_for_person
from reconciler.pipelines.model.run import Gate, Run, Step
from reconciler.tasks.model.task import OUTCOMES, Task
from reconciler.tasks.model.usage import Budget
from reconciler.tasks.model.view import view_of

_RECENT_MAX = 10


def _remember(world: World, subject: str) -> None:
    recent = [name for name in world.workspace.recent if name != subject]
    world.update(world.workspace, recent=(*recent, subject)[-_RECENT_MAX:])
    if budget := world.records.get(Budget, subject):
        world.archive(budget)


def _archive_task(world: World, task: Task) -> None:
    if waiting_for_person(world, task.id):
        return  # An escalation stays in sight until a person answers.
    world.archive(task)
    note_ending(world, view_of(task))
    if task.budget == task.id:
        _remember(world, task.id)


def _archive_run(world: World, run: Run) -> None:
    for gate in world.records.of(Gate, run=run.id):
        note_ending(world, gate)
    for record in (*world.records.of(Step, run=run.id), *world.records.of(Gate, run=run.id), run):
        world.archive(record)
    _remember(world, run.id)


CONTROLLERS = (Controller(Task, OUTCOMES, _archive_task), Controller(Run, Run.machine.final, _archive_run))
