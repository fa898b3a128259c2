"""Finds the files that may have changed since a checkout was made, from the index that we kept then.

No git is run on the checkout's own `.git`, and its ignore files count only as they were in that index.
"""

import contextlib
import filecmp
import os
import re
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Collection, Generator, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from reconciler.files import Unreadable, read_regular
from reconciler.git.command import Git, GitFailed, nul_separated
from reconciler.git.filters import with_filters
from reconciler.git.ignored import rules_covering
from reconciler.git.repository import SUBMODULE, Repository

_CACHE_SIGNS = ("CACHEDIR.TAG", "pyvenv.cfg")
_PASSED_OVER_MAX = 500  # Each is an argument, and is compared with every folder.
_INDEX_BYTES_MAX = 256 * 1024 * 1024
# A folder is opened as it is met, so that `find` can go on into it. What is still closed then is somebody else's.
_MAKE_READABLE = (
    *("-name", ".git", "-prune", "-o"),
    *("-type", "d", "(", "!", "-readable", "-o", "!", "-executable", ")"),
    *("!", "(", "-exec", "chmod", "u+rx", "{}", ";", "-readable", "-executable", ")", "-prune", "-printf", r"%P/\0"),
    *("-o", "-type", "f", "!", "-readable"),
    *("!", "(", "-exec", "chmod", "u+r", "{}", ";", "-readable", ")", "-printf", r"%P\0"),
)


class Baseline:
    """Its `git` works on a copy of the index, with the operator's attributes and without their filters."""

    def __init__(self, repository: Repository, folder: Path, index: Path, scratch: Path) -> None:
        self.repository, self.folder, self.scratch = repository, folder, scratch
        if folder.is_dir() and not os.access(folder, os.R_OK | os.X_OK):
            folder.chmod(folder.stat().st_mode | stat.S_IRUSR | stat.S_IXUSR)  # Git cannot even start in a closed one.
        self._checked_out_ns = index.stat().st_mtime_ns
        shutil.copyfile(index, scratch / "index")
        # Git keeps whole seconds, so it would read every file of the checkout's last second. With an index
        # that seems newer it reads none, and `_changed_since_checkout` looks at that second instead.
        os.utime(scratch / "index", (0, time.time() + 2))
        repository.make_git_folder(scratch / "git", "refs/heads/none", bare=True)
        self.attributes = scratch / "git/info/attributes"
        """What this says outranks every `.gitattributes`."""
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(repository.git_folder / "info/attributes", self.attributes)
        self.git = repository.objects.using(GIT_DIR=scratch / "git", GIT_INDEX_FILE=scratch / "index").on_files(folder)
        self.passed_over: list[str] = []
        """The folders that are not looked into. Each name ends with a slash."""

    def pass_over(self, folders: Iterable[str], wanted: Collection[str]) -> None:
        """Call this first, with folders in which nothing new counts. Those with a tracked or `wanted` path stay in."""
        real = tuple(f"{name}/" for name in dict.fromkeys(folders) if stat.S_ISDIR(_mode_of(self.folder / name)))
        held = [path for path in (*self.entries, *wanted) if path.startswith(real)]
        self.passed_over = [name for name in real if not any(path.startswith(name) for path in held)][:_PASSED_OVER_MAX]

    @cached_property
    def entries(self) -> dict[str, str]:
        """The mode, blob and stage of each tracked path."""
        return _entries_of(self.git)

    @cached_property
    def untracked(self) -> list[str]:
        """Ignored files are among them. A repository of its own is one name, which ends with a slash."""
        rules = (f"--exclude=/{_literal(name)}" for name in self.passed_over)
        return self.git.fields("ls-files", "-z", "--others", *rules)

    @cached_property
    def ignored(self) -> dict[str, str]:
        """The rule of each untracked path that is ignored."""
        return self._rules_covering(self.untracked)

    @cached_property
    def staged(self) -> set[str]:
        """The paths that have been added, changed or removed in the checkout's own index, as before a commit.

        An index is only data, so a copy of it is read with our git directory. One that is unreadable has none.
        """
        own = self.folder / ".git"
        try:
            for file in (own / "index", *list(own.glob("sharedindex.*"))[:10]):
                (self.scratch / "git" / file.name).write_bytes(read_regular(file, _INDEX_BYTES_MAX))
            theirs = _entries_of(self.git.using(GIT_INDEX_FILE=self.scratch / "git/index"))
        except (FileNotFoundError, PermissionError, Unreadable, GitFailed):
            return set()
        return {path for path, _ in theirs.items() ^ self.entries.items()}

    def tracks(self, path: str) -> bool:
        """A folder's name ends with a slash."""
        return path in self.entries or (path.endswith("/") and any(name.startswith(path) for name in self.entries))

    def make_readable(self) -> list[str]:
        """Git takes a folder that it cannot read for an empty or unchanged one. Returns what stays closed."""
        paths = (_literal(f"{self.folder}/{name.rstrip('/')}") for name in self.passed_over)
        pruned = [word for path in paths for word in ("-type", "d", "-path", path, "-prune", "-o")]
        done = subprocess.run(["find", "-H", self.folder, *pruned, *_MAKE_READABLE], capture_output=True)
        return os.fsdecode(done.stdout).split("\0")[:-1]

    def touched(self, filled: Collection[str]) -> dict[str, str]:
        """Each path as present, gone, submodule or nested_repository. `filled` submodules are not looked into."""
        git = self.git
        if suspects := [f"{self.entries[path]}\t{path}" for path in self._changed_since_checkout()]:
            # Entered anew, they lose their times and sizes, so git no longer takes them for unchanged.
            git.run("update-index", "-z", "--index-info", stdin=nul_separated(suspects))
        fields = git.fields("diff-files", "-z", "--name-status", "--no-renames", "--ignore-submodules=all")
        touched = {p: "gone" if how == "D" else "present" for how, p in zip(fields[::2], fields[1::2], strict=True)}
        for path in _without_caches(self.untracked):
            if path not in self.ignored:
                touched[path] = "nested_repository" if path.endswith("/") else "present"
        for path in (path for path, entry in self.entries.items() if entry.startswith(SUBMODULE)):
            if not (self.folder / path).is_dir() or (self.folder / path).resolve() != self.folder.resolve() / path:
                touched[path] = "submodule"
            elif path not in filled:
                touched |= dict.fromkeys(self.unignored(list(self._files_under(path))), "submodule")
        return touched

    def _changed_since_checkout(self) -> Iterator[str]:
        """By the time of the last change to each file's inode, which no program can set. A backup moves it too."""
        top = f"{self.folder}/"
        for path in self.entries:
            try:
                if os.lstat(top + path).st_ctime_ns >= self._checked_out_ns:
                    yield path
            except OSError:
                continue  # Git names what is gone.

    def really_changed(self, paths: Iterable[str]) -> list[str]:
        """Those of the paths that are not what checking them out gives, in content or in mode."""
        paths = list(paths)
        tracked = [path for path in paths if path in self.entries and not self.entries[path].startswith(SUBMODULE)]
        if not tracked:
            return paths
        with tempfile.TemporaryDirectory(dir=self.scratch) as original:
            git = with_filters(self.repository, self.git.on_files(Path(original)))
            git.run("checkout-index", "-z", "--stdin", stdin=nul_separated(tracked))
            same = {path for path in tracked if _alike(Path(original, path), self.folder / path)}
        return [path for path in paths if path not in same]

    def unignored(self, paths: list[str]) -> list[str]:
        ignored = self._rules_covering(paths)
        return [path for path in paths if path not in ignored]

    def _rules_covering(self, paths: list[str]) -> dict[str, str]:
        """A link also counts as a folder, since one that is named `node_modules` stands in for that folder."""
        if not paths:
            return {}
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            git = self.git.on_files(Path(folder))
            files = [path for path in self.entries if f"/{path}".endswith("/.gitignore")]
            git.run("checkout-index", "-z", "--stdin", stdin=nul_separated(files))
            links = [f"{path}/" for path in paths if os.path.islink(f"{self.folder}/{path}")]
            rules = rules_covering(self.repository, git, paths + links)
        return {path: rule for path in paths if (rule := rules.get(path) or rules.get(f"{path}/"))}

    def _files_under(self, path: str) -> Iterator[str]:
        for folder, folders, names in os.walk(self.folder / path):
            folders[:] = [name for name in folders if name != ".git"]
            yield from (os.path.relpath(f"{folder}/{name}", self.folder) for name in names if name != ".git")


