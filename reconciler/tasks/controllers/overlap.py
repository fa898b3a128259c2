"""Which tasks may change the same files. It is advice: nothing waits because of it.

Comparing globs is slow, so a pass goes by their literal beginnings alone, and only a warning has them compared.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from reconciler.config.guards.globs import GlobIndex, spelled_out
from reconciler.config.repositories import about
from reconciler.config.settings import Settings
from reconciler.core.records import Records
from reconciler.merge.model.change import Change
from reconciler.tasks.model.preparation import OVERLAPS_NAMED
from reconciler.tasks.model.task import Task, TaskFields, scope_of

_PASSED_OVER_MAX = 32
_YOUNGER_MAX_S = 3600


def overlaps(records: Records, tasks: Sequence[TaskFields]) -> dict[str, tuple[str, ...]]:
    """A few rivals of each task: those at work or before it in the list, whose scope may overlap its own."""
    places = {task.id: place for place, task in enumerate(tasks)}
    specs = {task.id: task.spec for task in (*_at_work(records), *tasks)}
    index = GlobIndex({name: spec.scope.paths for name, spec in specs.items() if spec.scope})

    def of(task: TaskFields) -> tuple[str, ...]:
        def is_rival(other: str) -> bool:
            is_beside = specs[other].repository == task.spec.repository and other not in task.after
            return is_beside and places.get(other, -1) < places[task.id]

        return tuple(
            islice(index.overlapping(task.spec.scope.paths if task.spec.scope else (), is_rival), OVERLAPS_NAMED)
        )

    return {task.id: of(task) for task in tasks}


def rivals_of(records: Records, task: TaskFields) -> dict[str, tuple[str, ...]]:
    """The globs of the tasks at work that may overlap this one, going by their beginnings."""
    own = _beginnings(task)
    others = (other for other in _at_work(records) if other.id != task.id and other.id not in task.after)
    return {other.id: scope_of(other).paths for other in others if _meet(own, _beginnings(other))}


def _meet(beginnings: Iterable[str], others: Collection[str]) -> bool:
    return any(one.startswith(other) or other.startswith(one) for one in beginnings for other in others)


def others_first(records: Records, in_turn: Iterable[Task]) -> Iterator[Task]:
    """A task that overlaps work in progress lets a few behind it go first, and takes a slot that they leave.

    It never gives way to a lower priority, nor to a task that came much later, so it cannot starve.
    """
    passed_over: list[Task] = []
    taken: set[str] | None = None
    for task in in_turn:
        if passed_over and not (len(passed_over) < _PASSED_OVER_MAX and _may_go_before(task, passed_over[0])):
            yield from passed_over
            passed_over, taken = [], None
        own = set[str]() if task.attempts or task.is_helper else _beginnings(task)
        if own and taken is None:
            taken = set[str]().union(*map(_beginnings, _at_work(records)))
        if _meet(own, taken or ()):
            passed_over.append(task)
            continue
        yield task
        if taken is not None and records.get(Change, task.id):
            taken |= _beginnings(task)
    yield from passed_over


def _may_go_before(task: Task, earlier: Task) -> bool:
    return task.spec.priority >= earlier.spec.priority and task.created_at < earlier.created_at + _YOUNGER_MAX_S


def _beginnings(task: TaskFields) -> set[str]:
    return {
        f"{task.spec.repository}:{spelled_out(glob)}" for glob in (task.spec.scope.paths if task.spec.scope else ())
    }


def _at_work(records: Records) -> list[Task]:
    """Those whose changes may still land, which a reviewer's or an examiner's never does."""
    tasks = (records.need(Task, change.id) for change in records.of(Change) if not change.delivered)
    return [task for task in tasks if not task.is_helper]


def has_own_scope(settings: Settings, task: TaskFields) -> bool:
    """Only such a task gets a warning. Tickets with the default scope all overlap, which is no news to anybody."""
    scope, default = task.spec.scope, about(settings, task.spec.repository).repository.default_resources
    return bool(scope and not task.is_helper and not (default and scope.paths == default.paths))


def overlap_warning(others: Sequence[str]) -> str:
    return f"its scope overlaps that of {', '.join(others)}, so their changes may conflict"
