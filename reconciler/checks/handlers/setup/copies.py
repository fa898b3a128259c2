"""Keeps what a run of `setup` has left, and lays it out in another checkout.

A copy is a few tar files, which no tool of the operator's mistakes for a project. It is made before any agent or check
has run in the checkout, and is never changed. Environments hold their own path, in scripts' first lines and in editable
installs, so that is rewritten when a copy is laid out. Where it stands in a binary file it cannot be, and none is kept.
"""

import contextlib
import errno
import mmap
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import quote

import msgspec

from reconciler import durable
from reconciler.checks.handlers.setup.inputs import Checkout, NotReusable
from reconciler.checks.model.jobs import DropSetupCopies
from reconciler.config.guards.text import one_line
from reconciler.git import spares
from reconciler.git.command import nul_separated
from reconciler.process import linux
from reconciler.sandbox.caches import private_folder
from reconciler.store.context import Context

LIFE_S = 86400
"""What is not pinned has newer releases by then, and the machine may have a newer Python."""
_KEPT_MAX = 4
_MISSING_MAX = 500  # Tar compares each member with each name that it is asked for.
_PARTS = ("files", "caches", "home")
_TAR = ("tar", "--format=posix", "--xattrs", "--xattrs-include=user.*", "--no-same-owner", "--same-permissions")


class Places(NamedTuple):
    """Where `setup` may write."""

    files: Path
    home: Path
    """Only a strict sandbox has one."""

    @property
    def caches(self) -> Path:
        return private_folder(self.files)


class Manifest(msgspec.Struct, frozen=True):
    inputs_digest: str
    beneath: dict[str, str]
    """What was in the checkout where the copy's files go, and on the way to them."""
    made_in: str
    made_at: float
    to_relocate: list[str]
    passed_on: dict[spares.Part, list[str]] = {}
    """The folders that one checkout can pass on to the next; see `spares.py`."""
    other_outputs: list[str] = []
    """Those in the checkout that are unpacked each time."""


def _spellings(folder: str) -> list[bytes]:
    return [os.fsencode(folder), quote(os.fsencode(folder)).encode()]


def _within(folder: Path, outputs: Iterable[str]) -> Iterator[Path]:
    for top in (folder / output for output in outputs):
        yield top
        for parent, folders, files in () if top.is_symlink() else os.walk(top):
            yield from (Path(parent, name) for name in (*folders, *files))


def _naming_their_place(folder: Path, outputs: Sequence[str]) -> Iterator[str]:
    spellings = set(_spellings(str(folder)))
    for path in _within(folder, outputs):
        if path.is_symlink():
            found = os.readlink(path).startswith(str(folder))
        elif path.suffix == ".pyc" or not (path.is_file() and path.stat().st_size):
            continue  # Python corrects the path in compiled code when it imports that.
        else:
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                found = any(data.find(spelling) >= 0 for spelling in spellings)
                if found and data.find(b"\0") >= 0:
                    raise NotReusable(f"{one_line(str(path.relative_to(folder)))} is built for its own checkout")
        if found:
            yield str(path.relative_to(folder))


def _relocate(path: Path, old: str, new: str) -> None:
    if path.is_symlink():
        target = os.readlink(path).replace(old, new, 1)
        path.unlink()
        path.symlink_to(target)
        return
    (plain, quoted), (new_plain, new_quoted) = _spellings(old), _spellings(new)
    pieces = (piece.replace(quoted, new_quoted) for piece in path.read_bytes().split(plain))
    durable.replace(path, new_plain.join(pieces), mode=path.stat().st_mode & 0o777)


def _tar(*arguments: str | Path, stdin: IO[bytes] | None = None, names: Iterable[str] | None = None) -> None:
    listed = None if names is None else nul_separated(names)
    done = subprocess.run([*_TAR, *arguments], stdin=stdin, input=listed, capture_output=True)
    if b"Wrote only" in done.stderr:  # These are tar's words for a disk that fills in the middle of a write.
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if done.returncode:
        raise OSError(one_line(os.fsdecode(done.stderr)))


