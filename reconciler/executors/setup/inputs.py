"""Finds out what a run of `setup` depends on in its checkout, and what it leaves there.

No list of lock files could cover a project's own scripts, so the kernel is asked which files were opened. A look for a
file that is not there opens nothing. To cover those, the names in the top folder and beside each file that was read
count too, and so does whether each path exists that a command or a small file spells out.
"""

import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from msgspec import Struct

from reconciler.process import linux

_SCRIPT_BYTES_MAX = 32 * 1024
_PATH = re.compile(r"[\w.@+-]+(?:/[\w.@+-]+)+")
_HISTORY = {".git/index", ".git/packed-refs"}
_OWN_VARIABLES = ("RECONCILE_TASK", "RECONCILE_ATTEMPT")


class Inputs(Struct, frozen=True):
    """By paths within the checkout, of which the top is the empty one."""

    kinds: dict[str, str]
    contents: dict[str, str]
    """A digest of a file's bytes, of a link's target, or of the names in a folder."""
    variables: dict[str, str]

    def hold_in(self, folder: Path, variables: dict[str, str]) -> bool:
        # A path sorts after its parents, so no link is followed that was a folder then.
        return (
            self.variables.items() <= variables.items()
            and all(_kind(folder / path) == kind for path, kind in sorted(self.kinds.items()))
            and all(_content(folder / path) == content for path, content in self.contents.items())
        )


class Untraceable(Exception):
    """The message says why the run's result cannot stand for another's."""


def _kind(path: Path) -> str:
    try:
        mode = path.lstat().st_mode
    except OSError:
        return ""
    return stat.filemode(mode)[0] + ("x" if stat.S_ISREG(mode) and mode & stat.S_IXUSR else "")


def _content(path: Path) -> str:
    kind = _kind(path)
    if kind.startswith("-"):
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    words = sorted(os.listdir(path)) if kind == "d" else [os.readlink(path)] if kind == "l" else []
    return _digest_of(words)


def _digest_of(words: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(words))).hexdigest()


def _parents(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


def _signature(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_ino, status.st_ctime_ns


class Trace:
    """Make it just before the commands run. Raises OSError if the kernel has no watches to spare."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: dict[str, list[str]] = {}
        self._kinds = {"": "d"}
        self._files: dict[str, tuple[tuple[int, int], str]] = {}
        self._note_folder("")
        self._watch = linux.OpenWatch({path: folder / path for path in self._names})

    def _note_folder(self, parent: str) -> None:
        self._names[parent] = sorted(os.listdir(self._folder / parent))
        for path in (posixpath.join(parent, name) for name in self._names[parent]):
            self._kinds[path] = _kind(self._folder / path)
            if self._kinds[path] == "d":
                self._note_folder(path)
            else:  # The commands may rewrite it, and what it held before is then the input.
                self._files[path] = _signature(self._folder / path), _content(self._folder / path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._watch.close()

    def finish(self, words: Iterable[str], variables: dict[str, str]) -> tuple[Inputs, list[str]]:
        """Gives the paths that are new or changed too; a new folder stands for all that it holds."""
        opened = self._watch.opened()
        if opened is None:
            raise Untraceable("it opened too many of the checkout's files to follow")
        outputs = list(self._outputs())
        # Git reads HEAD merely to know a repository, as when a hook is installed.
        read = {path for path in (*opened, *outputs) if path in self._files} - {".git/HEAD"}
        if read & _HISTORY:
            raise Untraceable("it asks git about the commit")
        listed = {"", *map(posixpath.dirname, read), *(path for path in opened if path in self._names)}
        listed = {path for path in listed if path.partition("/")[0] != ".git"}
        links = (path for path, kind in self._kinds.items() if kind == "l")
        contents = {path: self._files[path][1] for path in (*read, *links)}
        contents |= {path: _digest_of(self._names[path]) for path in listed}
        text = "\n".join([*words, *map(self._script, read)])
        named = (posixpath.normpath(path) for path in _PATH.findall(text))
        paths = {*contents, *outputs, *(path for path in named if path.partition("/")[0] in self._kinds)}
        kinds = {each: self._kinds.get(each, "") for path in paths for each in (path, *_parents(path))}
        return Inputs(kinds, contents, {name: variables[name] for name in _OWN_VARIABLES if name in text}), outputs

    def _outputs(self) -> Iterator[str]:
        for path, kind in self._kinds.items():
            if _kind(self._folder / path)[:1] != kind[:1]:
                raise Untraceable("it removes some of the checkout's files")
            if kind == "d":
                new = set(os.listdir(self._folder / path)).difference(self._names[path])
                yield from (posixpath.join(path, name) for name in sorted(new))
            elif _signature(self._folder / path) != self._files[path][0]:
                yield path

    def _script(self, path: str) -> str:
        file = self._folder / path
        is_small = _kind(file).startswith("-") and file.stat().st_size <= _SCRIPT_BYTES_MAX
        return file.read_text(errors="replace") if is_small else ""
