"""Reads the past from all segments of the ledger."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import cast

from reconciler.core.mutation import Move
from reconciler.core.notices import Notice
from reconciler.core.record import Record, RecordName
from reconciler.errors import Refused
from reconciler.store.entries import Entry, decode_entry, is_whole
from reconciler.store.layout import Layout


def segments(layout: Layout) -> list[tuple[int, Path]]:
    """Each closed segment with the number of its first commit, oldest first."""
    names = os.listdir(layout.segments) if layout.segments.is_dir() else []
    return [(int(name[:-6]), layout.segments / name) for name in sorted(names) if name[:-6].isdecimal()]


def newest_segment_began(layout: Layout) -> float | None:
    """When the first commit in ledger.jsonl was made, if it holds more than one line."""
    with open(layout.ledger, "rb") as file:
        lines = [line.rstrip(b"\n") for line in (file.readline(), file.readline())]
    if not all(map(is_whole, lines)):
        return None
    return next(entry.at for line in lines if not (entry := decode_entry(line, layout.settings)).opening)


def entries(
    layout: Layout, *, holding: bytes = b"", first: int = 0, last: int | None = None, newest_first: bool = False
) -> Iterator[Entry]:
    """The commits from `first` to `last` whose line holds some bytes. Only their segments are read."""
    closed = segments(layout)
    start = max((index for index, (number, _) in enumerate(closed) if number < first), default=0)
    paths = [path for number, path in closed[start:] if last is None or number <= last] + [layout.ledger]
    seen: set[int] = set()  # A crash while closing a segment leaves it under both names.
    for path in reversed(paths) if newest_first else paths:
        data = path.read_bytes() if path.exists() else b""
        lines = list(enumerate(data.split(b"\n")[:-1], 1)) if holding in data else []
        for number, line in reversed(lines) if newest_first else lines:
            if holding not in line:
                continue
            if not is_whole(line):
                if path == layout.ledger and number == len(lines):
                    continue
                raise Refused(f"{path}:{number}: the ledger is damaged here. Restore the file from a backup")
            entry = decode_entry(line, layout.settings)
            if not entry.opening and entry.commit not in seen and first <= entry.commit <= (last or entry.commit):
                seen.add(entry.commit)
                yield entry


def timeline(layout: Layout, record: Record) -> list[tuple[float, Move]]:
    found = entries(layout, holding=b'"%b"' % record.id.encode(), first=record.created_seq, last=record.entered_seq)
    wanted = record.kind, record.id
    return [
        (entry.at, action) for entry in found for action in entry.actions if (action.kind, action.subject) == wanted
    ]


def last_versions(layout: Layout, names: Collection[RecordName]) -> dict[RecordName, Record]:
    """Each of these records as it was last archived, if the ledger still holds that."""
    found: dict[RecordName, Record] = {}
    holding = b'"%b"' % next(iter(names))[1].encode() if len(names) == 1 else b'"retired"'
    for entry in entries(layout, holding=holding, newest_first=True):
        archived = set(entry.retired)
        for record in cast("tuple[Record, ...]", entry.records):
            if (name := (type(record), record.id)) in names and (record.kind, record.id) in archived:
                found.setdefault(name, record)
        if len(found) == len(names):
            break
    return found


def notices(layout: Layout) -> Iterator[Notice]:
    """Newest first, each as it was raised."""
    for entry in entries(layout, holding=b'"kind":"notice"', newest_first=True):
        yield from (r for r in reversed(entry.records) if isinstance(r, Notice) and r.created_seq == entry.commit)
