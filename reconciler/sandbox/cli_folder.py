"""Stands a folder of the task's own in for a CLI's folder, such as `~/.claude`, where the sandbox shows the real home.

The CLI must write there, and an agent must not write the settings that the operator's own sessions obey. A read-only
mount on a file of a writable folder ends when that file is replaced outside. So the real folder is never writable:
only its sessions, its other subfolders and its login are.
"""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from reconciler.config.values import replace
from reconciler.files import Unreadable, read_regular
from reconciler.sandbox.cli_settings import SETTINGS_BYTES_MAX
from reconciler.sandbox.presets import Listing
from reconciler.sandbox.view import make_way


def with_stand_in(
    listing: Listing, real: Path, own: Path, settings: Collection[Path], kept: Collection[str]
) -> Listing:
    """The listing, with `own` seen in place of `real`. `kept` names the login file and the folder of the sessions."""
    own.mkdir(mode=0o700, parents=True, exist_ok=True)
    readable, writable = list[Path](), list[Path]()
    for entry in real.iterdir():
        if entry in settings or (entry.is_symlink() and entry.name not in kept):
            readable.append(entry)
        elif entry.name in kept or entry.is_dir():
            writable.append(entry)
        elif entry.suffix == ".json":  # The CLI's notes, which it replaces as it runs. A mount would forbid that.
            _copy(entry, own)
        elif not (".sqlite" in entry.name or entry.suffix in (".jsonl", ".lock", ".log")):
            readable.append(entry)
    return replace(listing.opened(writable=writable, readable=readable), own=(*listing.own, (own, real)))


def _copy(file: Path, folder: Path) -> None:
    make_way(folder, Path(file.name), folder=None)
    with contextlib.suppress(FileNotFoundError, Unreadable):
        data = read_regular(file, SETTINGS_BYTES_MAX)
        with open(os.open(folder / file.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
            copy.write(data)
