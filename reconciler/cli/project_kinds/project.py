"""A project's files as a clone would have them, and what `init` concludes from them."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reconciler.checks.handlers.setup.inputs import matching
from reconciler.checks.handlers.setup.manifests import Manifests
from reconciler.files import Unreadable, read_text
from reconciler.git.command import Git, GitFailed

Command = list[str]

_MANIFEST_BYTES_MAX = 1024 * 1024


class Kind(NamedTuple):
    """How a project is installed and tested with one toolchain."""

    name: str
    setup: list[Command]
    verify: list[Command]
    inputs: tuple[str, ...] | None = None
    """Globs, from the repository's top, for all that `setup` depends on. None if that may be anything."""
    reports: tuple[str, ...] = ()
    """Globs for the JUnit XML that `verify` leaves."""
    select: Command | None = None
    """Runs the test files that follow it, and leaves the same reports."""
    notes: tuple[str, ...] = ()
    """What these commands cannot do, and what would mend that. Each is in whole sentences."""


def no_report(why: str, remedy: str) -> tuple[str]:
    """The note for a runner whose tests cannot be counted."""
    return (f"{why}, so exit codes decide. To count tests, {remedy}.",)


def report_file(runner: str) -> str:
    """Where a runner is told to write its report. In `.git`, it cannot become part of an agent's change."""
    return f".git/junit-{runner}.xml"


def _as_glob(path: Path) -> str:
    return re.sub(r"[*?{}\[\]\\!]", "?", str(path))


class Project:
    """A folder, which may be one package of a larger repository. Commands always start at that repository's top."""

    def __init__(self, folder: Path) -> None:
        self.folder = self.top = folder
        self._committed: set[Path] = set()
        with contextlib.suppress(GitFailed, OSError):
            self.top = Path(Git.configured(folder).text("rev-parse", "--show-toplevel"))
            self._committed = {self.top / name for name in Git.configured(self.top).fields("ls-files", "-z")}

    def text(self, name: str, bytes_max: int = _MANIFEST_BYTES_MAX) -> str:
        try:
            return read_text(self.folder / name, bytes_max)
        except (OSError, Unreadable):
            return ""

    def parsed(self, name: str, parse: Callable[[str], Any]) -> Any:
        try:
            return parse(self.text(name))
        except (ValueError, RecursionError):
            return {}

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def holder_of(self, lock: str) -> Path | None:
        """The nearest folder whose lock file a clone would have. A workspace keeps one for all its packages."""
        for folder in (self.folder, *self.folder.parents):
            in_clones = folder / lock in self._committed if self._committed else (folder / lock).is_file()
            if in_clones and folder.is_relative_to(self.top):
                return folder
        return None

    def files(self) -> Iterator[Path]:
        found = self._committed or (*self.folder.glob("*.py"), *self.folder.glob("test*/**/*.py"))
        return (path.relative_to(self.folder) for path in sorted(found) if path.is_relative_to(self.folder))

    def here_and_above(self, names: Iterable[str]) -> list[str]:
        """Globs for these names in this folder and those above it, where tools also look for their settings."""
        place = self.folder.relative_to(self.top)
        folders = map(_as_glob, (place, *place.parents))
        return [f"{folder}/{name}".removeprefix("./") for folder in folders for name in names]

    def glob(self, pattern: str, within: Path | None = None) -> str:
        """A glob that counts from this folder, as one that counts from the top."""
        return f"{_as_glob((within or self.folder).relative_to(self.top))}/{pattern}".removeprefix("./")

    def path_to(self, name: str) -> str:
        """A path that counts from the top, for a command that runs in this folder."""
        return os.path.relpath(self.top / name, self.folder)

    def inputs(self, globs: Sequence[str]) -> tuple[str, ...] | None:
        """These globs, unless the manifests that they name have the installation depend on other files too."""
        known = (path for path in self._committed or self._uncommitted() if os.path.lexists(path))
        files = {str(path.relative_to(self.top)) for path in known}
        return None if Manifests(self.top, matching(globs, files), files).needing_more() else tuple(globs)

    def _uncommitted(self) -> Iterator[Path]:
        """The files of a project that has no commit yet, without what was installed for it."""
        for parent, folders, names in os.walk(self.top):
            folders[:] = [name for name in folders if name not in (".git", ".venv", "node_modules", "target")]
            yield from (Path(parent, name) for name in names)

    def command(self, *words: str, within: Path | None = None) -> Command:
        place = (within or self.folder).relative_to(self.top)
        return ["env", "-C", str(place), *words] if place.parts else list(words)