def keep(recipe: Path, places: Places, checkout: Checkout, inputs_digest: str) -> None:
    """Raises NotReusable or OSError if this result cannot be kept."""
    outputs = checkout.outputs()
    # An overlay's `work` folder is the kernel's own.
    caches = [str(files.relative_to(places.caches)) for files in places.caches.glob("*/files") if os.listdir(files)]
    names = {"files": outputs, "caches": caches, "home": os.listdir(places.home) if places.home.is_dir() else []}
    if not (outputs or caches):
        raise NotReusable("it leaves nothing in the checkout, so it is run for what it does elsewhere")
    to_relocate = list(_naming_their_place(places.files, outputs))
    beneath, name = checkout.beneath(outputs), os.urandom(6).hex()
    folders = [path for path in outputs if not beneath[path] and _is_plain_folder(places.files, path)]
    others = sorted(set(outputs) - set(folders))
    passed_on: dict[spares.Part, list[str]] = {"files": folders, "caches": caches}
    manifest = Manifest(inputs_digest, beneath, str(places.files), time.time(), to_relocate, passed_on, others)
    with tempfile.TemporaryDirectory(prefix=".", dir=recipe) as draft:
        for part in filter(names.get, _PARTS):
            _tar("-cf", Path(draft, part), "-C", getattr(places, part), "--null", "-T-", names=names[part])
        Path(draft, "manifest").write_bytes(msgspec.json.encode(manifest))
        linux.sync_filesystem(draft)
        os.rename(draft, recipe / name)
    for part, tops in passed_on.items():
        spares.seal(spares.Site(places.files, part), tops, name)
    _make_room(recipe.parent)


def _is_plain_folder(top: Path, path: str) -> bool:
    return ".git" not in path.split("/") and not (top / path).is_symlink() and (top / path).is_dir()


def _make_room(shelf: Path) -> None:
    used_at: dict[Path, float] = {}
    for folder in shelf.glob("*/*/"):
        with contextlib.suppress(FileNotFoundError):
            used_at[folder] = folder.stat().st_mtime
    whole = sorted((folder for folder in used_at if folder.name[0] != "."), key=used_at.__getitem__)
    for folder in {*whole[:-_KEPT_MAX], *(folder for folder, at in used_at.items() if at < time.time() - LIFE_S)}:
        _discard(folder)


def _discard(copy: Path) -> None:
    # The manifest goes first, so whoever has read it after opening the parts has all of them.
    (copy / "manifest").unlink(missing_ok=True)
    shutil.rmtree(copy, ignore_errors=True)


def lay_out(recipe: Path, places: Places, checkout: Checkout, inputs_digest: str) -> bool:
    """Lays out a copy that fits this checkout. Returns whether there was one."""
    for folder in recipe.glob("[!.]*/"):
        with contextlib.ExitStack() as stack:
            try:
                parts = {part.name: stack.enter_context(open(part, "rb")) for part in folder.iterdir()}
                manifest = msgspec.json.decode((folder / "manifest").read_bytes(), type=Manifest)
                is_current = manifest.inputs_digest == inputs_digest and time.time() - manifest.made_at <= LIFE_S
                if not is_current or checkout.beneath(manifest.beneath) != manifest.beneath:
                    continue
                os.utime(folder)
            except (FileNotFoundError, msgspec.DecodeError):
                continue
            taken = {part: _unpack(places, part, folder.name, manifest, parts[part]) for part in parts.keys() & _PARTS}
        for path in manifest.to_relocate:
            _relocate(places.files / path, manifest.made_in, str(places.files))
        for part, tops in manifest.passed_on.items():
            spares.seal(spares.Site(places.files, part), tops, folder.name, taken.get(part))
        return True
    return False


def _unpack(places: Places, part: str, copy: str, manifest: Manifest, archive: IO[bytes]) -> spares.Taken | None:
    """Takes what another checkout has left untouched, and unpacks only the rest. Gives None if there was no spare."""
    durable.make_folder(folder := getattr(places, part))
    relocated, others = (manifest.to_relocate, manifest.other_outputs) if part == "files" else ([], [])
    taken = None
    if part in manifest.passed_on:
        site = spares.Site(places.files, part)
        taken = spares.take(site, copy, without=relocated, missing_max=_MISSING_MAX - len(others))
    if taken is None:
        _tar("-xf-", "-C", folder, stdin=archive)
    elif wanted := [*others, *taken.missing]:
        with tempfile.NamedTemporaryFile() as names:
            Path(names.name).write_bytes(nul_separated(wanted))
            _tar("-xf-", "-C", folder, "--null", "-T", names.name, stdin=archive)
    return taken


def drop_all(context: Context, _: DropSetupCopies) -> None:
    for folder in context.layout.setups.glob("*/[!.]*/"):
        _discard(folder)
    spares.discard_all(context.layout.clones)
