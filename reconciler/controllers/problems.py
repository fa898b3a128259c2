"""Sets aside a record that cannot move, with one notice."""

from reconciler.controllers.base import Controller, each_pass
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.world import World
from reconciler.guards.text import one_line
from reconciler.model.base import Record
from reconciler.model.workspace import Problem
from reconciler.store.kinds import KINDS


def report(world: World, record: Record, text: str) -> None:
    problem_id = f"{record.kind}/{record.key}"
    if not world.records.get(Problem, problem_id):
        text = one_line(clean(text), 500)
        problem = Problem(id=problem_id, subject_kind=record.kind, subject=record.id, subject_key=record.key)
        world.create(problem, text)
        notify(world, "problem", record.id, f"{record.kind} {record.id} cannot go on: {text}")


def _report_failed_effects(world: World) -> None:
    for record, error in world.troubles:
        current = world.records.get(type(record), record.id)
        if current and current.key == record.key:
            report(world, current, error)


def _clear(world: World, problem: Problem) -> None:
    subject = world.records.get(KINDS[problem.subject_kind], problem.subject)
    # The workspace itself hardly ever moves, so its problems lapse, and come back if they are still true.
    lapsed = problem.subject_kind == "workspace" and world.due(problem.since + 3600)
    if subject is None or subject.key != problem.subject_key or lapsed:
        world.archive(problem)


CONTROLLERS = (each_pass(_report_failed_effects), Controller(Problem, ("open",), _clear))
