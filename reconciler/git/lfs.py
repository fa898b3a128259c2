"""Git LFS keeps a file's content beside the repository, and a small pointer in it.

Its own hook would send the content along with a push, but we run no hooks. So fetching and pushing are done here.
"""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from reconciler.git.command import Git

_BYTES_READ = 16 * 1024 * 1024
POINTER_START = b"version https://git-lfs.github.com/spec/v1\n"
_POINTER = re.compile(re.escape(POINTER_START) + rb"(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize \d+\n")


def stored_file(store: Path, content: bytes) -> Path | None:
    """Where the content that this points to is kept, if this is a pointer."""
    pointer = _POINTER.fullmatch(content)
    name = pointer and pointer[1].decode()
    return store / "objects" / name[:2] / name[2:4] / name if name else None


def content_of(store: Path, blob: bytes) -> bytes:
    """The start of what a pointer stands for, where we have it. Any other blob is its own content."""
    file = stored_file(store, blob)
    if file is None or not file.is_file():
        return blob
    with open(file, "rb") as content:
        return content.read(_BYTES_READ)


def borrow(store: Path, clones_store: Path, blobs: Iterable[bytes]) -> None:
    """`git lfs fsck` and its like look only in a clone's own store. A hard link would let the clone write to ours."""
    for file in {stored_file(store, blob) for blob in blobs}:
        if file and file.is_file():
            link = clones_store / file.relative_to(store)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)


def is_used_in(git: Git, commit: str) -> bool:
    return bool(shutil.which("git-lfs")) and git.holds(
        "grep", "--quiet", "--fixed-strings", "filter=lfs", commit, "--", ":(top,glob)**/.gitattributes"
    )


def fetch(git: Git, remote: str, commit: str) -> None:
    """A file that could not be had is reported when it is checked out, so that a commit without it stays usable."""
    if is_used_in(git, commit):
        git.run("lfs", "fetch", remote, commit, ok=(0, 1, 2))


def push(git: Git, remote: str, refspecs: Iterable[str]) -> None:
    """Do what the `pre-push` hook does. The content goes first, so the remote never has a pointer to nothing."""
    updates = [refspec.removeprefix("+").split(":") for refspec in refspecs]
    lines = [f"{new} {new} {ref} {'0' * len(new)}\n" for new, ref in updates if new and is_used_in(git, new)]
    if lines:
        url = git.text("ls-remote", "--get-url", "--", remote)
        git.run("lfs", "pre-push", remote, url, stdin="".join(lines).encode())
