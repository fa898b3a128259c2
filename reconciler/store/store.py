"""The workspace's records: read from the ledger by anyone, and changed by one writer at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from reconciler import durable
from reconciler.errors import Busy, Refused, Unwritable
from reconciler.model.base import FORMAT, Record
from reconciler.model.index import Records
from reconciler.model.mutation import Mutation
from reconciler.store import checkpoints
from reconciler.store.blobs import store_blobs
from reconciler.store.entries import Entry
from reconciler.store.layout import Layout
from reconciler.store.ledger import Ledger
from reconciler.store.tombstones import has_tombstone

if TYPE_CHECKING:
    from filelock import BaseFileLock

R = TypeVar("R", bound=Record)
_Name = tuple[type[Record], str]


def entry_for(changes: Sequence[Mutation], commit: int, at: float) -> Entry:
    last: dict[_Name, tuple[Record, bool]] = {}
    for change in changes:
        if record := change.after or change.before:
            last[type(record), record.id] = record, change.after is None
    return Entry(
        format=FORMAT,
        commit=commit,
        at=at,
        actions=tuple(action for change in changes if (action := change.action)),
        records=tuple(record for record, _ in last.values()),
        retired=tuple((record.kind, record.id) for record, retired in last.values() if retired),
    )


class MemoryStore:
    """Records, and those that were retired since this store began. By itself it writes nothing."""

    def __init__(self) -> None:
        self.records = Records()
        self.last_commit = 0
        self.retired: dict[_Name, Record] = {}

    def apply(self, entry: Entry) -> None:
        retired = set(entry.retired)
        for record in cast("tuple[Record, ...]", entry.records):
            name = type(record), record.id
            leaves = bool(retired) and (record.kind, record.id) in retired
            self.records.swap(self.records.get(*name), None if leaves else record)
            if leaves and record.folder:
                self.retired[name] = record
            else:
                self.retired.pop(name, None)
        self.last_commit = entry.commit

    def commit(self, changes: Sequence[Mutation], texts: Mapping[str, str], at: float) -> None:
        if changes:
            self.apply(entry_for(changes, self.last_commit + 1, at))

    def archived(self, kind: type[R], record_id: str) -> R | None:
        return cast("R | None", self.retired.get((kind, record_id)))

    def find(self, kind: type[R], record_id: str) -> R | None:
        return self.records.get(kind, record_id) or self.archived(kind, record_id)


class Store(MemoryStore):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self._ledger = Ledger(layout)
        self._locks: dict[Path, BaseFileLock] = {}
        self.listeners: list[Callable[[Entry], None]] = []
        """Told of each entry that is read or committed."""
        self._unchecked: set[_Name] = set()
        """Records whose checkpoint may be behind."""

    def close(self) -> None:
        self._ledger.close()

    def refresh(self) -> None:
        """Catch up with the ledger. It takes no lock and writes nothing."""
        try:
            self._read()
        except Refused:
            # A writer may have cut off a line that we had already read.
            self._ledger.close()
            self._read()

    def _read(self) -> None:
        if self._ledger.reopen_if_replaced():
            super().__init__()
            self._unchecked.clear()
        for entry in self._ledger.read_new():
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        super().apply(entry)
        records = cast("tuple[Record, ...]", entry.records)
        self._unchecked.update((type(record), record.id) for record in records if record.folder)
        for listener in self.listeners:
            listener(entry)

    @contextmanager
    def writing(self, patience_s: float) -> Generator[None]:
        """Hold the writer lock, with every commit so far read and durable."""
        from filelock import FileLock, Timeout

        with ExitStack() as held:
            for path in filter(None, (self.layout.global_lock, self.layout.writer_lock)):
                if path not in self._locks:
                    durable.make_folder(path.parent)
                    self._locks[path] = FileLock(path, thread_local=False)
                try:
                    held.enter_context(self._locks[path].acquire(timeout=patience_s, poll_interval=0.004))
                except Timeout:
                    raise Busy(f"another process has held {path} for over {patience_s:g}s; try again") from None
            self.refresh()
            self._ledger.mend()
            yield

    def commit(self, changes: Sequence[Mutation], texts: Mapping[str, str], at: float) -> None:
        if changes:
            entry = entry_for(changes, self.last_commit + 1, at)
            try:
                store_blobs(self.layout, texts)
                self._ledger.append(entry)
            except OSError as error:
                raise Unwritable(f"cannot write {self.layout.ledger}: {error.strerror}. Nothing was changed") from None
            self.apply(entry)

    @property
    def segment_full(self) -> bool:
        return self._ledger.is_full(len(self.records))

    @property
    def checkpoints_behind(self) -> bool:
        return bool(self._unchecked)

    def checkpoint(self, *, close_segment: bool = False) -> None:
        """Bring the records' own files up to date, and close the segment if it is full. Needs the lock."""
        for name in list(self._unchecked):
            live = self.records.get(*name)
            checkpoints.write(self.layout, live or self.retired[name], live=live is not None)
            self._unchecked.remove(name)
        if close_segment or self.segment_full:
            self._ledger.open_segment(
                Entry(format=FORMAT, commit=self.last_commit, at=0, opening=True, records=tuple(self.records))
            )
            self.retired.clear()

    def archived(self, kind: type[R], record_id: str) -> R | None:
        if kind.folder is None or self.records.get(kind, record_id):
            return None
        return super().archived(kind, record_id) or cast(
            R | None, checkpoints.read_archived(self.layout, kind, record_id)
        )

    def was_archived(self, kind: type[Record], record_id: str) -> bool:
        """It stays true after the record has been pruned."""
        return (
            (kind, record_id) in self.retired
            or os.path.lexists(f"{self.layout.archive}/{kind.folder}/{record_id}.json")
            or has_tombstone(self.layout, kind, record_id)
        )

    def all_archived(self, kind: type[R]) -> list[R]:
        """Every finished record of a kind, oldest first. It reads the whole archive, so no pass calls it."""
        ids = {*checkpoints.archived_ids(self.layout, kind), *(name for of, name in self.retired if of is kind)}
        return sorted(filter(None, (self.archived(kind, name) for name in ids)), key=lambda r: (r.created_commit, r.id))
