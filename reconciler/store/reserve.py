"""A little disk space that is kept back for the ledger.

On a full disk nothing could be committed, so nobody could pause or cancel the very work that fills it. The reserve is a
file that holds some blocks. A write that finds no room takes what it needs from that file, and tries again. Only a
small part is given up each time, since an agent that is still writing would take the rest.
"""

import contextlib
import errno
import os
from collections.abc import Callable
from pathlib import Path

_RESERVE_BYTES = 2 * 1024 * 1024
_STEP_BYTES = 64 * 1024
_REFILLED_WITH_BYTES = 8 * _RESERVE_BYTES
"""The reserve is filled only while this much is free, so that it never takes back what was just given up."""


def refill(reserve: Path) -> None:
    """Needs the writer lock. A disk that will not take the reserve is no reason to stop work."""
    with contextlib.suppress(OSError):
        if _size_of(reserve) >= _RESERVE_BYTES:
            return
        disk = os.statvfs(reserve.parent)
        if disk.f_bavail * disk.f_frsize >= _REFILLED_WITH_BYTES:
            with open(reserve, "ab") as file:
                os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)


def write_with_reserve(reserve: Path, write: Callable[[], object]) -> None:
    """Call `write`, which must be safe to repeat, until it finds room or the reserve is used up."""
    while True:
        try:
            write()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not (size := _size_of(reserve)):
                raise
            os.truncate(reserve, max(0, size - _STEP_BYTES))
        else:
            return


def _size_of(reserve: Path) -> int:
    return reserve.stat().st_size if reserve.exists() else 0
