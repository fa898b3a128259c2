"""Moves a local branch, and with it the checkout of a person who may be in the middle of something.

`update-ref` alone would make their next commit undo the change, and `merge --ff-only` can hit another branch or
overwrite ignored files. So the ref is locked at its old value, the files are brought in line, and then it is moved.
A journal in the git directory says what is under way, so that a landing that broke off can be taken up.
"""

import contextlib
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import BinaryIO

from reconciler import durable
from reconciler.git import checkout
from reconciler.git.command import Git, GitFailed, GitKilled, failure
from reconciler.git.journals import open_journal
from reconciler.git.repository import Repository
from reconciler.merge.model.change import Blocker
from reconciler.process import linux


def advance(repository: Repository, branch: str, old: str, new: str) -> Blocker | None:
    """Move the branch from `old` to `new`. Unless something is in the way, its tip tells whether that was done."""
    ref = f"refs/heads/{branch}"
    with open_journal(repository.git_folder, "reconcile-landing") as journal:
        checkouts = repository.checkouts_of(branch)
        git = Git.configured(checkouts[0]) if checkouts else repository.git
        _take_up(repository, git, ref, journal, killed=True)
        if repository.resolve(ref) != old:
            return None
        if blocker := _busy(repository, branch, checkouts):
            return blocker
        _note(journal, f"{old} {new}")
        durable.sync_folder(repository.git_folder)
        try:
            with _transaction(git, ref, old, new) as commit:
                if repository.checkouts_of(branch) == checkouts:
                    blocker = _bring_along(repository, git, branch, old, new, journal) if checkouts else None
                    if not blocker:
                        commit()
        except (GitFailed, GitKilled, OSError) as error:
            _take_up(repository, git, ref, journal, killed=isinstance(error, GitKilled))
            raise
        _close(repository, journal)
    return blocker


def _bring_along(
    repository: Repository, git: Git, branch: str, old: str, new: str, journal: BinaryIO
) -> Blocker | None:
    with checkout.locked(git) as git:
        if blocker := checkout.in_the_way(git, branch, old, new, repository.differences(old, new)):
            return blocker
        _note(journal, " writing")
        checkout.write(git, old, new)
    return None


def _note(journal: BinaryIO, text: str) -> None:
    journal.write(text.encode())
    os.fsync(journal.fileno())


def _close(repository: Repository, journal: BinaryIO) -> None:
    linux.sync_filesystem(repository.git_folder)  # Git syncs no names, so a power cut could bring its locks back.
    journal.truncate(0)
    os.fsync(journal.fileno())


@contextlib.contextmanager
def _transaction(git: Git, ref: str, old: str, new: str) -> Generator[Callable[[], None]]:
    """Holds the ref's lock. Git drops the update unless the function that this gives is called."""
    with git.talking("update-ref", "-m", "reconcile: land", "--stdin") as process:
        assert process.stdin
        assert process.stdout

        def end(order: bytes) -> None:
            errors = process.communicate(order)[1]
            if process.returncode:
                raise failure("update-ref", process.returncode, errors)

        process.stdin.write(os.fsencode(f"start\nupdate {ref} {new} {old}\nprepare\n"))
        process.stdin.flush()
        if [process.stdout.readline(), process.stdout.readline()][1] != b"prepare: ok\n":
            errors = process.communicate()[1]
            raise failure("update-ref", process.returncode, errors)
        yield lambda: end(b"commit\n")
        if process.returncode is None:
            end(b"abort\n")


def _busy(repository: Repository, branch: str, checkouts: list[Path]) -> Blocker | None:
    if len(checkouts) > 1:
        return Blocker(text=f"{branch} is checked out in {len(checkouts)} worktrees; leave it in one")
    for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
        for file in repository.git_folder.glob(pattern):
            if os.fsdecode(file.read_bytes()).strip() == f"refs/heads/{branch}":
                return Blocker(text=f"{branch} is being rebased; finish or abort that", files=checkout.watching([file]))
    return None


def _take_up(repository: Repository, git: Git, ref: str, journal: BinaryIO, *, killed: bool) -> None:
    """Clear away what a landing left when it broke off. A git that was not `killed` has removed its own locks."""
    journal.seek(0)
    words = journal.read().decode().split()
    if len(words) >= 2:
        old, new, own = words[0], words[1], checkout.own_folder(git)
        checkout.unlock(own)
        for lock in (own / "HEAD.lock", repository.git_folder / f"{ref}.lock") if killed else ():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # A reftable has no such locks.
                if new.startswith(lock.read_text().strip()):
                    lock.unlink()
        if "writing" in words and repository.resolve(ref) == old and git is not repository.git:
            with checkout.locked(git) as git:
                checkout.unwrite(git, new, repository.differences(old, new))
    if words:
        _close(repository, journal)
