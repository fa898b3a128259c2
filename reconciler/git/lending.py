"""Lends a checkout the operator's ignored files that `include_ignored` names, such as `.env` or `.venv/`.

They are copied, so whatever an agent does to them reaches neither the operator nor a check.
"""

import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from reconciler.config.guards.globs import first_match
from reconciler.config.guards.text import one_line
from reconciler.errors import Refused
from reconciler.git.command import nul_separated
from reconciler.git.repository import Repository
from reconciler.store.context import Context, key_files


def to_lend(context: Context, repository: Repository, patterns: Sequence[str]) -> list[Path]:
    """The files and folders, relative to the top. Raises Refused if one of them holds the reconciler's own keys."""
    if not patterns or (top := repository.top) is None:
        return []
    layout = context.layout
    ours = [folder.resolve() for folder in (layout.state, layout.memory, layout.clones)]
    found: list[Path] = []
    for name in _ignored_matches(repository, top, patterns):
        real = (top / name).resolve()
        if any(real.is_relative_to(folder) or folder.is_relative_to(real) for folder in ours):
            continue
        if key := next((key for key in key_files(context) if key.resolve().is_relative_to(real)), None):
            raise Refused(
                f"repository.include_ignored would lend {key}, which holds the reconciler's own keys. "
                "Keep those in another file, or narrow include_ignored"
            )
        if real.exists() and not any(name.is_relative_to(other) for other in found):
            found.append(name)
    return found


def _ignored_matches(repository: Repository, top: Path, patterns: Sequence[str]) -> list[Path]:
    """A wildcard does not look inside an ignored folder unless the pattern names it, so `**/.env` stays quick."""
    git = repository.git.on_files(top)
    names = {name.rstrip("/") for name in git.fields("ls-files", "-z", "-oi", "--exclude-standard", "--directory")}
    for pattern in patterns:
        plain = pattern.removesuffix("/**").rstrip("/")
        if names.intersection(map(str, Path(plain).parents)):
            names.update(str(path.relative_to(top)) for path in top.glob(plain))
    # A folder's pattern also names a link that stands in for the folder.
    wanted = [*patterns, *(pattern.removesuffix("/**").rstrip("/") for pattern in patterns)]
    matches = sorted(name for name in names if first_match(wanted, name))
    asked = nul_separated(f"./{name}" for name in matches)
    return [Path(name) for name in git.fields("check-ignore", "-z", "--stdin", stdin=asked, ok=(0, 1))]


def lend(repository: Repository, folder: Path, names: Iterable[Path]) -> list[str]:
    """Returns the names that it has copied. A file that the commit has stays the commit's."""
    lent: list[str] = []
    for name in names:
        copy = folder / name
        if os.path.lexists(copy) or copy.parent.resolve() != folder.resolve() / name.parent:
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        source = (repository.top or repository.path) / name
        argv = ["cp", "-RH", "--preserve=mode,timestamps", "--reflink=auto", "--", source, copy]
        if (done := subprocess.run(argv, capture_output=True)).returncode:
            raise Refused(f"repository.include_ignored cannot lend {name}: {one_line(os.fsdecode(done.stderr))}")
        lent.append(str(name))
    return lent
