"""Stores a clone's changed files, as `git add` would.

Line endings and encodings follow the attributes as the change leaves them. Filters are treated with more care: a change
may put a file under one of the operator's filters, as `git lfs track` does, and can never take one out. A file whose
filter is missing or fails is not stored at all: it may be one that must only ever be pushed encrypted.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Generator

from reconciler.git import lfs
from reconciler.git.command import Git, GitFailed, nul_separated
from reconciler.git.filters import LFS, drivers_of, filters_on, with_filters
from reconciler.git.touched import Baseline

_UNCONVERTED = ".gitattributes !working-tree-encoding -ident !filter"
_SOUGHT_MAX = 10


def stage(baseline: Baseline, present: list[str], gone: list[str]) -> dict[str, str]:
    """Brings the baseline's index up to date. Returns each path that it could not store, with the reason."""
    # Files are read from a folder without attributes, so git takes those of the index, which change last.
    (staging := baseline.scratch / "files").mkdir()
    git = with_filters(baseline.repository, baseline.git.on_files(staging), storing=True)
    attributes = {path for path in present if os.path.basename(path) == ".gitattributes"}
    files = [path for path in present if path not in attributes]
    regular = [path for path in files if not os.path.islink(f"{baseline.folder}/{path}")]
    filtered = filters_on(git, regular) if regular else {}
    if any(os.path.basename(path) == ".gitattributes" for path in (*present, *gone)):
        filtered = _filters_added(baseline, git, attributes, regular) | filtered
    # Attributes must not rewrite a file that was only touched, as by a backup or by `chown`.
    plain = baseline.really_changed(path for path in files if path not in filtered)
    unfiltered: dict[str, str] = {}
    for name in sorted(set(filtered.values())):
        unfiltered |= _add_filtered(baseline, git, name, [path for path in filtered if filtered[path] == name])
    with _overruled(baseline, _UNCONVERTED):
        _add(baseline, git, attributes)
    if gone:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(gone))
    return unfiltered | _add_plain(baseline, git, plain)


def _add_plain(baseline: Baseline, git: Git, paths: list[str]) -> dict[str, str]:
    """Git refuses them all for one that is a pipe, or is not in its encoding. Halving finds it, and stores the rest."""
    held, groups = dict[str, str](), [paths]
    while groups:
        group = groups.pop()
        try:
            _add(baseline, git, group)
        except GitFailed as error:
            if len(group) == 1 or len(held) >= _SOUGHT_MAX:
                held |= dict.fromkeys(group, f"cannot be stored ({error}); put it right in {baseline.folder}")
            else:
                groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    return held


def _filters_added(baseline: Baseline, git: Git, attributes: set[str], paths: list[str]) -> dict[str, str]:
    """What the changed attributes ask for, of the filters that the operator has."""
    shutil.copyfile(baseline.scratch / "index", index := baseline.scratch / "proposed")
    (folder := baseline.scratch / "attributes").mkdir()
    git = git.using(GIT_INDEX_FILE=index).on_files(folder)
    with _overruled(baseline, _UNCONVERTED):
        _add(baseline, git, attributes)
    known = {LFS, *drivers_of(baseline.repository)}
    return {path: name for path, name in filters_on(git, paths).items() if name in known}


def _add_filtered(baseline: Baseline, git: Git, name: str, paths: list[str]) -> dict[str, str]:
    try:
        # A filter may give another result each time, so a file that is as it was must not pass through it.
        paths = baseline.really_changed(paths)
        if name not in drivers_of(baseline.repository):
            cure = "run `git lfs install`" if name == LFS else f"set filter.{name}.clean and filter.{name}.smudge"
            return dict.fromkeys(paths, f"needs the git filter {name}, which is not set up; {cure} in the repository")
        pointers = [path for path in paths if name == LFS and _is_edited_pointer(baseline, path)]
        with _overruled(baseline, f"* filter={name}"):
            _add(baseline, git, [path for path in paths if path not in pointers])
    except GitFailed as error:
        return dict.fromkeys(paths, f"needs the git filter {name}, which fails: {error}")
    return dict.fromkeys(pointers, f"was edited as a Git LFS pointer; put its real content in {baseline.folder}")


def _is_edited_pointer(baseline: Baseline, path: str) -> bool:
    """Where the operator's settings skip downloads, a clone has pointers in place of the content."""
    with open(baseline.folder / path, "rb") as file:
        start = file.read(2048)
    return start.startswith(lfs.POINTER_START) and not lfs.stored_file(baseline.scratch, start)


def _add(baseline: Baseline, git: Git, paths: Collection[str]) -> None:
    for folder in set(map(os.path.dirname, paths)):
        (git.folder / folder).mkdir(parents=True, exist_ok=True)
    for path in paths:  # There may be tens of thousands, and `pathlib` would take most of the time.
        link = f"{git.folder}/{path}"
        with contextlib.suppress(FileNotFoundError):
            os.unlink(link)
        os.link(f"{baseline.folder}/{path}", link, follow_symlinks=False)
    if paths:
        git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(sorted(paths)))


@contextlib.contextmanager
def _overruled(baseline: Baseline, rule: str) -> Generator[None]:
    before = baseline.attributes.read_bytes() if baseline.attributes.exists() else b""
    baseline.attributes.write_bytes(before + os.fsencode(f"\n{rule}\n"))
    try:
        yield
    finally:
        baseline.attributes.write_bytes(before)
