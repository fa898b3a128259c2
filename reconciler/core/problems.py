"""Holds a record that cannot move, tells a person once, and lets the others go on.

When deciding for a record raises, its mutations are undone and nothing more is decided for it in that pass. A later
controller would otherwise act on a record that an earlier one has only half dealt with. A task is held together with
its attempt and its change. The next pass tries again, and the problem is cleared when the record moves.
"""

from collections.abc import Callable
from typing import TypeVar

from reconciler.config.guards.text import one_line
from reconciler.core.controller import Controller, each_pass
from reconciler.core.notices import clean, notify
from reconciler.core.record import Constant, Record
from reconciler.core.workspace import Problem, Workspace
from reconciler.core.world import World
from reconciler.errors import describe_error

R = TypeVar("R", bound=Record)


def isolated(world: World, record: R, decide: Callable[[World, R], object]) -> None:
    """Decide for one record. A controller that loops over records calls this for each."""
    if world.held and record.subject_id in world.held:
        return
    kept = len(world.mutations)
    try:
        decide(world, record)
    except Exception as error:
        world.undo(kept)
        if not isinstance(record, Workspace):  # It stands for every decision that is about no single record.
            world.held.add(record.subject_id)
        report_problem(world, record, describe_error(error))


def _key_of(world: World, kind: str, subject: str) -> str | None:
    found = world.records.named(kind, subject)
    return found and found.progress(world.records)


def report_problem(world: World, record: Record, text: str) -> None:
    kind, subject = record.subject_id
    key = _key_of(world, kind, subject) or record.key
    if not world.records.get(Problem, f"{kind}/{key}"):
        text = one_line(clean(text), 500)
        problem = Problem(id=f"{kind}/{key}", subject_kind=kind, subject=subject, subject_key=key)
        world.create(problem, text)
        notify(world, "problem", subject, f"{problem.what} cannot go on: {text}")


def _report_failed_effects(world: World) -> None:
    for record, error in world.troubles:
        current = world.records.get(type(record), record.id)
        if current and current.key == record.key:
            report_problem(world, current, error)


def _clear(world: World, problem: Problem) -> None:
    # The workspace itself hardly ever moves, so its problems lapse, and come back if they are still true.
    lapsed = problem.subject_kind == Workspace.kind and world.due(problem.since + 3600)
    if lapsed or _key_of(world, problem.subject_kind, problem.subject) != problem.subject_key:
        world.archive(problem)


CONTROLLERS = (each_pass(_report_failed_effects), Controller(Problem, (Constant.OPEN,), _clear))
