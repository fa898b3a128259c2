"""The names of records that were pruned, so that no id is used twice and no event fires again.

They are spread over a few hundred files, one name to a line, so a look-up reads little and a name costs its length.
A task has a second line, with how it ended, since a later ticket may depend on it.
"""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from reconciler import durable
from reconciler.core.record import Record
from reconciler.process import linux
from reconciler.store.layout import Layout


def _path(layout: Layout, record_id: str) -> str:
    return f"{layout.archive}/forgotten/{zlib.crc32(os.fsencode(record_id)) % 256:02x}"


def _read(layout: Layout, record_id: str) -> bytes:
    try:
        with open(_path(layout, record_id), "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError:
        return b""


def has_tombstone(layout: Layout, kind: type[Record], record_id: str) -> bool:
    return os.fsencode(f"\n{kind.folder}/{record_id}\n") in _read(layout, record_id)


def ending_of(layout: Layout, task_id: str) -> str | None:
    """How a pruned task ended. The last line counts, since a task may be retried after a pruning that was killed."""
    endings = re.findall(rb"(?m)^ended/%b (\w+)\n" % re.escape(os.fsencode(task_id)), _read(layout, task_id))
    return endings[-1].decode() if endings else None


def forget(layout: Layout, names: Iterable[tuple[type[Record], str]], endings: Mapping[str, str]) -> None:
    """Remember these names, and these tasks' endings. Durable when it returns. Needs the writer lock."""
    lines: dict[str, list[bytes]] = defaultdict(list)
    for task_id, ending in endings.items():
        lines[_path(layout, task_id)].append(os.fsencode(f"ended/{task_id} {ending}\n"))
    for kind, record_id in names:
        lines[_path(layout, record_id)].append(os.fsencode(f"{kind.folder}/{record_id}\n"))
    for path, added in lines.items():
        durable.make_folder(Path(path).parent)
        with open(path, "ab") as file:
            file.write(b"\n" + b"".join(added))  # The newline also ends a line that a crash has torn.
    if lines:
        linux.sync_filesystem(layout.archive)
