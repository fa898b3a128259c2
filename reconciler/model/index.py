"""The live records, indexed so that a pass costs what can move, and not what merely waits."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, TypeVar, cast

from reconciler.model.base import Record
from reconciler.model.pipeline import Gate, Run, Step, StepState
from reconciler.model.task import Task, TaskState
from reconciler.model.task_queues import TaskQueues

R = TypeVar("R", bound=Record)
_Place = tuple[int, int, str]
_NOTHING: dict[str, dict[str, Record]] = {}


def _place(record: Record) -> _Place:
    """Oldest first. The order never depends on how the records were loaded, so every process plans alike."""
    return record.created_seq, getattr(record, "position", 0), record.id


class Records:
    def __init__(self) -> None:
        self._by_id: dict[type[Record], dict[str, Record]] = defaultdict(dict)
        self._by_state: dict[object, dict[str, dict[str, Record]]] = {}
        """The records by state, of each kind and of each kind within a run. No group is left empty."""
        self.queues = TaskQueues()
        self.queued_with_scope: dict[str, Task] = {}
        self.open_reverts: dict[str, str] = {}
        """The id of each revert that is under way, by the id of the task that it takes back."""
        self._dependents: dict[str, set[str]] = {}
        self._unfinished_needs: dict[str, int] = {}
        self._ready: dict[str, set[str]] = {}

    def __iter__(self) -> Iterator[Record]:
        for records in self._by_id.values():
            yield from records.values()

    def __len__(self) -> int:
        return sum(map(len, self._by_id.values()))

    def get(self, kind: type[R], record_id: str) -> R | None:
        return cast("R | None", self._by_id[kind].get(record_id))

    def need(self, kind: type[R], record_id: str) -> R:
        return cast(R, self._by_id[kind][record_id])

    def named(self, kind: str, record_id: str) -> Record | None:
        """By the name of its kind."""
        return next((of.get(record_id) for each, of in self._by_id.items() if each.kind == kind), None)

    def of(self, kind: type[R], *states: StrEnum, run: str | None = None) -> list[R]:
        """The records in these states, or in any. `run` narrows gates and steps to one run."""
        found: list[Any] = []
        for state, group in self._by_state.get((kind, run) if run else kind, _NOTHING).items():
            if not states or state in states:
                found += group.values()
        return sorted(found, key=_place) if len(found) > 1 else found

    def count(self, kind: type[Record], *states: StrEnum, run: str | None = None) -> int:
        groups = self._by_state.get((kind, run) if run else kind)
        return sum(len(group) for state, group in groups.items() if state in states) if groups else 0

    def has(self, kind: type[Record], states: tuple[StrEnum, ...]) -> bool:
        """Each pass asks this for each controller, so it is quicker than counting."""
        return kind in self._by_state and not self._by_state[kind].keys().isdisjoint(states)

    def ready_steps(self, run: str) -> list[Step]:
        """Pending steps whose dependencies have all ended, well or not."""
        return sorted((self.need(Step, step_id) for step_id in self._ready.get(run, ())), key=_place)

    def swap(self, before: Record | None, after: Record | None) -> None:
        """Add, replace or remove one record."""
        if before is not None:
            self._leave(before)
        if after is not None:
            self._enter(after)
        if isinstance(after or before, Task):
            self.queues.swap(cast("Task | None", before), cast("Task | None", after))
        elif isinstance(step := after or before, Step):
            was_open, is_open = bool(before and not before.final), bool(after and not after.final)
            if was_open != is_open:
                for dependent in self._dependents.get(step.id, ()):
                    self._count_needs(step.run, dependent, self._unfinished_needs[dependent] + is_open - was_open)

    def put(self, record: Record) -> None:
        self.swap(self.get(type(record), record.id), record)

    def _group_keys(self, record: Record) -> tuple[object, ...]:
        return (type(record), (type(record), record.run)) if isinstance(record, (Step, Gate)) else (type(record),)

    def _enter(self, record: Record) -> None:
        self._by_id[type(record)][record.id] = record
        for key in self._group_keys(record):
            self._by_state.setdefault(key, {}).setdefault(record.state, {})[record.id] = record
        if isinstance(record, Task) and record.reverts and not record.final:
            self.open_reverts[record.reverts.task] = record.id
        if isinstance(record, Task) and record.state is TaskState.QUEUED:
            if record.spec.scope:
                self.queued_with_scope[record.id] = record
        elif isinstance(record, Step) and record.state is StepState.PENDING:
            unfinished = 0
            for need in record.needs:
                self._dependents.setdefault(need, set()).add(record.id)
                upstream = self.get(Step, need)
                unfinished += upstream is not None and not upstream.final
            self._count_needs(record.run, record.id, unfinished)

    def _leave(self, record: Record) -> None:
        del self._by_id[type(record)][record.id]
        for key in self._group_keys(record):
            groups = self._by_state[key]
            del groups[record.state][record.id]
            if not groups[record.state]:
                del groups[record.state]
            if not groups:
                del self._by_state[key]
        if isinstance(record, Task) and record.reverts and not record.final:
            self.open_reverts.pop(record.reverts.task, None)
        if isinstance(record, Task) and record.state is TaskState.QUEUED:
            self.queued_with_scope.pop(record.id, None)
        elif isinstance(record, Step) and record.state is StepState.PENDING:
            for need in record.needs:
                _discard(self._dependents, need, record.id)
            del self._unfinished_needs[record.id]
            _discard(self._ready, record.run, record.id)

    def _count_needs(self, run: str, step_id: str, unfinished: int) -> None:
        self._unfinished_needs[step_id] = unfinished
        if unfinished:
            _discard(self._ready, run, step_id)
        else:
            self._ready.setdefault(run, set()).add(step_id)


def _discard(sets: dict[str, set[str]], key: str, member: str) -> None:
    if key in sets:
        sets[key].discard(member)
        if not sets[key]:
            del sets[key]


def has_open_work(records: Records) -> bool:
    return bool(records.count(Run, *Run.machine.open) or records.count(Task, *Task.machine.open))
