"""The workspace's records: read from the ledger by anyone, and changed by one writer at a time.

A store holds the live records, and the finished ones of the newest segment. Anything older is asked of the archive by
name. Readers take no lock and write nothing: a line of the ledger is whole or it is not there.
"""

from __future__ import annotations

import heapq
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from reconciler import durable
from reconciler.core.mutation import Mutation, moves_of
from reconciler.core.record import FORMAT, Record, RecordName
from reconciler.core.records import Records
from reconciler.errors import Busy, Refused, Unwritable
from reconciler.merge.model.change import Change
from reconciler.pipelines.model.run import Run
from reconciler.store import checkpoints
from reconciler.store.archive import Archive
from reconciler.store.blobs import store_blobs
from reconciler.store.entries import Entry
from reconciler.store.kinds import KINDS
from reconciler.store.layout import Layout
from reconciler.store.ledger import Ledger
from reconciler.store.reserve import refill, write_with_reserve
from reconciler.store.summaries import Summary, summary_of
from reconciler.store.tombstones import has_tombstone
from reconciler.store.witness import Witness
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.queues import has_open_work
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import view_of

if TYPE_CHECKING:
    from filelock import BaseFileLock

R = TypeVar("R", bound=Record)


def entry_for(mutations: Sequence[Mutation], commit: int, at: float) -> Entry:
    last: dict[RecordName, tuple[Record, bool]] = {}
    for mutation in mutations:
        if record := mutation.after or mutation.before:
            last[type(record), record.id] = record, mutation.after is None
    return Entry(
        format=FORMAT,
        commit=commit,
        at=at,
        actions=tuple(moves_of(mutations)),
        # An ended attempt and a closed change are in their task, and need not be written twice.
        records=tuple(record for record, gone in last.values() if not (gone and isinstance(record, Attempt | Change))),
        retired=tuple((record.kind, record.id) for record, gone in last.values() if gone),
    )


class MemoryStore:
    """Records, and those that were retired since this store began. By itself it writes nothing."""

    def __init__(self) -> None:
        self.records = Records()
        self.last_commit = 0
        self.retired: dict[RecordName, Record] = {}

    def apply(self, entry: Entry) -> None:
        for record in cast("tuple[Record, ...]", entry.records):
            self.records.put(record)
            self.retired.pop((type(record), record.id), None)
        for kind, record_id in entry.retired:
            if record := self.records.get(KINDS[kind], record_id):
                self.records.swap(record, None)
                if record.folder:
                    self.retired[type(record), record_id] = record
        self.last_commit = entry.commit

    def commit(self, mutations: Sequence[Mutation], texts: Mapping[str, str], at: float) -> None:
        if mutations:
            self.apply(entry_for(mutations, self.last_commit + 1, at))

    def archived(self, kind: type[R], record_id: str) -> R | None:
        return cast("R | None", self.retired.get((kind, record_id)))

    def find(self, kind: type[R], record_id: str) -> R | None:
        return self.records.get(kind, record_id) or self.archived(kind, record_id)


