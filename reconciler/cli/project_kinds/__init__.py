"""Tells from a project's files how it is installed and tested, for `init` to write as `setup`, `verify` and `tests`.

Each kind installs into the clone and never uses an environment of the operator's, so its checks see the change with
or without a sandbox. It installs in the way that refuses a stale lock file, and asks its runner for JUnit XML where
that takes no edit of the project. What it cannot do, it says in a note.

`project.py` reads the files. `python.py`, `node.py` and `others.py` each have a function for a kind, which gives None
for a project of another. A file that cannot be read counts as absent: `doctor --trial` is what proves the guess.
"""

import os
from pathlib import Path

from reconciler.cli.project_kinds.node import node
from reconciler.cli.project_kinds.others import bundler, cargo, go, gradle, make, maven
from reconciler.cli.project_kinds.project import Command, Kind, Project
from reconciler.cli.project_kinds.python import python

__all__ = ["Command", "Kind", "Project", "kinds_of"]


def kinds_of(folder: Path) -> list[Kind]:
    """The kinds that have tests. A Makefile serves where no language names any, after what that language installs."""
    if not os.path.isdir(folder):
        return []
    project = Project(folder)
    found = [kind for detect in (python, node, cargo, go, maven, gradle, bundler) if (kind := detect(project))]
    return [kind for kind in found if kind.verify] or [*found, *filter(None, [make(project)])]
