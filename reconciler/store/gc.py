"""Removes what ended long ago. It may be killed anywhere, and run beside ticks or another of itself.

Branches, clones, quarantined and incoming files are never touched, and neither is anything that open work, a failure
that needs a person, or a retry of what stays would need. Logs go first, since all else has to write before it can
delete, and the disk may be full.
"""

import errno
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Container, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec

from reconciler.config.compiled import digest
from reconciler.core.record import Record, RecordName
from reconciler.core.workspace import Prune, Pruned
from reconciler.errors import Refused
from reconciler.files import read_tail, signature
from reconciler.git.spares import spares_in
from reconciler.merge.model.pull_request import PullRequest
from reconciler.people.model.input_request import OpenFailure
from reconciler.people.model.promise import Promise
from reconciler.pipelines.model.run import Gate, Run, Step
from reconciler.process import claims
from reconciler.store import checkpoints, history
from reconciler.store.entries import decode_record
from reconciler.store.gc_files import Remover, older_than, published_files
from reconciler.store.kinds import KINDS
from reconciler.store.rejected_branches import RejectedBranch, rejected_branches_of, remember, remembered
from reconciler.store.store import Store
from reconciler.store.tallies import keep_tallies, tally_in
from reconciler.store.tombstones import forget
from reconciler.tasks.controllers.dependencies import follow_reverts
from reconciler.tasks.model.effects import REVERTED
from reconciler.tasks.model.tally import Tally
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.usage import Budget, Day
from reconciler.tasks.model.view import view_of

_LOCK_PATIENCE_S = 30
_RECORDS_PER_TURN = 300
_TURN_PAUSE_S = 0.02
_DIGEST = re.compile(rb"[0-9a-f]{64}")


def prune(store: Store, job: Prune) -> Pruned:
    return prune_and_list_branches(store, job)[0]


def prune_and_list_branches(store: Store, job: Prune) -> tuple[Pruned, list[RejectedBranch]]:
    """Also gives the branches of rejected work that has been pruned, now or earlier."""
    if not store.layout.ledger.exists():
        return Pruned(), []
    pruning = _Pruning(store, job)
    return pruning.run(), list(dict.fromkeys([*remembered(store.layout), *pruning.branches]))


def _family_of(record: Record) -> str:
    """What goes together: a run with its parts, or a dispatched task with its reviews."""
    if isinstance(record, Task):
        return record.budget
    if isinstance(record, Step | Gate):
        return record.run
    return record.id if isinstance(record, Run | Budget) else f"{record.kind}/{record.id}"


def _needed_by(record: Record) -> tuple[str, ...]:
    """The ids of the tasks and gates that must stay for as long as this record does."""
    if isinstance(record, Task):
        reverts = (reversal.task for reversal in (record.reverts, record.reverted) if reversal)
        # A retry reads the reports of what it comes after, and brings back the dependants that it cut off.
        return (*reverts, *(() if record.state is TaskState.DONE else (*record.after, *record.cut_off)))
    if isinstance(record, Promise) and record.task and record.sequel:
        return (record.task, *record.sequel.assignment.depends_on)
    return (record.id,) if isinstance(record, OpenFailure | PullRequest) else ()


