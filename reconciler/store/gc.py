"""Removes what ended long ago. It may be killed anywhere, and run beside ticks or another of itself.

Branches, clones, quarantined and incoming files are never touched.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec

from reconciler.errors import Refused
from reconciler.model.base import Record, RecordName
from reconciler.model.pipeline import Gate, Run, Step
from reconciler.model.task import Task, view_of
from reconciler.model.usage import Budget, Day
from reconciler.model.workspace import Prune, Pruned
from reconciler.process import claims
from reconciler.store import checkpoints, history
from reconciler.store.entries import decode_record
from reconciler.store.gc_files import Remover, older_than, published_files
from reconciler.store.kinds import KINDS
from reconciler.store.store import Store
from reconciler.store.tombstones import forget

_LOCK_PATIENCE_S = 30
_RECORDS_PER_TURN = 300
_TURN_PAUSE_S = 0.02
_DIGEST = re.compile(rb"[0-9a-f]{64}")


def prune(store: Store, job: Prune) -> Pruned:
    if not store.layout.ledger.exists():
        return Pruned()
    return _Pruning(store, job).run()


def _family_of(record: Record) -> str:
    """What goes together: a run with its parts, or a dispatched task with its reviews."""
    if isinstance(record, Task):
        return record.budget
    if isinstance(record, Step | Gate):
        return record.run
    return record.id if isinstance(record, Run | Budget) else f"{record.kind}/{record.id}"


class _Pruning:
    def __init__(self, store: Store, job: Prune) -> None:
        self._store, self._layout = store, store.layout
        self._before, self._dry_run = job.before, job.dry_run
        self._remover = Remover(dry_run=job.dry_run)
        self._gone: set[RecordName] = set()

    def run(self) -> Pruned:
        self._close_old_segment()
        old = self._old_families()
        with self._turn():
            if not self._dry_run:  # Reading the whole archive has found every damaged file, and this puts them right.
                self._store.checkpoint()
        for families in self._turns(old):
            with self._turn():
                self._remove_families(families)
            time.sleep(0 if self._dry_run else _TURN_PAUSE_S)
        self._remove_job_files()
        self._remove_texts()
        for recipe in self._layout.setups.glob("*"):
            if older_than(recipe, self._before):
                self._remover.remove(recipe)
        for _, segment in history.segments(self._layout):
            if older_than(segment, self._before):
                self._remover.remove(segment)
        return Pruned(
            runs=sum(kind is Run for kind, _ in self._gone),
            tasks=sum(kind is Task for kind, _ in self._gone),
            files=self._remover.files,
            bytes=self._remover.bytes,
            kept=tuple(self._remover.kept),
        )

    @contextmanager
    def _turn(self) -> Generator[None]:
        """Nothing is retried or committed meanwhile. A dry run only looks, since taking the lock may write."""
        with nullcontext() if self._dry_run else self._store.writing(_LOCK_PATIENCE_S):
            self._store.refresh()
            yield

    def _close_old_segment(self) -> None:
        """Whatever the newest segment holds, the next tick would write back."""
        with self._turn():
            began = history.newest_segment_began(self._layout)
            if not self._dry_run:
                self._store.checkpoint(close_segment=began is not None and began < self._before)

    def _path(self, name: RecordName) -> Path:
        return Path(checkpoints.path_of(self._layout, *name, live=False))

    def _archive(self) -> Iterator[RecordName]:
        for kind in KINDS.values():
            if kind.folder:
                yield from ((kind, record_id) for record_id in checkpoints.archived_ids(self._layout, kind))

    def _read(self, name: RecordName) -> Record | None:
        """The index lacks a file of the newest segment, and one that a killed pruning was about to remove."""
        try:
            if record := self._store.archive.read(*name):
                return record
            data = checkpoints.read(str(self._path(name)))
            return None if data is None else decode_record(data, name[0], self._layout.settings)
        except Refused as damaged:
            self._remover.kept.append(str(damaged))
        except msgspec.DecodeError:
            self._remover.kept.append(f"{self._path(name)} is damaged")
        return None

    def _old_families(self) -> dict[str, list[RecordName]]:
        families: dict[str, list[RecordName]] = defaultdict(list)
        staying: set[str] = set()
        for name in self._archive():
            if (record := self._read(name)) is None:
                continue
            families[family := _family_of(record)].append(name)
            if not older_than(self._path(name), self._before):
                staying.add(family)
            elif isinstance(record, Task) and (clone := self._layout.clones / record.id).exists():
                staying.add(family)
                self._remover.kept.append(f"{record.id}: its clone {clone} may hold work that is on no branch")
        return {family: names for family, names in families.items() if family not in staying}

    def _turns(self, families: dict[str, list[RecordName]]) -> Iterator[dict[str, list[RecordName]]]:
        turn: dict[str, list[RecordName]] = {}
        size = 0
        for family, names in families.items():
            turn[family], size = names, size + len(names)
            if size >= _RECORDS_PER_TURN:
                yield turn
                turn, size = {}, 0
        if turn:
            yield turn

    def _remove_families(self, families: dict[str, list[RecordName]]) -> None:
        store = self._store
        lately = () if self._dry_run else store.retired.values()
        in_use = {_family_of(record) for record in (*store.records, *lately)}
        awaited = {(Task, upstream) for task in store.records.of(Task) for upstream in task.after}
        names = [
            name
            for family, members in families.items()
            if family not in in_use and awaited.isdisjoint(members)
            if all(older_than(self._path(member), self._before) for member in members)
            for name in members
        ]
        tasks = {name: self._read(name) for name in names if name[0] is Task}
        if not self._dry_run:
            forget(self._layout, (name for name in names if name[0] not in (Budget, Day, Gate)))
            store.archive.remove(names)
        # Runs go first, so that nobody retries half of one. A task goes after its files, since it is what finds them.
        for name in sorted(names, key=lambda name: name[0] is not Run):
            task = tasks.get(name)
            for path in published_files(self._layout, view_of(task)) if isinstance(task, Task) else ():
                self._remover.remove(path)
            self._remover.remove(self._path(name))
        self._gone.update(names)
        if not self._dry_run:
            store.archive.note_own_changes()

    def _remove_job_files(self) -> None:
        """They are named `<owner>@...`. One that a state may still owe stays, or its job would run again."""
        layout, store = self._layout, self._store
        with self._turn():
            live = list(store.records)
            tasks = {name for kind, name in (*self._archive(), *store.retired) if kind is Task}
        tasks -= {name for kind, name in self._gone if kind is Task}
        tasks |= {record.id for record in live if isinstance(record, Task)}
        mentioned = (word for word in msgspec.json.encode(live).decode().split('"') if "@" in word)
        running = (job.name for job in self._old_in(layout.jobs) if claims.probe(job).phase == "running")
        keys: dict[str, list[str]] = defaultdict(list)
        for key in (*(record.key for record in live), *mentioned, *running):
            keys[key.partition("@")[0]].append(key)
        for folder in (layout.logs, layout.prompts, layout.exchange, layout.remote, layout.jobs):
            for path in self._old_in(folder):
                owner = path.name.partition("@")[0]
                if owner not in tasks and not path.name.startswith(tuple(keys.get(owner, ()))):
                    self._remover.remove(path)

    def _old_in(self, folder: Path) -> Iterator[Path]:
        paths = (folder / name for name in _names_in(folder) if "@" in name)
        return (path for path in paths if older_than(path, self._before))

    def _remove_texts(self) -> None:
        folder = self._layout.texts
        old = {name for name in map(os.fsencode, _names_in(folder)) if _DIGEST.fullmatch(name)}
        old = {name for name in old if older_than(folder / name.decode(), self._before)}
        old.difference_update(_DIGEST.findall(msgspec.json.encode(list(self._store.records))))
        for name in self._archive() if old else ():
            if name not in self._gone:
                with suppress(FileNotFoundError):  # It has just been retried, and is among the live records.
                    old.difference_update(_DIGEST.findall(self._path(name).read_bytes()))
        with self._turn():
            lately = (record for name, record in self._store.retired.items() if name not in self._gone)
            old.difference_update(_DIGEST.findall(msgspec.json.encode([*self._store.records, *lately])))
            for path in (folder / name.decode() for name in old):
                if older_than(path, self._before):  # A text that is needed again is written again.
                    self._remover.remove(path)


def _names_in(folder: Path) -> Iterable[str]:
    return os.listdir(folder) if folder.is_dir() else ()
