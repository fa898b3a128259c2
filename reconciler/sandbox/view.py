"""The files that a sandbox has: a table of paths, which becomes bubblewrap's options.

A view starts with nothing, and shows what is put in it. Where two paths nest, the inner one decides.

A file is never hidden by a mount over it. The kernel lifts such a mount when the file is replaced outside, as `sed -i`
and most editors do. The folder that holds the file is made anew instead, and shows its other entries one by one.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from reconciler.errors import Refused

_LINKS_MAX = 40
_ENTRIES_MAX = 1000  # Bubblewrap takes 9,000 arguments, and each entry needs three.


class Kind(StrEnum):
    """What is at a path. Each value is the option of bubblewrap's that puts it there."""

    READ = "--ro-bind-try"
    WRITE = "--bind-try"
    OWN = "--bind"
    """A writable folder of the task's own, in place of the real one."""
    LAYERED = "--overlay"
    """The real folder, with what is written going elsewhere."""
    EMPTY = "--tmpfs"
    """A folder that holds only what is shown within it. Apart from /tmp, it cannot be written."""
    LINK = "--symlink"
    DEVICES = "--dev"
    PROCESSES = "--proc"


class Mount(NamedTuple):
    kind: Kind
    sources: tuple[str, ...] = ()
    """What comes between the option and the path."""


_SOURCES = {Kind.LAYERED: 2, Kind.EMPTY: 0, Kind.DEVICES: 0, Kind.PROCESSES: 0}


class View:
    def __init__(self) -> None:
        self.mounts = {"/": Mount(Kind.EMPTY), "/tmp": Mount(Kind.EMPTY)}
        self.mounts |= {"/dev": Mount(Kind.DEVICES), "/proc": Mount(Kind.PROCESSES)}

    def show(self, paths: Iterable[Path | str], kind: Kind = Kind.READ) -> None:
        """Show those that exist, each at its real path."""
        for path in (os.path.realpath(path) for path in paths if os.path.exists(path)):
            self.mounts[path] = Mount(kind, (path,))

    def show_links(self, paths: Iterable[Path]) -> None:
        """Add the symbolic links on the way to these, so that each can be opened as it is spelled."""
        for link, target in {pair for path in paths for pair in _links_on_the_way(path)}:
            above = self.mounts[self._mounted_at(link)]
            if link not in self.mounts and above.kind in (Kind.EMPTY, Kind.OWN) and not self._holds_mounts(link):
                self.mounts[link] = Mount(Kind.LINK, (target,))

    def hide(self, paths: Iterable[Path]) -> None:
        """Take these out of sight. What is shown by a longer path stays."""
        files: set[str] = set()
        for path in paths:
            if not os.path.isdir(path):
                # `sed -i` puts a file in the place of a link, so the link goes too.
                files |= {os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name)}
            elif self.shows(real := os.path.realpath(path)):
                self.mounts[real] = Mount(Kind.EMPTY)
        files = set(filter(os.path.lexists, files))
        for folder in sorted({os.path.dirname(file) for file in files}):
            if self.shows(folder):
                self._show_one_by_one(folder)
        for file in files:
            self.mounts.pop(file, None)

    def shows(self, path: str | Path) -> bool:
        """Whether the real file is seen at this path, which has no link in it."""
        place = self._mounted_at(str(path))
        kind, sources = self.mounts[place]
        return kind is Kind.LAYERED or (kind in (Kind.READ, Kind.WRITE) and sources == (place,))

    def options(self) -> list[str]:
        """Bubblewrap's options. Asking for them clears the way for each mount within the task's own folders."""
        words: list[str] = []
        for path, (kind, sources) in sorted(self.mounts.items()):  # A folder sorts before what it holds.
            if path == "/" and kind is Kind.EMPTY:
                continue
            self._clear_place(path)
            words += ["--overlay-src", path] if kind is Kind.LAYERED else []
            words += [kind.value, *sources, path]
        sealed = [path for path, mount in self.mounts.items() if mount.kind is Kind.EMPTY and path != "/tmp"]
        return [*words, *(word for path in sealed for word in ("--remount-ro", path))]

    def _mounted_at(self, path: str) -> str:
        while path not in self.mounts:
            path = os.path.dirname(path)
        return path

    def _holds_mounts(self, folder: str) -> bool:
        return any(path.startswith(f"{folder}/") for path in self.mounts)

    def _show_one_by_one(self, folder: str) -> None:
        kind = Kind.WRITE if self.mounts[self._mounted_at(folder)].kind is Kind.WRITE else Kind.READ
        entries: list[os.DirEntry[str]] = []
        with contextlib.suppress(PermissionError):
            entries = list(os.scandir(folder))
        if len(entries) > _ENTRIES_MAX:
            raise Refused(f"{folder} has too many entries to be shown without a secret in it; move that file elsewhere")
        self.mounts[folder] = Mount(Kind.EMPTY)
        for entry in entries:
            mount = Mount(Kind.LINK, (os.readlink(entry),)) if entry.is_symlink() else Mount(kind, (entry.path,))
            self.mounts.setdefault(entry.path, mount)

    def _clear_place(self, path: str) -> None:
        above, (kind, sources) = self._mounted_at(os.path.dirname(path)), self.mounts[path]
        if self.mounts[above].kind is Kind.OWN:
            is_folder = None if kind is Kind.LINK else not sources or os.path.isdir(sources[0])
            make_way(Path(self.mounts[above].sources[0]), Path(path).relative_to(above), folder=is_folder)


def view_in(argv: Sequence[str]) -> View:
    """The view of a command that starts a sandbox. It is read back from the command, so it is what really holds."""
    view, words, kinds = View(), iter(argv), {kind.value: kind for kind in Kind}
    while (word := next(words, "--")) != "--":
        if kind := kinds.get(word):
            sources = tuple(next(words) for _ in range(_SOURCES.get(kind, 1)))
            view.mounts[next(words)] = Mount(kind, sources)
    return view


def make_way(top: Path, relative: Path, *, folder: bool | None) -> None:
    """Remove whatever an agent has put where we are about to write or mount: it may be a link that leads outside.

    What is at the end stays if it is a real folder or file, as `folder` asks. With None it goes in any case.
    """
    place = top
    for number, part in enumerate(relative.parts, 1):
        os.chmod(place, stat.S_IMODE(place.stat().st_mode) | stat.S_IRWXU)
        place, wanted = place / part, folder if number == len(relative.parts) else True
        try:
            mode = place.lstat().st_mode
        except FileNotFoundError:
            return
        if wanted is None or not (stat.S_ISDIR if wanted else stat.S_ISREG)(mode):
            (shutil.rmtree if stat.S_ISDIR(mode) else os.unlink)(place)
            return


def _links_on_the_way(path: Path) -> Iterator[tuple[str, str]]:
    """Each symbolic link that is followed in opening this path, at its real place, with its target."""
    here, ahead, followed = "/", list(path.parts[1:]), 0
    while ahead and followed < _LINKS_MAX:
        step = os.path.normpath(os.path.join(here, ahead.pop(0)))
        if not os.path.islink(step):
            here = step
            continue
        yield step, (target := os.readlink(step))
        here, followed = "/" if target.startswith("/") else here, followed + 1
        ahead[:0] = filter(None, target.split("/"))
