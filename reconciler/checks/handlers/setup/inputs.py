"""Says what a run of `setup` depends on in its checkout, and finds what it has left there.

Nobody can tell which files a program needs, since it also looks for those that are not there. So it depends on every
file and on the commit, unless `setup_inputs` names fewer.
"""

import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from reconciler.checks.handlers.mentions import Mentions
from reconciler.checks.handlers.setup.manifests import Manifests
from reconciler.config.guards.globs import expressions
from reconciler.config.guards.text import one_line
from reconciler.files import signature
from reconciler.git.command import Git

_ASKS_GIT = re.compile(
    r"\bgit\b[^|;&\n]*\b(describe|rev-parse|rev-list|log|show|diff|status|tag|branch|ls-files|ls-tree|archive)\b"
    r"|\.git/(HEAD|refs|packed-refs)"
)


class NotReusable(Exception):
    """The message says why the run's result cannot stand for another's."""


class Inputs(NamedTuple):
    digest: str
    """Checkouts in which this is the same may share a copy."""
    are_named: bool
    """They are what `setup_inputs` names, and not the whole checkout."""
    why_not: str = ""
    """Why `setup_inputs` does not hold for this checkout."""


def matching(globs: Sequence[str], paths: Iterable[str]) -> list[str]:
    """The paths that these globs name. To name a folder is to name what it holds."""
    wanted = re.compile("|".join(expressions(globs, forbidding=True)))
    return [path for path in paths if wanted.fullmatch(normalize("NFC", path))]


def _state(path: Path) -> str:
    """Its kind, mode and content, or nothing if it is not there."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return ""
    if stat.S_ISREG(mode):
        with open(path, "rb") as file:
            return f"{stat.filemode(mode)} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    return f"l {os.fsencode(os.readlink(path)).hex()}" if stat.S_ISLNK(mode) else stat.filemode(mode)[0]


def _parents(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


class Checkout:
    """The files that are really in a folder before `setup` runs, whether they are committed, edited or lent."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._entries = dict(self._walk())
        self._statuses: dict[str, os.stat_result] = {}
        """Read only if `setup` is going to run."""
        self._states: dict[str, str] = {}
        own = {path: entry for path, entry in self._entries.items() if "/.git/" not in f"/{path}/"}
        self._files = {path for path, entry in own.items() if not entry.is_dir(follow_symlinks=False)}
        self._links = {path for path, entry in own.items() if entry.is_symlink()}

    def _walk(self) -> Iterator[tuple[str, os.DirEntry[str]]]:
        ahead = [""]
        while ahead:
            parent = ahead.pop()
            for entry in list(os.scandir(f"{self.folder}/{parent}")):
                yield parent + entry.name, entry
                if entry.is_dir(follow_symlinks=False):
                    ahead.append(f"{parent}{entry.name}/")

    def state(self, path: str) -> str:
        """What is at this path. It is read once, and never through a link."""
        if path not in self._states:
            self._states[path] = _state(self.folder / path) if path in self._entries else ""
        return self._states[path]

    def inputs(
        self, globs: Sequence[str], lent: Sequence[str], mentions: Mentions, variables: Mapping[str, str]
    ) -> Inputs:
        """`globs` are the `setup_inputs`, `lent` is `include_ignored`, and `variables` say which task this is."""
        named = self._named(globs) if globs else set[str]()
        manifests, why_not = Manifests(self.folder, named, self._files), ""
        if manifest := manifests.needing_more():
            why_not = f"with {one_line(manifest)}, installing may run the project's own code or copy a local package"
        elif globs and any(map(_ASKS_GIT.search, mentions.texts)):
            why_not = "it asks git about the commit"
        if are_named := bool(globs) and not why_not:
            # A link can put any folder where a glob looks.
            paths = named | self._links | set(matching(lent, self._files) if lent else ())
            more = [list(globs), sorted(set(manifests.looked_for()))]
        else:
            paths, more = self._files, [Git.unconfigured(self.folder).text("show-ref", "--head", "--tags", ok=(0, 1))]
        reads_task = mentions.may_read_the_task(sorted(paths - self._links))
        facts = (
            [(path, self.state(path)) for path in sorted(paths)],
            [(str(program), signature(program)) for program in mentions.outside_programs],
            sorted(variables.items()) if reads_task else None,
            more,
        )
        return Inputs(hashlib.sha256(ascii(facts).encode()).hexdigest(), are_named, why_not)

    def _named(self, globs: Sequence[str]) -> set[str]:
        """The files that the globs name, by their own paths or by way of a link."""
        known_as = {path: path for path in self._files}
        for link in self._links:
            target = os.path.relpath(os.path.realpath(self.folder / link), self.folder)
            behind = (path for path in self._files if f"{path}/".startswith(f"{target}/"))
            known_as |= {link + path.removeprefix(target): path for path in behind}
        return {path for name in matching(globs, known_as) for path in (name, known_as[name])} & self._files

    def read_all(self) -> None:
        """Call it before the commands run, since what they overwrite cannot be read afterwards."""
        for path, entry in self._entries.items():
            self._statuses[path] = entry.stat(follow_symlinks=False)
            self.state(path)

    def outputs(self) -> list[str]:
        """The paths that have been made or written since. A new folder stands for all that it holds."""
        found = [name for name in os.listdir(self.folder) if name not in self._statuses]
        for path, before in self._statuses.items():
            now = (self.folder / path).lstat() if os.path.lexists(self.folder / path) else None
            if now is None or stat.S_IFMT(now.st_mode) != stat.S_IFMT(before.st_mode):
                raise NotReusable("it removes some of the checkout's files")
            if stat.S_ISDIR(now.st_mode):
                inside = (f"{path}/{name}" for name in os.listdir(self.folder / path))
                found += (each for each in inside if each not in self._statuses)
            # A file that is written as it was would be written in another tree too. A new ctime proves nothing.
            elif now.st_mtime_ns != before.st_mtime_ns or (
                now.st_ctime_ns != before.st_ctime_ns and _state(self.folder / path) != self.state(path)
            ):
                found.append(path)
        if ".git/index" in found:
            raise NotReusable("it writes git's index")
        return sorted(found)

    def beneath(self, outputs: Iterable[str]) -> dict[str, str]:
        """What was at these paths and on the way to them. A copy may be laid only over the very same."""
        return {each: self.state(each) for path in outputs for each in (path, *_parents(path))}
