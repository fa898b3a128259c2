"""Finished records, by name.

The ledger is the truth, but finding one record in it means reading history. So each finished record has its own file,
and an index holds the digest that the file must have. A file that is missing or differs is not believed: the record is
read from the ledger, and the next writer puts the file right. A file that the index does not list is nobody's record.

The index is spread over a few hundred files, so a look-up reads little. It is added to when a segment is closed, since
the store remembers the records of the newest one by itself. Where it is missing, as in format 1, it is worked out from
the closed segments. The line of a run or task also holds its summary, which is how they are listed and searched.
"""

import contextlib
import hashlib
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import msgspec

from reconciler import durable
from reconciler.core.record import Record, RecordName
from reconciler.errors import Refused
from reconciler.files import signature
from reconciler.pipelines.model.run import Run
from reconciler.process import linux
from reconciler.store import checkpoints, history
from reconciler.store.entries import decode_entry, decode_record, is_whole
from reconciler.store.kinds import KINDS
from reconciler.store.layout import Layout
from reconciler.store.summaries import Summary, decode_summaries, summary_of_finished
from reconciler.store.tombstones import has_tombstone
from reconciler.tasks.model.task import Task

_BUCKETS = 256
_SUMMARY_LINE = re.compile(rb"\n((?:tasks|runs)/\S+) \w* ?([^\n]*)")
_HEADING = re.compile(rb'\{"format":\d+,(?:"reason":"(?:[^"\\]|\\.)*",)?')


class _Heading(msgspec.Struct):
    kind: str
    id: str


class _RawEntry(msgspec.Struct):
    records: list[msgspec.Raw] = []
    retired: list[tuple[str, str]] = []


def _digest(stored: bytes) -> bytes:
    """The same for a record in a line of the ledger and in its own file, whose layout is not part of it."""
    compact = msgspec.json.format(stored, indent=-1)
    return hashlib.sha256(_HEADING.sub(b"{", compact, count=1)).hexdigest()[:16].encode()


def _with_summary(digest: bytes, record: Record | None) -> bytes:
    summary = summary_of_finished(record)
    return b"%b %b" % (digest, msgspec.json.encode(summary)) if summary else digest


def _bucket(record_id: str) -> str:
    return f"{zlib.crc32(os.fsencode(record_id)) % _BUCKETS:02x}"


def _label(kind: type[Record], record_id: str) -> bytes:
    """Each line begins with a newline, which also ends one that a crash has torn."""
    return os.fsencode(f"\n{kind.folder}/{record_id} ")


def _lines_by_bucket(digests: Iterable[tuple[RecordName, bytes]]) -> dict[str, bytes]:
    lines: dict[str, list[bytes]] = defaultdict(list)
    for name, digest in digests:
        lines[_bucket(name[1])].append(_label(*name) + digest)
    return {bucket: b"".join(added) for bucket, added in lines.items()}


