"""Pieces a worker's log together from the overlapping tails that its heartbeats carry."""

import os
from pathlib import Path

from reconciler.executors.temporal.mailbox import Copied
from reconciler.executors.temporal.messages import Tail
from reconciler.store import durable

_GAPS_KEPT = 20


def copy_tail(path: Path, copied: Copied, tail: Tail, worker: str) -> Copied:
    """Safe to repeat with the same `copied`. A tail that reaches back over a gap fills it."""
    data, (offset, size), gaps = tail.text.encode(), (copied.offset, copied.size), copied.gaps
    if tail.start + len(data) < offset:
        return copied
    if fillable := [gap for gap in gaps if gap[0] >= tail.start]:
        (offset, size), gaps = fillable[0], gaps[: -len(fillable)]
    new = data[max(0, offset - tail.start) :]
    if not new:
        return copied
    if tail.start > offset:
        gaps = (*gaps, (offset, size))[-_GAPS_KEPT:]
        new = f"[{tail.start - offset:,} bytes are only in the log on worker {worker}]\n".encode() + new
    durable.make_folder(path.parent)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.seek(size)
        file.write(new)
        file.truncate()
    return Copied(offset=tail.start + len(data), size=size + len(new), gaps=gaps)
