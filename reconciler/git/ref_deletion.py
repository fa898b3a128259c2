"""Clears away the locks that a git of ours leaves when it is killed while deleting refs.

To delete any ref, git takes `packed-refs.lock`. One that is left stops the operator's `git gc` and `git branch -d`, and
nothing in it says whose it is. So each deletion is first noted in a journal. A lock is taken for ours only if a
deletion broke off, the lock was made just after that deletion began, and nobody comes to release it.
"""

import contextlib
import os
import time
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import BinaryIO

from reconciler.files import signature
from reconciler.git.command import GitFailed, GitKilled
from reconciler.git.journals import open_journal

_TAKEN_WITHIN_S = 10  # Git tries for one second, and a loaded machine may be slow to start it.
_RELEASED_WITHIN_S = 2


@contextlib.contextmanager
def deleting(git_folder: Path, refs: Iterable[str]) -> Generator[None]:
    """Keep a journal for the length of a git command that deletes refs.

    With no refs, only clear up after an earlier one.
    """
    with open_journal(git_folder, "reconcile-deleting") as journal:
        _clear_up(git_folder, journal)
        journal.write(os.fsencode("\n".join(refs)))
        try:
            yield
        except GitKilled:
            _clear_up(git_folder, journal)
            raise
        except GitFailed:
            journal.truncate(0)
            raise
        journal.truncate(0)


def _clear_up(git_folder: Path, journal: BinaryIO) -> None:
    journal.seek(0)
    if not (refs := os.fsdecode(journal.read()).split()):
        return
    began = os.fstat(journal.fileno()).st_mtime
    locks = [git_folder / "packed-refs.lock", *(git_folder / f"{ref}.lock" for ref in refs)]
    locks.append(git_folder / "reftable/tables.list.lock")
    suspects = {lock: signature(lock) for lock in locks if _was_made_soon_after(lock, began)}
    time.sleep(_RELEASED_WITHIN_S if suspects else 0)
    for lock, seen in suspects.items():
        if signature(lock) == seen:
            if lock.name == "packed-refs.lock":  # Git refuses to rewrite the file while its draft is there.
                (git_folder / "packed-refs.new").unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
    journal.truncate(0)


def _was_made_soon_after(lock: Path, began: float) -> bool:
    try:
        return began <= lock.lstat().st_mtime <= began + _TAKEN_WITHIN_S
    except OSError:
        return False
