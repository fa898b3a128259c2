"""Frees what a task has downloaded into its private home folder."""

import contextlib
import os
from pathlib import Path

from reconciler.agents.dialects import CLIS
from reconciler.git.fresh_clone import remove_folder


def remove_downloads(home: Path) -> None:
    """Remove all but the sessions of the vendors' CLIs, with which a retry goes on."""
    with contextlib.suppress(FileNotFoundError):
        home.chmod(0o700)  # Its agent may have changed that.
        for name in set(os.listdir(home)) - {f".{cli}" for cli in CLIS}:
            # A link is the agent's, and may lead anywhere.
            (os.unlink if os.path.islink(home / name) else remove_folder)(home / name)
