"""The live records, indexed so that a pass costs what can move, and not what merely waits.

Every kind is indexed by id and by state. A feature that needs to find its records in another way defines an `Index`.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, Generic, TypeVar, cast

from reconciler.core.record import Record

R = TypeVar("R", bound=Record)
_Place = tuple[int, int, str]
_NOTHING: dict[str, dict[str, Record]] = {}


def place_of(record: Record) -> _Place:
    """Oldest first. The order never depends on how the records were loaded, so every process plans alike."""
    return record.created_seq, getattr(record, "position", 0), record.id


class Index(Generic[R]):
    """Something that is worked out from all live records of one kind, and kept up to date as they change.

    What it holds must follow from those records alone, in whichever order they were added.
    """

    kind: type[R]

    def swap(self, before: R | None, after: R | None) -> None:
        """Take note that one record has been added, replaced or removed."""
        raise NotImplementedError


AnyIndex = TypeVar("AnyIndex", bound=Index[Any])


class Records:
    def __init__(self) -> None:
        self._by_id: dict[type[Record], dict[str, Any]] = defaultdict(dict)
        self._by_state: dict[object, dict[str, dict[str, Record]]] = {}
        """The records by state, of each kind and of each kind within a run. No group is left empty."""
        self._indexes: dict[type[Record], dict[type, Index[Any]]] = defaultdict(dict)

    def __iter__(self) -> Iterator[Record]:
        for records in self._by_id.values():
            yield from records.values()

    def __len__(self) -> int:
        return sum(map(len, self._by_id.values()))

    def get(self, kind: type[R], record_id: str) -> R | None:
        return self._by_id[kind].get(record_id)

    def need(self, kind: type[R], record_id: str) -> R:
        return self._by_id[kind][record_id]

    def named(self, kind: str, record_id: str) -> Record | None:
        """By the name of its kind."""
        return next((of.get(record_id) for each, of in self._by_id.items() if each.kind == kind), None)

    def of(self, kind: type[R], *states: StrEnum, run: str | None = None) -> list[R]:
        """The records in these states, or in any. `run` narrows gates and steps to one run."""
        found: list[Any] = []
        for state, group in self._by_state.get((kind, run) if run else kind, _NOTHING).items():
            if not states or state in states:
                found += group.values()
        return sorted(found, key=place_of) if len(found) > 1 else found

    def count(self, kind: type[Record], *states: StrEnum, run: str | None = None) -> int:
        groups = self._by_state.get((kind, run) if run else kind)
        return sum(len(group) for state, group in groups.items() if state in states) if groups else 0

    def has(self, kind: type[Record], states: tuple[StrEnum, ...]) -> bool:
        """Each pass asks this for each controller, so it is quicker than counting."""
        return kind in self._by_state and not self._by_state[kind].keys().isdisjoint(states)

    def index(self, wanted: type[AnyIndex]) -> AnyIndex:
        """The index of this class, which is built when it is first asked for."""
        known = self._indexes[wanted.kind]
        if wanted not in known:
            known[wanted] = wanted()
            for record in self._by_id[wanted.kind].values():
                known[wanted].swap(None, record)
        return cast(AnyIndex, known[wanted])

    def swap(self, before: Record | None, after: Record | None) -> None:
        """Add, replace or remove one record."""
        if (record := after or before) is None:
            return
        kind = type(record)
        if before is not None:
            del self._by_id[kind][before.id]
            self._leave(kind, before)
            if run := before.part_of:
                self._leave((kind, run), before)
        if after is not None:
            self._by_id[kind][after.id] = after
            self._enter(kind, after)
            if run := after.part_of:
                self._enter((kind, run), after)
        for index in self._indexes[kind].values():
            index.swap(before, after)

    def put(self, record: Record) -> None:
        self.swap(self.get(type(record), record.id), record)

    def _enter(self, key: object, record: Record) -> None:
        self._by_state.setdefault(key, {}).setdefault(record.state, {})[record.id] = record

    def _leave(self, key: object, record: Record) -> None:
        groups = self._by_state[key]
        del groups[record.state][record.id]
        if not groups[record.state]:
            del groups[record.state]
        if not groups:
            del self._by_state[key]