class Store(MemoryStore):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self._ledger = Ledger(layout)
        self.archive = Archive(layout)
        self.locked = False
        """Whether we hold the writer lock."""
        self._locks: dict[Path, BaseFileLock] = {}
        self.listeners: list[Callable[[Entry], None]] = []
        """Told of each entry that is read or committed."""
        self._unchecked: set[RecordName] = set()
        """Records whose checkpoint may be behind."""
        self._noted_live: bool | None = None
        """What the witness says, unless another process has committed since we saw to it."""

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
        if replaced := self._ledger.reopen_if_replaced():
            super().__init__()
            self._unchecked.clear()
        for entry in self._ledger.read_new():
            self.apply(entry)
            self._noted_live = None
        if replaced:
            self._open_archive()

    def _open_archive(self) -> None:
        self.archive = Archive(self.layout, exists=self._ledger.follows_another, indexed=self._ledger.format > 1)

    def apply(self, entry: Entry) -> None:
        super().apply(entry)
        for record in cast("tuple[Record, ...]", entry.records):
            if record.folder:
                self._unchecked.add((type(record), record.id))
            elif isinstance(record, Attempt | Change):  # Their task's file shows them.
                self._unchecked.add((Task, record.subject_id[1]))
        for listener in self.listeners:
            listener(entry)

    @contextmanager
    def writing(self, patience_s: float) -> Generator[None]:
        """Hold the writer lock, with every commit so far read and durable."""
        if not os.path.isdir(self.layout.state):
            self.refresh()  # If it has vanished, taking the lock must not put an empty folder in a backup's way.
        with ExitStack() as held:
            try:
                self._take_locks(held, patience_s)
                self.refresh()
                write_with_reserve(self.layout.reserve, self._ledger.mend)
            except OSError as error:
                raise Unwritable(f"cannot write in {self.layout.state}: {error}. Nothing was changed") from None
            self._upgrade()
            self.locked = True
            try:
                yield
            finally:
                self.locked = False

    def _take_locks(self, held: ExitStack, patience_s: float) -> None:
        from filelock import FileLock, Timeout

        for path in filter(None, (self.layout.global_lock, self.layout.writer_lock)):
            if path not in self._locks:
                durable.make_folder(path.parent)
                self._locks[path] = FileLock(path, thread_local=False)
            try:
                held.enter_context(self._locks[path].acquire(timeout=patience_s, poll_interval=0.004))
            except Timeout:
                raise Busy(f"another process has held {path} for over {patience_s:g}s; try again") from None

    def _upgrade(self) -> None:
        """`migrations/` says why closing the segment is all that a new format takes."""
        try:
            if self.archive.index_missing:
                self.archive.save_index()
            if self._ledger.format != FORMAT:
                self.checkpoint(close_segment=True)
        except OSError as error:
            raise Unwritable(f"cannot bring state/ up to format {FORMAT}: {error}. Nothing was lost") from None

    def commit(self, mutations: Sequence[Mutation], texts: Mapping[str, str], at: float) -> None:
        if mutations:
            entry = entry_for(mutations, self.last_commit + 1, at)
            try:
                write_with_reserve(self.layout.reserve, lambda: store_blobs(self.layout, texts))
                write_with_reserve(self.layout.reserve, lambda: self._ledger.append(entry))
            except OSError as error:
                raise Unwritable(f"cannot write {self.layout.ledger}: {error.strerror}. Nothing was changed") from None
            self.apply(entry)
            refill(self.layout.reserve)
            if (live := has_open_work(self.records)) != self._noted_live:
                self._witness.note(live=live)
                self._noted_live = live

    @cached_property
    def _witness(self) -> Witness:
        return Witness(self.layout)

    @property
    def segment_full(self) -> bool:
        return self._ledger.is_full(len(self.records))

    @property
    def checkpoints_behind(self) -> bool:
        return bool(self._unchecked)

    def checkpoint(self, *, close_segment: bool = False) -> None:
        """Bring the records' own files up to date, and close the segment if it is full. Needs the lock."""
        self.archive.repair(lambda name: name in self.retired or self.records.get(*name) is not None)
        for name in list(self._unchecked):
            live = self.records.get(*name)
            shown = view_of(live, self.records) if isinstance(live, Task) else live
            checkpoints.write(self.layout, shown or self.retired[name], live=live is not None)
            self._unchecked.remove(name)
        if close_segment or self.segment_full:
            from reconciler.store.tallies import keep_tallies, tally_in

            tasks = (each for each in self.retired.values() if isinstance(each, Task))
            keep_tallies(self.layout, (tally_in(self, task) for task in tasks))
            self.archive.add(self.retired.values())
            self._ledger.open_segment(
                Entry(format=FORMAT, commit=self.last_commit, at=0, opening=True, records=tuple(self.records))
            )
            self.retired.clear()
            self._open_archive()
        self.archive.note_own_changes()

    def archived(self, kind: type[R], record_id: str) -> R | None:
        if kind.folder is None or self.records.get(kind, record_id):
            return None
        return super().archived(kind, record_id) or cast(R | None, self.archive.read(kind, record_id))

    def was_archived(self, kind: type[Record], record_id: str) -> bool:
        """Whether a record has been archived. This stays true after it has been pruned."""
        return (
            (kind, record_id) in self.retired
            or os.path.lexists(f"{self.layout.archive}/{kind.folder}/{record_id}.json")
            or self.archive.lists(kind, record_id)
            or has_tombstone(self.layout, kind, record_id)
        )

    def summaries(self) -> Iterator[Summary]:
        """The summary of every run and task, live or finished, with what moved last first. No pass calls it."""
        in_memory = (*self.records.of(Run), *self.records.of(Task), *self.retired.values())
        newer = [
            summary_of(view_of(record, self.records) if isinstance(record, Task) else record)
            for record in reversed(in_memory)
            if isinstance(record, Run | Task)
        ]
        names, by_time = {summary.id for summary in newer}, attrgetter("since")
        older = (summary for summary in self.archive.summaries() if summary.id not in names)
        return heapq.merge(sorted(newer, key=by_time, reverse=True), older, key=by_time, reverse=True)

    def all_archived(self, kind: type[R], on_damage: Callable[[str], object]) -> list[R]:
        """Every finished record of a kind, oldest first. It reads the whole archive, so no pass calls it."""
        found: list[R | None] = []
        for name in self.archive.ids(kind) | {name for of, name in self.retired if of is kind}:
            try:
                found.append(self.archived(kind, name))
            except Refused as damage:
                on_damage(str(damage))
        return sorted(filter(None, found), key=lambda record: (record.created_seq, record.id))
