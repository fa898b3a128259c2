"""The names of records that were pruned, so that no id is used twice and no event fires again.

They are spread over a few hundred files, one name to a line, so a look-up reads little and a name costs its length.
"""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from reconciler import durable
from reconciler.model.base import Record
from reconciler.process import linux
from reconciler.store.layout import Layout


def _place(layout: Layout, kind: type[Record], record_id: str) -> tuple[str, bytes]:
    name = os.fsencode(record_id)
    return f"{layout.archive}/forgotten/{zlib.crc32(name) % 256:02x}", b"%b/%b\n" % (str(kind.folder).encode(), name)


def has_tombstone(layout: Layout, kind: type[Record], record_id: str) -> bool:
    path, line = _place(layout, kind, record_id)
    try:
        with open(path, "rb", buffering=0) as file:
            return b"\n" + line in file.readall()
    except FileNotFoundError:
        return False


def forget(layout: Layout, names: Iterable[tuple[type[Record], str]]) -> None:
    """Durable when it returns. Needs the writer lock."""
    lines: dict[str, list[bytes]] = defaultdict(list)
    for kind, record_id in names:
        path, line = _place(layout, kind, record_id)
        lines[path].append(line)
    for path, added in lines.items():
        durable.make_folder(Path(path).parent)
        with open(path, "ab") as file:
            file.write(b"\n" + b"".join(added))  # The newline also ends a line that a crash has torn.
    if lines:
        linux.sync_filesystem(layout.archive)
