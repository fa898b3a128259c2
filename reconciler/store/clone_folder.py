"""Keeps the clones outside the operator's checkout, with `state/clones` as a link to them.

Tools look upward for `node_modules`, settings and instructions, so a clone inside the checkout would get the
operator's. The operator's own tools look downward, and would find each test twice. The link is the only record of where
the clones are, so a tick from cron finds them although its variables differ.

No folder on the way to a clone may be a hidden one, such as `~/.local`. Web servers refuse the files under it, and
globs pass them by, so a project's tests would fail there and nowhere else.
"""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from reconciler import durable
from reconciler.store.layout import OWNER_FILE, Layout, owner_of

# It follows links, and no ignore file keeps it out of a folder. It does leave alone what has this file.
_KEEPS_PYTEST_OUT = "pyvenv.cfg", b"# Not a virtual environment. This file keeps pytest out of the clones.\n"


def place_clones(layout: Layout, checkout: Path | None) -> None:
    """Call this before a clone is made. Clones that are inside the checkout already stay there until they are gone."""
    if layout.clones.is_symlink():
        take_over(layout)
        return
    state, home = layout.state.resolve(), _home_of_clones().resolve()
    if inside := bool(checkout and state.is_relative_to(checkout)):
        durable.create(layout.state / _KEEPS_PYTEST_OUT[0], _KEEPS_PYTEST_OUT[1])
    if inside or (_is_hidden(state) and not _is_hidden(home)):
        with contextlib.suppress(OSError):
            layout.clones.rmdir()
        if not os.path.lexists(layout.clones) and not (checkout and home.is_relative_to(checkout)):
            # Without a home to write in they stay inside, and `checks/` looks at what that lets in.
            with contextlib.suppress(OSError):
                _link_new_folder(layout)


def take_over(layout: Layout) -> None:
    """A workspace that was moved keeps its clones. One that was copied gets copies, so that two never share a clone."""
    if not layout.clones.is_symlink():
        return
    clones = layout.clones.resolve()
    durable.make_folder(clones)
    owner = owner_of(clones.parent)
    if owner is None or owner == layout.root:
        return
    if (owner / "state/clones").resolve() != clones or owner.resolve() == layout.root.resolve():
        _note_owner(layout, clones.parent)
        return
    folder = _new_folder(layout)
    shutil.copytree(clones, folder / "clones", symlinks=True, dirs_exist_ok=True)
    draft = layout.state / f".clones-{os.getpid()}"
    draft.symlink_to(folder / "clones")
    draft.replace(layout.clones)
    durable.sync_folder(layout.state)


def clones_left_by(layout: Layout) -> list[Path]:
    """The clones of a workspace that has lost its link to them."""
    folders = (folder for folder in _home_of_clones().glob("*") if owner_of(folder) == layout.root)
    return sorted(clone for folder in folders for clone in folder.glob("clones/[!.]*") if "@" not in clone.name)


def _home_of_clones() -> Path:
    named = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (named if named.is_absolute() and not _is_hidden(named) else Path.home()) / "reconcile-clones"


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _link_new_folder(layout: Layout) -> None:
    folder = _new_folder(layout)
    try:
        layout.clones.symlink_to(folder / "clones")
    except FileExistsError:
        shutil.rmtree(folder)  # Another task's job was quicker.
    durable.sync_folder(layout.state)


def _new_folder(layout: Layout) -> Path:
    durable.make_folder(_home_of_clones())
    folder = Path(tempfile.mkdtemp(prefix=f"{layout.root.name[:40].lstrip('.')}-", dir=_home_of_clones()))
    shutil.copymode(layout.state, folder)
    _note_owner(layout, folder)
    durable.make_folder(folder / "clones")
    durable.sync_folder(folder.parent)
    return folder


def _note_owner(layout: Layout, folder: Path) -> None:
    durable.replace(folder / OWNER_FILE, bytes(layout.root), sync=True)
