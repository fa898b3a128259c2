"""Passes what `setup` has installed and downloaded from a checkout that is done with it to the next that needs it.

Unpacking and deleting tens of thousands of files is most of what a task costs in a large project. So such folders are
sealed before any agent or check has run: each entry's inode is noted, with the time of that inode's last change, which
every write moves and no program can set. A used folder is never handed on as it is. Only the entries that are still as
they were sealed are moved into the next checkout, and whoever asked for them unpacks the rest.
"""

import contextlib
import os
import stat
import subprocess
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import msgspec

from reconciler.git.fresh_clone import remove_folder
from reconciler.process import linux
from reconciler.sandbox.caches import private_folder

ENTRIES_MIN = 2000
"""Fewer are unpacked about as quickly as they are compared."""
_KEPT_MAX = 16
_LIFE_S = 86400
_STRICT_ABOUT_TIMES = ("ext2/ext3", "xfs", "btrfs")
"""As `stat` names them. Others, such as tmpfs, let a program write through a mapping and leave the file's times."""
_CLOCK_PATIENCE_S = 0.05

_Stamp = tuple[int, int] | None
"""An inode, and when it last changed. None for a file that could be written through a name outside the seal."""

Part = Literal["files", "caches"]


class Site(NamedTuple):
    """A checkout's own files, or its caches. Each is sealed and passed on by itself."""

    checkout: Path
    part: Part

    @property
    def folder(self) -> Path:
        return self.checkout if self.part == "files" else private_folder(self.checkout)

    @property
    def seal(self) -> Path:
        """No sandbox shows it."""
        return private_folder(self.checkout) / f"{self.part}.seal"


class _Seal(msgspec.Struct):
    copy: str
    """Names what the folders hold."""
    boot: str
    """Nothing here is synced, so it is not trusted after a power cut."""
    tops: list[str]
    stamps: dict[bytes, _Stamp]
    """By each entry's path in its site. A folder comes before what it holds."""
    folders: dict[bytes, tuple[int, int]]
    """The mode and the modification time of each."""
    links: dict[bytes, int]
    """The files that have several names, each with how many."""


class Taken(NamedTuple):
    """A spare that has been moved into a checkout."""

    missing: list[str]
    """The files that must still be unpacked."""
    sealed: _Seal
    renewed: list[bytes]
    """The entries that have been moved, or are made anew, and so need new stamps."""


def _shelf(clones: Path) -> Path:
    return clones / "@spares"


def _read(path: Path) -> _Seal | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if (seal := msgspec.msgpack.decode(path.read_bytes(), type=_Seal)).boot == linux.boot_id():
            return seal
    return None


def _survey(folder: Path, tops: list[str], copy: str) -> _Seal:
    found, start = _Seal(copy, linux.boot_id(), tops, {}, {}, {}), bytes(folder) + b"/"
    ahead = list(map(os.fsencode, tops))
    while ahead:
        if _stamp(found, start, path := ahead.pop()):
            ahead += [path + b"/" + name for name in os.listdir(start + path)]
    return found


def _survey_again(folder: Path, taken: Taken) -> _Seal:
    """The other stamps have just been compared. An outdated one only makes its entry count as changed."""
    start = bytes(folder) + b"/"
    for path in (*taken.renewed, *taken.sealed.links):  # Moving a file by one name moves its time under all.
        _stamp(taken.sealed, start, path)
    return taken.sealed


def _stamp(sealed: _Seal, start: bytes, path: bytes) -> bool:
    """Note an entry as it is now. Returns whether it is a folder."""
    status = os.lstat(start + path)
    if is_folder := stat.S_ISDIR(status.st_mode):
        sealed.folders[path] = stat.S_IMODE(status.st_mode), status.st_mtime_ns
    if not stat.S_ISSOCK(status.st_mode):  # No copy holds a socket.
        sealed.stamps[path] = status.st_ino, status.st_ctime_ns
        if not is_folder and (status.st_nlink > 1 or path in sealed.links):
            sealed.links[path] = status.st_nlink
    return is_folder


def _inodes_of_links(sealed: _Seal) -> dict[bytes, int]:
    return {path: stamp[0] for path in sealed.links if (stamp := sealed.stamps[path])}


def _distrust_outside_links(sealed: _Seal) -> None:
    inodes = _inodes_of_links(sealed)
    names_inside = Counter(inodes.values())
    sealed.stamps.update({path: None for path, inode in inodes.items() if names_inside[inode] != sealed.links[path]})


def seal(site: Site, tops: list[str], copy: str, taken: Taken | None = None) -> None:
    """Call it while the folders `tops` hold exactly what `copy` does, and nothing runs in the checkout."""
    with contextlib.suppress(OSError):
        sealed = _survey_again(site.folder, taken) if taken else _survey(site.folder, tops, copy)
        _distrust_outside_links(sealed)
        if len(sealed.stamps) < ENTRIES_MIN or _file_system_of(site.folder) not in _STRICT_ABOUT_TIMES:
            return
        (note := site.seal).parent.mkdir(exist_ok=True)
        note.write_bytes(msgspec.msgpack.encode(sealed))
        # The kernel's clock moves in steps, and a write within the step of the last one would not show.
        if note.stat().st_ctime_ns <= (newest := max(stamp[1] for stamp in sealed.stamps.values() if stamp)):
            time.sleep(_CLOCK_PATIENCE_S)
            note.touch()
            if note.stat().st_ctime_ns <= newest:
                note.unlink()


