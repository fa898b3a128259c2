"""The index and files of a person's checkout: what of theirs is in the way, and writing or unwriting a change.

Nothing tells one git's `index.lock` from another's. So we take that lock ourselves, as a symlink that says whose it
is, and git works on a copy of the index. A lock that a killed landing left is then safe to remove, and no other is.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Generator
from pathlib import Path

from reconciler import durable
from reconciler.config.guards.text import one_line, printable
from reconciler.files import signature
from reconciler.git.command import Git, GitFailed, nul_separated
from reconciler.git.repository import ABSENT, Difference
from reconciler.merge.model.change import Blocker
from reconciler.process import linux

_WATCHED_MAX = 50
_DRAFT = "reconcile-index"
_LOCK_WAIT_S = 1  # An editor runs `git status` all the time, and that holds the lock for a moment.


def watching(paths: list[Path]) -> dict[str, str]:
    return {printable(str(path)): signature(printable(str(path))) for path in paths}


def own_folder(git: Git) -> Path:
    return Path(git.text("rev-parse", "--absolute-git-dir"))


@contextlib.contextmanager
def locked(git: Git) -> Generator[Git]:
    """Keeps other gits off the index, and gives one that works on a copy of it."""
    own, deadline = own_folder(git), time.monotonic() + _LOCK_WAIT_S
    unlock(own)
    while True:
        with contextlib.suppress(FileExistsError):
            (own / "index.lock").symlink_to(_DRAFT)
            break
        if time.monotonic() > deadline:
            raise GitFailed(f"another git holds {printable(str(own))}/index.lock; if none is running, remove that file")
        time.sleep(0.02)
    try:
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(own / "index", own / _DRAFT)  # Git needs the time, to know which entries it can trust.
        yield git.using(GIT_INDEX_FILE=own / _DRAFT)
    finally:
        unlock(own)
        durable.sync_folder(own)


def unlock(own: Path) -> None:
    """Only for whoever holds the landing's journal, so that no other landing is alive."""
    for name in (_DRAFT, f"{_DRAFT}.lock"):
        (own / name).unlink(missing_ok=True)
    if (lock := own / "index.lock").is_symlink() and os.readlink(lock) == _DRAFT:
        lock.unlink()


def in_the_way(git: Git, branch: str, old: str, new: str, changes: list[Difference]) -> Blocker | None:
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
    paths, own = sorted(blocking), own_folder(git)
    names = ", ".join(one_line(path) for path in paths[:5]) + (" and more" if len(paths) > 5 else "")
    return Blocker(
        text=f"uncommitted files in {printable(str(git.folder))} are in the way of landing on {branch}: {names}. "
        "Commit, stash or move them",
        files=watching([own / "index", own / "HEAD", *(git.folder / path for path in paths[:_WATCHED_MAX])]),
    )


def _occupants(top: Path, path: str) -> set[str]:
    """The files that would have to go for a new file to take this path. Git would overwrite ignored ones."""
    for name in (*reversed(Path(path).parents[:-1]), Path(path)):
        if (top / name).is_symlink() or (os.path.lexists(top / name) and not (top / name).is_dir()):
            return {str(name)}
    inside = (found for found in (top / path).rglob("*") if found.is_symlink() or not found.is_dir())
    return {str(found.relative_to(top)) for found in inside}


def write(git: Git, old: str, new: str) -> None:
    """With the git that `locked` gives."""
    git.run("read-tree", "--no-recurse-submodules", "-m", "-u", old, new)
    linux.sync_filesystem(git.folder)  # Once the index says that they are written, nothing would write them again.
    draft = Path(git.environment["GIT_INDEX_FILE"])
    os.replace(draft, draft.with_name("index"))


def unwrite(git: Git, new: str, changes: list[Difference]) -> None:
    """Put the files of a `write` that broke off back as the index has them, unless they hold what we did not write."""
    unstaged = set(git.fields("diff-index", "--cached", "-z", "--name-only", "--no-renames", new))
    modified = set(git.fields("ls-files", "-z", "--modified"))
    for change in changes:
        touched = change.path in unstaged and (change.path in modified or change.old_mode == ABSENT)
        if touched and _holds_start_of(git, change):
            (git.folder / change.path).unlink()
    missing = unstaged & {change.path for change in changes} & set(git.fields("ls-files", "-z", "--deleted"))
    git.run("checkout-index", "-z", "--stdin", stdin=nul_separated(missing))
    linux.sync_filesystem(git.folder)


def _holds_start_of(git: Git, change: Difference) -> bool:
    file = git.folder / change.path
    if not (file.is_symlink() or file.is_file()):
        return False
    found = os.readlink(bytes(file)) if file.is_symlink() else file.read_bytes()
    if change.new_mode == ABSENT:
        return not found  # An earlier `unwrite` met a full disk.
    return git.run("cat-file", "--filters", f"--path={change.path}", change.new_blob).stdout.startswith(found)
