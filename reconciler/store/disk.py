"""Whether there is room on the disks that work writes to."""

import errno
import os
import re
from pathlib import Path

from reconciler.core.workspace import LowDisk
from reconciler.store.context import Context

_MB = 1024 * 1024
_RESERVE_MB, _RESERVE_FILES = 500, 1000
_RESERVE_SHARE = 0.1
"""A small disk keeps this share, or it would never have room."""
_TO_GO_ON = 1.2
"""Work goes on only with this much more, so that a disk near the line does not raise a notice with every file."""
_TIGHT = 10
"""A program may clean up as it fails. Its complaint of a full disk is believed within this multiple of the limit."""
_GIT_CANNOT_WRITE = r"(?i)git \S+ failed: .*(unable to write|could not write|couldn't write|out of diskspace)"
"""Git often leaves out why."""


def low_disk(context: Context, query: LowDisk) -> str | None:
    return _shortage_anywhere(context, _TO_GO_ON if query.was_low else 1)


def ran_out_of_room(context: Context, said: str) -> bool:
    """Whether a program that has just failed, and has printed this, did so because the disk is full."""
    complains = os.strerror(errno.ENOSPC).casefold() in said.casefold() or re.match(_GIT_CANNOT_WRITE, said)
    return _shortage_anywhere(context, _TIGHT if complains else 1) is not None


def _shortage_anywhere(context: Context, factor: float) -> str | None:
    layout, wanted_mb = context.layout, context.settings.limits.min_free_disk_mb
    if wanted_mb == 0:
        return None
    found = (
        _shortage(folder, wanted_mb, factor)
        for folder in (
            layout.state if os.path.isdir(layout.state) else layout.root,
            layout.clones,
            *layout.repositories,
        )
    )
    return next(filter(None, found), None)


def _shortage(folder: Path, wanted_mb: int | None, factor: float) -> str | None:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return None  # It is made when it is first needed.
    # Root may use the blocks that are kept from other users. A file system with no limit reports a size of zero.
    free_mb = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize / _MB
    needed_mb = factor * (wanted_mb or min(_RESERVE_MB, _RESERVE_SHARE * disk.f_blocks * disk.f_frsize / _MB))
    if disk.f_blocks and free_mb < needed_mb:
        left = f"{free_mb:,.1f} MB of free space, and work needs {needed_mb:,.1f} MB (limits.min_free_disk_mb)"
    elif disk.f_favail < factor * min(_RESERVE_FILES, _RESERVE_SHARE * disk.f_files):
        left = f"space for only {disk.f_favail:,} more files"
    else:
        return None
    return f"the disk of {os.path.realpath(folder)} is nearly full: it has {left}"
