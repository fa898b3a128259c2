"""Says which attempts are at work in a workspace, whatever has become of their files.

A claim is a file in `state/`, so it is lost when that is deleted or replaced by a backup. Each attempt's supervisor
therefore also locks one byte of the workspace's folder, chosen by its task's id. The kernel keeps that lock exactly as
long as the supervisor lives. It follows a folder that is moved, no copy has it, and it needs no space on the disk.

The supervisor imports this, so it uses the standard library alone.
"""

import fcntl
import os
import struct
import zlib

_FLOCK = struct.Struct("hhqqi4x")
_ANY = 0, 0


def _byte_of(task: str) -> tuple[int, int]:
    name = task.encode()
    return (zlib.crc32(name) << 30) ^ zlib.adler32(name), 1


def _holder(descriptor: int, start: int, length: int) -> int | None:
    asked = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
    kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    return None if kind == fcntl.F_UNLCK else pid


def announce(root: str, task: str) -> int | None:
    """Returns the descriptor to close when the attempt is over, or None if another attempt of the task is at work."""
    descriptor, (start, length) = os.open(root, os.O_RDONLY | os.O_DIRECTORY), _byte_of(task)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_SH, length, start)  # A folder cannot be opened for an exclusive lock.
        if _holder(descriptor, start, length) is None:
            return descriptor
    except OSError:
        return descriptor  # This file system has no such locks, so the claim alone must do.
    os.close(descriptor)
    return None


def supervisor_at_work(root: "str | os.PathLike[str]", task: str | None = None) -> int | None:
    """The pid of the supervisor of an attempt at that task, or at any. It is zero for one in another container."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return _holder(descriptor, *(_byte_of(task) if task else _ANY))
    except OSError:
        return None
    finally:
        os.close(descriptor)