class Archive:
    """Only the holder of the writer lock may call what writes."""

    def __init__(self, layout: Layout, *, exists: bool = False, indexed: bool = True) -> None:
        """The archive `exists` once a segment has been closed."""
        self._layout, self._exists = layout, exists
        self.index_missing = exists and not (indexed and os.path.isdir(layout.archive_index))
        self._damaged: dict[RecordName, Record] = {}
        self._summaries: tuple[str, list[Summary]] | None = None

    def _index(self, bucket: str) -> bytes:
        if not self._exists:
            return b""
        if self.index_missing:
            return self._rebuilt_index.get(bucket, b"")
        try:
            with open(f"{self._layout.archive_index}/{bucket}", "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return b""

    def _listed_digest(self, kind: type[Record], record_id: str) -> bytes | None:
        index, label = self._index(_bucket(record_id)), _label(kind, record_id)
        at = index.rfind(label)  # A record that was retried has a later line too.
        return None if at < 0 else index[at + len(label) :][:16]

    def lists(self, kind: type[Record], record_id: str) -> bool:
        return self._listed_digest(kind, record_id) is not None

    def ids(self, kind: type[Record]) -> set[str]:
        lines = re.compile(rb"\n%b/(\S+) " % str(kind.folder).encode())
        return {os.fsdecode(name) for number in range(_BUCKETS) for name in lines.findall(self._index(f"{number:02x}"))}

    def summaries(self) -> list[Summary]:
        """The summary of every run and task, newest first. A server keeps them while the index stays as it is."""
        buckets = [f"{number:02x}" for number in range(_BUCKETS)]
        version = " ".join(signature(f"{self._layout.archive_index}/{bucket}") for bucket in buckets)
        if self._summaries is None or self._summaries[0] != version:
            stored: dict[bytes, bytes] = {}
            for bucket in buckets:
                stored.update(_SUMMARY_LINE.findall(self._index(bucket)))  # A later line takes an earlier one's place.
            found = decode_summaries(stored, self._summary_from_record)
            self._summaries = version, sorted(found, key=attrgetter("since"), reverse=True)
        return self._summaries[1]

    def _summary_from_record(self, label: bytes) -> Summary | None:
        folder, _, record_id = os.fsdecode(label).partition("/")
        with contextlib.suppress(Refused):
            return summary_of_finished(self.read(Run if folder == Run.folder else Task, record_id))

    def read(self, kind: type[Record], record_id: str) -> Record | None:
        """Raises Refused if the record was archived, and neither its file nor the ledger can say what it was."""
        name, listed = (kind, record_id), self._listed_digest(kind, record_id)
        if listed is None:
            return None
        path = checkpoints.path_of(self._layout, *name, live=False)
        with contextlib.suppress(msgspec.DecodeError):
            if (data := checkpoints.read(path)) and _digest(data) == listed:
                return decode_record(data, kind, self._layout.settings)
        if name not in self._damaged:
            self._damaged |= history.last_versions(self._layout, [name])
        if name not in self._damaged:
            raise Refused(f"{path} is damaged or missing, and the ledger no longer holds it. Restore it from a backup")
        return self._damaged[name]

    def add(self, records: Iterable[Record]) -> None:
        """The caller syncs."""
        durable.make_folder(self._layout.archive_index)
        digests = (((type(r), r.id), _with_summary(_digest(msgspec.json.encode(r)), r)) for r in records)
        for bucket, lines in _lines_by_bucket(digests).items():
            with open(f"{self._layout.archive_index}/{bucket}", "ab") as file:
                file.write(lines)

    def remove(self, names: Iterable[RecordName]) -> None:
        """From the index, so that the files are not rebuilt once they are pruned."""
        labels: dict[str, list[bytes]] = defaultdict(list)
        for name in names:
            labels[_bucket(name[1])].append(_label(*name)[1:])
        for bucket, gone in labels.items():
            lines = self._index(bucket).split(b"\n")
            if (kept := [line for line in lines if not line.startswith(tuple(gone))]) != lines:
                durable.replace(self._layout.archive_index / bucket, b"\n".join(kept), sync=True)

    def repair(self, is_newer: Callable[[RecordName], bool]) -> None:
        """Write again the files that were found damaged, and those that somebody has deleted."""
        if self._exists and self._stamp() != checkpoints.read(str(self._stamp_file)):
            kinds = (kind for kind in KINDS.values() if kind.folder)
            missing = {(k, n) for k in kinds for n in self.ids(k) - set(checkpoints.archived_ids(self._layout, k))}
            if missing := {name for name in missing if not is_newer(name)}:
                self._damaged |= history.last_versions(self._layout, missing)
        repaired = [record for name, record in self._damaged.items() if self.lists(*name) and not is_newer(name)]
        for record in repaired:
            checkpoints.write(self._layout, record, live=False)
        if repaired:
            self.add(repaired)  # One from an earlier format has another digest now.
        self._damaged.clear()

    def note_own_changes(self) -> None:
        """Looking for deleted files lists the whole archive, so it is done only when somebody else has touched that."""
        if self._exists and (stamp := self._stamp()) != checkpoints.read(str(self._stamp_file)):
            durable.replace(self._stamp_file, stamp)

    @property
    def _stamp_file(self) -> Path:
        return self._layout.cache / "archive.stamp"

    def _stamp(self) -> bytes:
        folders = (f"{self._layout.archive}/{kind.folder}" for kind in KINDS.values() if kind.folder)
        return " ".join(map(signature, folders)).encode()

    def save_index(self) -> None:
        """The index appears whole, or not at all."""
        import shutil

        folder = self._layout.archive_index
        draft = folder.with_name(f"{folder.name}.draft")
        for old in (draft, folder):
            shutil.rmtree(old, ignore_errors=True)
        draft.mkdir()
        for bucket, lines in self._rebuilt_index.items():
            (draft / bucket).write_bytes(lines)
        linux.sync_filesystem(draft)
        draft.rename(folder)
        durable.sync_folder(folder.parent)
        self.index_missing = False

    @cached_property
    def _rebuilt_index(self) -> dict[str, bytes]:
        digests = dict(self._archived_in_closed_segments())
        # Pruning can take a record's segment before the record. Its file is then all that is known of it.
        for kind in (kind for kind in KINDS.values() if kind.folder):
            for name in ((kind, record_id) for record_id in checkpoints.archived_ids(self._layout, kind)):
                if name not in digests:
                    data, digests[name] = checkpoints.read(checkpoints.path_of(self._layout, *name, live=False)), b""
                    with contextlib.suppress(msgspec.DecodeError):
                        digests[name] = _digest(data or b"")  # With no summary, the file is asked for that.
        return _lines_by_bucket(item for item in digests.items() if not has_tombstone(self._layout, *item[0]))

    def _archived_in_closed_segments(self) -> Iterator[tuple[RecordName, bytes]]:
        for _, path in history.segments(self._layout):
            for line in path.read_bytes().split(b"\n"):
                if b'"retired"' in line and is_whole(line):
                    entry = msgspec.json.decode(line, type=_RawEntry)
                    archived = set(entry.retired)
                    listed = any(kind in (Run.kind, Task.kind) for kind, _ in archived)
                    decoded = decode_entry(line, self._layout.settings).records if listed else ()
                    records = {(record.kind, record.id): record for record in decoded}
                    for stored in entry.records:
                        heading = msgspec.json.decode(stored, type=_Heading)
                        kind = KINDS.get(heading.kind)
                        if kind and kind.folder and (heading.kind, heading.id) in archived:
                            record = records.get((heading.kind, heading.id))
                            yield (kind, heading.id), _with_summary(_digest(bytes(stored)), record)