class _Pruning:
    def __init__(self, store: Store, job: Prune) -> None:
        self._store, self._layout = store, store.layout
        self._before, self._dry_run = job.before, job.dry_run
        self._remover = Remover(dry_run=job.dry_run)
        self._gone: set[RecordName] = set()
        self._family: dict[str, str] = {}
        """The family of each finished task and gate, by its id."""
        self._needs: dict[str, set[str]] = defaultdict(set)
        """By family, what `_needed_by` says of its members."""
        self._endings: dict[str, str] = {}
        """How each old task ended. It is worked out before any revert has gone."""
        self._tallies: dict[str, Tally] = {}
        """Their figures for `stats`, which depend on their reverts too."""
        self._young: dict[RecordName, tuple[str, str]] = {}
        """The file's signature and the family of each record that is too young to go, so that it is read only once."""
        self.branches: list[RejectedBranch] = []

    def run(self) -> Pruned:
        self._free_space()
        try:
            self._remove_records()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._remover.kept.append("the records of old work: the disk is too full to note their ids. Free some more")
        self._remove_job_files(self._gone, self._layout.exchange)
        self._remove_texts()
        for _, segment in history.segments(self._layout):
            if older_than(segment, self._before):
                self._remover.remove(segment)
        return Pruned(
            runs=sum(kind is Run for kind, _ in self._gone),
            tasks=sum(kind is Task for kind, _ in self._gone),
            files=self._remover.files,
            bytes=self._remover.bytes,
            kept=tuple(dict.fromkeys(self._remover.kept)),
        )

    def _free_space(self) -> None:
        """Remove what can go with no write. A retry at this very moment needs none of it."""
        for recipe in self._layout.setups.glob("*"):
            if older_than(recipe, self._before):
                self._remover.remove(recipe)
        for spare in spares_in(self._layout.clones):
            if older_than(spare, self._before):
                self._remover.remove(spare)
        for clone in self._layout.trash.glob("*"):
            self._remover.remove(clone)
        self._store.refresh()
        old = self._old_families()
        lately = (record for record in self._store.retired.values() if record.since >= self._before)
        in_use = self._in_use([*self._store.records, *lately], old)
        self._remove_job_files({name for family in old.keys() - in_use for name in old[family]})

    def _remove_records(self) -> None:
        self._close_old_segment()
        old = self._old_families()
        with self._turn():
            if not self._dry_run:  # Reading the whole archive has found every damaged file, and this puts them right.
                self._store.checkpoint()
        for families in self._turns(old):
            with self._turn():
                self._remove_families(families, old)
            time.sleep(0 if self._dry_run else _TURN_PAUSE_S)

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
            version = signature(checkpoints.path_of(self._layout, *name, live=False))
            if (young := self._young.get(name)) and young[0] == version:
                families[young[1]].append(name)
                staying.add(young[1])
                continue
            if (record := self._read(name)) is None:
                continue
            families[family := _family_of(record)].append(name)
            self._needs[family].update(_needed_by(record))
            if isinstance(record, Task | Gate):
                self._family[record.id] = family
            if not older_than(self._path(name), self._before):
                staying.add(family)
                self._young[name] = version, family
            elif isinstance(record, Task) and (clone := self._layout.clones / record.id).exists():
                staying.add(family)
                self._remover.kept.append(f"{record.id}: its clone {clone} may hold work that is on no branch")
            elif isinstance(record, Task):
                self._endings[record.id] = self._ending_of(record)
                self._tallies[record.id] = tally_in(self._store, record)
        staying = self._with_their_needs(staying, families)
        for failure in self._store.records.of(OpenFailure):
            if (family := self._family.get(failure.id)) and family not in staying:
                self._remover.kept.append(f"{failure.id}: it needs you, until you retry or dismiss it")
        return {family: names for family, names in families.items() if family not in staying}

    def _ending_of(self, task: Task) -> str:
        def find(task_id: str) -> Task | None:
            with suppress(Refused):
                return self._store.find(Task, task_id)

        return task.state if follow_reverts(task, find)[1] else REVERTED

    def _with_their_needs(self, families: Iterable[str], among: Container[str]) -> set[str]:
        """These families, and those `among` the others that they need, directly or not."""
        found = set(families)
        ahead = list(found)
        while ahead:
            for family in map(self._family.get, self._needs.get(ahead.pop(), ())):
                if family and family in among and family not in found:
                    found.add(family)
                    ahead.append(family)
        return found

    def _in_use(self, records: Sequence[Record], old: Container[str]) -> set[str]:
        needed = (self._family.get(name) for record in records for name in _needed_by(record))
        return self._with_their_needs([*map(_family_of, records), *filter(None, needed)], old)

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

    def _remove_families(self, families: dict[str, list[RecordName]], old: Container[str]) -> None:
        store = self._store
        lately = () if self._dry_run else store.retired.values()
        in_use = self._in_use([*store.records, *lately], old)
        names = [
            name
            for family, members in families.items()
            if family not in in_use
            if all(older_than(self._path(member), self._before) for member in members)
            for name in members
        ]
        tasks = {name: self._read(name) for name in names if name[0] is Task}
        branches = [each for task in tasks.values() if isinstance(task, Task) for each in rejected_branches_of(task)]
        self.branches += branches
        if not self._dry_run:
            for branch in branches:
                remember(self._layout, branch)
            keep_tallies(self._layout, (self._tallies[task_id] for _, task_id in tasks))  # `forget` syncs them.
            endings = {task_id: self._endings[task_id] for _, task_id in tasks}
            forget(self._layout, (name for name in names if name[0] not in (Budget, Day, Gate)), endings)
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

    def _remove_job_files(self, going: Collection[RecordName], *more_folders: Path) -> None:
        """They are named `<owner>@...`. One that a state may still owe stays, or its job would run again."""
        layout, store = self._layout, self._store
        with self._turn():
            live = list(store.records)
            tasks = {name for kind, name in (*self._archive(), *store.retired) if kind is Task}
        tasks -= {name for kind, name in going if kind is Task}
        tasks |= {record.id for record in live if isinstance(record, OpenFailure)}  # A gate's log is its evidence.
        tasks |= {record.id for record in live if isinstance(record, Task)}
        mentioned = (word for word in msgspec.json.encode(live).decode().split('"') if "@" in word)
        running = (job.name for job in self._old_in(layout.jobs) if claims.probe(job).phase == "running")
        keys: dict[str, list[str]] = defaultdict(list)
        for key in (*(record.key for record in live), *mentioned, *running):
            keys[key.partition("@")[0]].append(key)
        for folder in (layout.logs, layout.prompts, *more_folders, layout.remote, layout.jobs):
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
            # A retried task no longer names its old message, by which its closeout knows the old report for ours.
            retried = (task for task in self._store.records.of(Task) if task.closeouts)
            reports = (read_tail(self._layout.reports / f"{task.id}.md", 1 << 20).rstrip() for task in retried)
            old.difference_update(digest(report).encode() for report in reports)
            for path in (folder / name.decode() for name in old):
                if older_than(path, self._before):  # A text that is needed again is written again.
                    self._remover.remove(path)


def _names_in(folder: Path) -> Iterable[str]:
    return os.listdir(folder) if folder.is_dir() else ()