@contextlib.contextmanager
def open_baseline(repository: Repository, folder: Path, index: Path) -> Generator[Baseline]:
    """Its scratch folder is beside the index, on the clone's file system, so that files can be linked into it."""
    with tempfile.TemporaryDirectory(dir=index.parent) as scratch:
        yield Baseline(repository, folder, index, Path(scratch))


def _mode_of(path: Path) -> int:
    try:
        return path.lstat().st_mode
    except OSError:
        return 0


def _literal(path: str) -> str:
    """A pattern for git or `find` that matches only this path."""
    return re.sub(r"([\\*?\[ ])", r"\\\1", path)


def _entries_of(git: Git) -> dict[str, str]:
    rows = (row.partition("\t") for row in git.fields("ls-files", "-z", "--stage"))
    return {path: entry for entry, _, path in rows}


def _alike(one: Path, other: Path) -> bool:
    try:
        kinds = {(stat.S_IFMT(mode), mode & stat.S_IXUSR) for mode in (one.lstat().st_mode, other.lstat().st_mode)}
        if len(kinds) > 1:
            return False
        return one.readlink() == other.readlink() if one.is_symlink() else filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def _without_caches(new: list[str]) -> list[str]:
    """Tools such as pytest, ruff and venv make folders that ignore themselves, so few projects list them."""
    known = set(new)
    folders = [path.removesuffix(".gitignore") for path in new if path.endswith("/.gitignore")]
    caches = tuple(folder for folder in folders if any(folder + sign in known for sign in _CACHE_SIGNS))
    return [path for path in new if not path.startswith(caches)]