def _file_system_of(folder: Path) -> str:
    return subprocess.run(["stat", "-f", "-c", "%T", "--", folder], capture_output=True, text=True).stdout.strip()


def put_away(checkout: Path, within: Collection[Path] | None = None) -> None:
    """Move the sealed folders out of a checkout, if they are `within` what it can do without."""
    for site in (Site(checkout, part) for part in get_args(Part)):
        if (sealed := _read(site.seal)) is None:
            continue
        if within is None or all(any(map((site.folder / top).is_relative_to, within)) for top in sealed.tops):
            _put_on_shelf(site, sealed)


def _put_on_shelf(site: Site, sealed: _Seal) -> None:
    real, shelf = site.folder.parent.resolve() / site.folder.name, _shelf(site.checkout.parent)
    draft = shelf / f".{os.urandom(6).hex()}"
    with contextlib.suppress(OSError):
        (draft / "files").mkdir(parents=True)
        site.seal.rename(draft / "seal")
        for top in sealed.tops:
            if (real / top).resolve() == real / top:  # A link on the way is an agent's, and may lead anywhere.
                (draft / "files" / top).parent.mkdir(parents=True, exist_ok=True)
                (real / top).rename(draft / "files" / top)
        draft.rename(shelf / f"{sealed.copy}-{site.part}{draft.name}")
    remove_folder(draft)
    _make_room(shelf)


def _make_room(shelf: Path) -> None:
    left_at: dict[Path, float] = {}
    for spare in shelf.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            left_at[spare] = spare.stat().st_mtime
    whole = sorted((spare for spare in left_at if spare.name[0] != "."), key=left_at.__getitem__)
    for spare in {*whole[:-_KEPT_MAX], *(spare for spare, at in left_at.items() if at < time.time() - _LIFE_S)}:
        _discard(spare)


def _discard(spare: Path) -> None:
    with contextlib.suppress(OSError):  # Another job may have taken it, or be removing it too.
        remove_folder(spare.rename(spare.with_name(f".{os.urandom(6).hex()}")))


def spares_in(clones: Path) -> list[Path]:
    return list(_shelf(clones).glob("*"))


def discard_all(clones: Path) -> None:
    for spare in spares_in(clones):
        _discard(spare)


def take(site: Site, copy: str, *, without: Collection[str], missing_max: int) -> Taken | None:
    """Move into a checkout what is untouched of a spare of `copy`.

    The files that have changed or are named in `without` are missing then. With None, nothing has been moved in: there
    is no spare, or more than `missing_max` files would be missing.
    """
    (taken := private_folder(site.checkout) / "spare").parent.mkdir(exist_ok=True)
    for spare in _shelf(site.checkout.parent).glob(f"{copy}-{site.part}.*"):
        try:
            spare.rename(taken)
        except OSError:
            continue  # Another job was quicker.
        try:
            sealed = _read(taken / "seal")
            return sealed and _move_untouched(sealed, taken / "files", site.folder, without, missing_max)
        finally:
            remove_folder(taken)
    return None


def _move_untouched(
    sealed: _Seal, used: Path, folder: Path, without: Collection[str], missing_max: int
) -> Taken | None:
    source, place, tops = bytes(used) + b"/", bytes(folder) + b"/", set(map(os.fsencode, sealed.tops))
    left = _changed(sealed, source) | (sealed.stamps.keys() & map(os.fsencode, without)) | tops
    # A file passes under all of its names or under none. Otherwise one of them might be in somebody else's hands.
    inodes = _inodes_of_links(sealed)
    left_inodes = {inodes[path] for path in inodes.keys() & left}
    left.update(path for path, inode in inodes.items() if inode in left_inodes)
    if len(missing := left - sealed.folders.keys()) > missing_max:
        return None
    for path in list(left):
        while path not in tops and (path := path.rpartition(b"/")[0]) not in left:
            left.add(path)
    # A folder with any change in it is made anew, so that no new entry, mode or attribute comes along.
    anew = [path for path in sealed.folders if path in left]
    moved = [path for path in sealed.stamps if path not in left and path.rpartition(b"/")[0] in left]
    try:
        for top in sealed.tops:
            (folder / top).parent.mkdir(parents=True, exist_ok=True)
        for path in anew:
            os.mkdir(place + path)
        for path in moved:
            os.rename(source + path, place + path)
        for path in anew:
            mode, modified_ns = sealed.folders[path]
            os.chmod(place + path, mode)
            os.utime(place + path, ns=(modified_ns, modified_ns))
        if all(os.access(place + os.path.dirname(path), os.W_OK) for path in missing):
            return Taken(sorted(map(os.fsdecode, missing)), sealed, [*left, *moved])
    except OSError:
        pass  # An agent may have closed a folder. Unpacking all of the copy needs none of this.
    for top in sealed.tops:
        remove_folder(folder / top)
    return None


def _changed(sealed: _Seal, source: bytes) -> set[bytes]:
    """A new entry shows as a change of its folder."""
    changed, gone = set[bytes](), set[bytes]()
    for path, stamp in sealed.stamps.items():
        try:
            status = None if gone and path.rpartition(b"/")[0] in gone else os.lstat(source + path)
        except OSError:
            status = None
        if status is None or stamp != (status.st_ino, status.st_ctime_ns):
            changed.add(path)
            if status is None or not stat.S_ISDIR(status.st_mode):
                gone.add(path)  # If a link has taken a folder's place, nothing is looked at through it.
    return changed
