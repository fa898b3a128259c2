"""Moves a local branch, and with it the checkout of a person who may be in the middle of something.

`update-ref` alone would make their next commit undo the change, and `merge --ff-only` can hit another branch or
overwrite ignored files. So the ref is locked at its old value, the files are brought in line, and then it is moved.
A journal in the git directory says what is under way, so that a landing that was killed can be taken up.
"""

import contextlib
import fcntl
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import BinaryIO

from reconciler.files import signature
from reconciler.git.command import Git, failure
from reconciler.git.repository import ABSENT, Difference, Repository
from reconciler.guards.text import one_line, printable
from reconciler.records.patch import Obstacle
from reconciler.store import durable

_WATCHED_MAX = 50


def advance(repository: Repository, branch: str, old: str, new: str) -> Obstacle | None:
    """Move the branch from `old` to `new`. Unless something is in the way, its tip tells whether that was done."""
    ref = f"refs/heads/{branch}"
    with open(repository.git_folder / "reconcile-landing", "a+b", buffering=0) as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        checkouts = repository.checkouts_of(branch)
        git = Git.configured(checkouts[0]) if checkouts else repository.git
        _take_up(repository, git, ref, journal)
        if repository.resolve(ref) != old:
            return None
        if obstacle := _busy(repository, branch, checkouts):
            return obstacle
        _note(journal, f"{old} {new}")
        durable.sync_folder(repository.git_folder)
        try:
            with _transaction(git, ref, old, new) as commit:
                if repository.checkouts_of(branch) != checkouts:
                    return None
                if checkouts:
                    if obstacle := _in_the_way(git, branch, old, new, repository.differences(old, new)):
                        return obstacle
                    _note(journal, " writing")
                    git.run("read-tree", "--no-recurse-submodules", "-m", "-u", old, new)
                    durable.sync_filesystem(git.folder)  # Once the ref has moved, nothing would write them again.
                commit()
        finally:
            journal.truncate(0)
            os.fsync(journal.fileno())
    return None


def _note(journal: BinaryIO, text: str) -> None:
    journal.write(text.encode())
    os.fsync(journal.fileno())


@contextlib.contextmanager
def _transaction(git: Git, ref: str, old: str, new: str) -> Generator[Callable[[], None]]:
    """Holds the ref's lock. Git drops the update unless the function that this gives is called."""
    with git.start("update-ref", "-m", "reconcile: land", "--stdin") as process:
        assert process.stdin
        assert process.stdout
        process.stdin.write(os.fsencode(f"start\nupdate {ref} {new} {old}\nprepare\n"))
        process.stdin.flush()
        if [process.stdout.readline(), process.stdout.readline()][1] != b"prepare: ok\n":
            raise failure("update-ref", process.communicate()[1])

        def commit() -> None:
            errors = process.communicate(b"commit\n")[1]
            if process.returncode:
                raise failure("update-ref", errors)

        yield commit


def _busy(repository: Repository, branch: str, checkouts: list[Path]) -> Obstacle | None:
    if len(checkouts) > 1:
        return Obstacle(text=f"{branch} is checked out in {len(checkouts)} worktrees; leave it in one")
    for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
        for file in repository.git_folder.glob(pattern):
            if os.fsdecode(file.read_bytes()).strip() == f"refs/heads/{branch}":
                return Obstacle(text=f"{branch} is being rebased; finish or abort that", files=_watching([file]))
    return None


def _watching(paths: list[Path]) -> dict[str, str]:
    return {printable(str(path)): signature(printable(str(path))) for path in paths}


def _own_folder(git: Git) -> Path:
    return Path(git.text("rev-parse", "--absolute-git-dir"))


def _in_the_way(git: Git, branch: str, old: str, new: str, changes: list[Difference]) -> Obstacle | None:
    git.run("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh", ok=(0, 1))

    def differing(commit: str) -> set[str]:
        return set(git.fields("diff-index", "-z", "--name-only", "--no-renames", "--ignore-submodules", commit))

    edited = differing(old) & {change.path for change in changes}
    settled = edited - differing(new) if edited else edited  # These are as the change would make them.
    deleted = {change.path for change in changes if change.new_mode == ABSENT}
    blocking = edited - settled
    for change in changes:
        if change.old_mode == ABSENT and change.path not in settled:
            blocking |= _occupants(git.folder, change.path) - deleted
    if not blocking:
        return None
    paths, own = sorted(blocking), _own_folder(git)
    names = ", ".join(one_line(path) for path in paths[:5]) + (" and more" if len(paths) > 5 else "")
    return Obstacle(
        text=f"uncommitted files in {printable(str(git.folder))} are in the way of landing on {branch}: {names}. "
        "Commit, stash or move them",
        files=_watching([own / "index", own / "HEAD", *(git.folder / path for path in paths[:_WATCHED_MAX])]),
    )


def _occupants(top: Path, path: str) -> set[str]:
    """The files that would have to go for a new file to take this path. Git would overwrite ignored ones."""
    for name in (*reversed(Path(path).parents[:-1]), Path(path)):
        if (top / name).is_symlink() or (os.path.lexists(top / name) and not (top / name).is_dir()):
            return {str(name)}
    inside = (found for found in (top / path).rglob("*") if found.is_symlink() or not found.is_dir())
    return {str(found.relative_to(top)) for found in inside}


def _take_up(repository: Repository, git: Git, ref: str, journal: BinaryIO) -> None:
    """Clear away the locks and half-written files of a landing that was killed."""
    journal.seek(0)
    words = journal.read().decode().split()
    if len(words) < 2:
        return
    old, new, own = words[0], words[1], _own_folder(git)
    ref_lock = repository.git_folder / f"{ref}.lock"
    held = ref_lock.exists() and ref_lock.read_text().strip() in ("", new)
    for lock in (own / "index.lock", own / "HEAD.lock", ref_lock):
        if lock.exists() and (held or lock.stat().st_size == 0):
            lock.unlink()
    if "writing" in words and repository.resolve(ref) == old and git is not repository.git:
        unstaged = set(git.fields("diff-index", "--cached", "-z", "--name-only", "--no-renames", new))
        for change in repository.differences(old, new):
            if change.path in unstaged:
                _unwrite(git, change)
    journal.truncate(0)


def _unwrite(git: Git, change: Difference) -> None:
    """Put a file back as the index has it, unless it holds something that we did not write."""
    file = git.folder / change.path
    if change.new_mode != ABSENT and (file.is_symlink() or file.is_file()):
        found = os.readlink(bytes(file)) if file.is_symlink() else file.read_bytes()
        if git.run("cat-file", "--filters", f"--path={change.path}", change.new_blob).stdout.startswith(found):
            file.unlink()
    if change.old_mode != ABSENT and not os.path.lexists(file):
        git.run("checkout-index", "--index", "--", change.path, ok=(0, 1, 128))
