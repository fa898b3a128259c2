"""What a sandbox shows of the operator's git folders.

None is shown whole, in any mode. A remote's address may hold a login, and git writes addresses into its settings, its
logs and the folders of submodules.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

_HISTORY = ("HEAD", "objects", "refs", "packed-refs", "shallow", "index", "commondir", "gitdir", "info")


def holding(path: Path) -> list[Path]:
    """The git folder of the repository that holds this path. For a linked worktree, the common one follows."""
    real = path.resolve()
    for folder in (real, *real.parents):
        if os.path.isfile(entry := folder / ".git"):
            own = (folder / os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip()).resolve()
            return [own, own.parent.parent] if (own / "commondir").exists() else [own]
        if os.path.isdir(entry):
            return [entry.resolve()]
        if os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects"):
            return [folder]
    return []


def history_of(path: Path) -> list[Path]:
    """What `git log` and `git describe` read there."""
    return [folder / name for folder in holding(path) for name in _HISTORY]


def object_folders(repository: Path) -> list[Path]:
    """What a clone borrows."""
    found: list[Path] = []
    for git_folder in holding(repository)[-1:]:
        found += [git_folder / "objects", git_folder / "lfs/objects", *_submodules_objects(git_folder / "modules")]
        found += _submodules_objects(git_folder / "reconcile-modules")
    for folder in found:
        with contextlib.suppress(OSError):
            lines = os.fsdecode((folder / "info/alternates").read_bytes()).splitlines()
            found += {Path(os.path.normpath(folder / line)) for line in lines if line and line[0] != "#"} - {*found}
    return found


def _submodules_objects(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        if "HEAD" in files:
            yield from (Path(folder, name) for name in ("objects", "lfs/objects"))
            folders[:] = {"modules"}.intersection(folders)
