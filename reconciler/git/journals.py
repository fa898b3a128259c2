"""The files that we keep in a git directory, which tell what is under way and let one job at a time do it."""

import contextlib
import fcntl
import os
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def open_journal(git_folder: Path, name: str) -> Generator[BinaryIO]:
    """Open and lock a journal. Whoever may write the objects of a shared repository may write it too."""
    with open(git_folder / name, "a+b", buffering=0) as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        found, wanted = os.fstat(journal.fileno()), (git_folder / "objects").stat().st_mode & 0o666
        if found.st_uid == os.getuid() and wanted & ~found.st_mode:
            os.fchmod(journal.fileno(), wanted)
        yield journal
