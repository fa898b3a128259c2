"""Which tasks may change the same files. It is advice, and comparing globs is slow, so no pass calls it."""

from collections.abc import Sequence
from itertools import islice

from reconciler.guards.globs import GlobIndex
from reconciler.model.change import Change
from reconciler.model.index import Records
from reconciler.model.task import Task, TaskFields

_NAMED_MAX = 3


def overlaps(records: Records, tasks: Sequence[TaskFields]) -> dict[str, tuple[str, ...]]:
    """For each task, a few that are at work or come before it in the list, and whose scope may overlap its own."""
    places = {task.id: place for place, task in enumerate(tasks)}
    at_work = [records.need(Task, change.id) for change in records.of(Change) if not change.delivered]
    index = GlobIndex({task.id: task.spec.scope.paths for task in (*at_work, *tasks) if task.spec.scope})

    def of(task: TaskFields) -> tuple[str, ...]:
        def is_rival(other: str) -> bool:
            return other not in task.after and places.get(other, -1) < places[task.id]

        return tuple(islice(index.overlapping(task.spec.scope.paths if task.spec.scope else (), is_rival), _NAMED_MAX))

    return {task.id: of(task) for task in tasks}


def overlap_warning(others: Sequence[str]) -> str:
    return f"its scope overlaps that of {', '.join(others)}, so their changes may conflict"
