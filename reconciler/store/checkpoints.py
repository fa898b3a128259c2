"""Each record's own JSON file, for people and their scripts. It follows the ledger, and is never synced by itself."""

import os
from collections.abc import Iterator

from reconciler import durable
from reconciler.core.record import Record
from reconciler.files import Unreadable, read_regular
from reconciler.store.entries import encode_record
from reconciler.store.layout import Layout

_RECORD_BYTES_MAX = 64 * 1024 * 1024


def path_of(layout: Layout, kind: type[Record], record_id: str, *, live: bool) -> str:
    return f"{layout.state if live else layout.archive}/{kind.folder}/{record_id}.json"


def read(path: str) -> bytes | None:
    """None if it is missing, and empty if it cannot be read."""
    if not os.access(path, os.F_OK, follow_symlinks=False):  # Half are not there, and an exception costs more.
        return None
    try:
        return read_regular(path, _RECORD_BYTES_MAX)
    except FileNotFoundError:
        return None
    except Unreadable:
        return b""


def write(layout: Layout, record: Record, *, live: bool) -> None:
    path, data = path_of(layout, type(record), record.id, live=live), encode_record(record)
    other = path_of(layout, type(record), record.id, live=not live)
    stale = read(other)
    if stale == data and os.path.isdir(os.path.dirname(path)):
        os.replace(other, path)
        return
    if read(path) != data:
        durable.replace(path, data)
    if stale is not None:
        os.unlink(other)


def archived_ids(layout: Layout, kind: type[Record]) -> Iterator[str]:
    folder = layout.archive / str(kind.folder)
    for name in os.listdir(folder) if folder.is_dir() else ():
        if name.endswith(".json"):
            yield name.removesuffix(".json")
