"""Keeps `state/` from vanishing, and from passing for a new workspace when it has.

`git clean -fdx` removes whatever is ignored, except another repository. So `state/` gets an empty git directory of its
own, and a line in `info/exclude`, without which `git add -A` would take it for a submodule.

Nothing stops `rm -r`. For that there is the witness: an empty file outside `state/`, which exists while there is live
work. It is touched only when work begins or has all ended, and it is looked for only when the ledger is missing.
"""

import contextlib
import os
import re
import zlib
from pathlib import Path

from reconciler import durable
from reconciler.files import read_tail
from reconciler.store.layout import Layout


class Witness:
    def __init__(self, layout: Layout) -> None:
        self._state = layout.state
        self._checkout = _checkout_around(layout.root)
        if self._checkout:
            top, git_folder = self._checkout
            # Workspaces can share a repository, and the name must still hold when that is moved.
            self.path = git_folder / "reconcile" / f"live-{zlib.crc32(bytes(layout.state.relative_to(top))):08x}"
        else:
            self.path = layout.memory / ".reconcile-live"

    def note(self, *, live: bool) -> None:
        """Needs the writer lock. A git directory that we cannot write is no reason to stop work."""
        with contextlib.suppress(OSError):
            if self._checkout and not (os.path.isdir(self.path.parent) and os.path.exists(self._state / ".git/HEAD")):
                self._keep_git_clean_out(*self._checkout)
            if live:
                self.path.parent.mkdir(exist_ok=True)
                self.path.touch()
            else:
                self.path.unlink(missing_ok=True)

    def _keep_git_clean_out(self, top: Path, git_folder: Path) -> None:
        common = git_folder / read_tail(git_folder / "commondir", 4096).removesuffix("\n")
        name = os.fsdecode(self._state.relative_to(top))
        pattern = os.fsencode("/" + re.sub(r"([\\*?\[])", r"\\\1", name).replace("\n", "?") + "/")
        (common / "info").mkdir(exist_ok=True)
        with open(common / "info/exclude", "a+b") as exclude:
            exclude.seek(0)
            if pattern not in exclude.read().splitlines():
                exclude.write(b"\n# agent-reconciler keeps its ledger here.\n%b\n" % pattern)
        for folder in (self._state / ".git/objects", self._state / ".git/refs", self.path.parent):
            folder.mkdir(parents=True, exist_ok=True)
        durable.replace(self._state / ".git/HEAD", b"ref: refs/heads/keeps-git-clean-out\n")


def _checkout_around(root: Path) -> tuple[Path, Path] | None:
    """The top of its files and its git directory. Asking git would cost every command a process."""
    for top in (root, *root.parents):
        if os.path.exists(top / ".git/HEAD"):
            return top, top / ".git"
        if (pointer := read_tail(top / ".git", 4096)).startswith("gitdir: "):
            return top, top / pointer.removeprefix("gitdir: ").removesuffix("\n")
    return None
