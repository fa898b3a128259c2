"""A private clone, and the snapshot of its files.

Once an agent has been in a clone, its `.git` is never used again. What we need to know about it is kept in a folder
beside it, which the sandbox does not let the agent write.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from reconciler import durable
from reconciler.git.command import Git, nul_separated
from reconciler.git.fresh_clone import TargetTip, check_out, remove_checkout, remove_folder
from reconciler.git.lending import lend
from reconciler.git.repository import SUBMODULE, Repository
from reconciler.guards.text import printable
from reconciler.model.evidence import Violation
from reconciler.process import linux

_REMOVAL_PATIENCE_S = 0.1
_CACHE_SIGNS = ("CACHEDIR.TAG", "pyvenv.cfg")


class WorkingTree(NamedTuple):
    tree: str
    left_out: list[Violation]
    """Edits that no tree can hold."""


class Clone:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self.folder = folder
        self._repository = repository
        self._notes = folder.with_name(f"{folder.name}@notes")

    @property
    def base(self) -> str | None:
        """The commit that it began from, or None unless it was made to the end."""
        note = self._notes / "base"
        return note.read_text() if note.exists() and self.folder.is_dir() else None

    def create(
        self,
        base: str,
        branch: str,
        target: str,
        tree: str | None = None,
        setup: Callable[[], object] | None = None,
        *,
        remote: str | None = None,
        lent: Iterable[Path] = (),
    ) -> None:
        """`tree` is earlier work, which appears as uncommitted changes. What is `lent` or set up is nobody's work."""
        self.remove()
        git = check_out(self._repository, self.folder, base, branch, TargetTip(target, base, remote))
        self._notes.mkdir()
        shutil.copyfile(self.folder / ".git/index", self._notes / "index")
        if tree:
            git.run("read-tree", "--reset", "-u", tree)
            git.run("reset", "--quiet")
        (self._notes / "lent").write_text(json.dumps(lend(self._repository, self.folder, lent)))
        by_products: dict[str, str] = {}
        if setup:
            before = self._touched_now() if tree else set[str]()
            setup()
            by_products = {path: self._signature(path) for path in self._touched_now() - before}
        (self._notes / "by-products").write_text(json.dumps(by_products))
        # After a power cut, a file that never reached the disk would pass for an agent's edit.
        linux.sync_filesystem(self.folder)
        durable.replace(self._notes / "base", base.encode(), sync=True)
        durable.sync_folder(self._notes)

    def remove(self, trash: Path | None = None) -> None:
        """With a trash folder, what is not gone in a moment is moved there, so that nobody waits for it."""
        with contextlib.suppress(FileNotFoundError):
            (self._notes / "base").unlink()
            durable.sync_folder(self._notes)
        if trash:
            with contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run(["rm", "-rf", "--", self.folder], capture_output=True, timeout=_REMOVAL_PATIENCE_S)
            if os.path.lexists(self.folder) and self.folder.lstat().st_dev == trash.parent.stat().st_dev:
                durable.move_aside(self.folder, trash, os.urandom(8).hex())
        remove_checkout(self.folder)
        remove_folder(self._notes)
        with contextlib.suppress(FileNotFoundError):
            durable.sync_folder(self.folder.parent)

    def snapshot(self) -> WorkingTree:
        """The files as they are, committed or not, under the ignore rules and attributes of the base."""
        by_products: dict[str, str] = json.loads((self._notes / "by-products").read_text())
        with self._own_index() as (git, scratch):
            touched = {
                path: kind
                for path, kind in self._touched(git, scratch).items()
                if path not in by_products or by_products[path] != self._signature(path)
            }
            present = [path for path, kind in touched.items() if kind == "present"]
            self._stage(git, scratch / "files", present, [path for path, kind in touched.items() if kind == "gone"])
            strays = sorted((path, kind) for path, kind in touched.items() if kind not in ("present", "gone"))
            left_out = [Violation(path=printable(path.rstrip("/")), rule=kind) for path, kind in strays]
            return WorkingTree(git.text("write-tree"), left_out)

    def _stage(self, git: Git, staging: Path, present: list[str], gone: list[str]) -> None:
        """Files are read from a folder without attributes, so git takes those of the index, which change last."""
        staging.mkdir()
        git = git.on_files(staging)
        attributes = [path for path in present if Path(path).name == ".gitattributes"]

        def add(paths: set[str]) -> None:
            for path in paths:
                (staging / path).parent.mkdir(parents=True, exist_ok=True)
                os.link(self.folder / path, staging / path, follow_symlinks=False)
            git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(sorted(paths)))

        add(set(present) - set(attributes))
        if attributes:
            unconverted = self._repository.scratch / "info/attributes"  # It outranks what these say of themselves.
            unconverted.write_text(".gitattributes !working-tree-encoding -ident\n")
            add(set(attributes))
            unconverted.unlink()
        if gone:
            git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(gone))

    @contextlib.contextmanager
    def _own_index(self) -> Generator[tuple[Git, Path]]:
        with tempfile.TemporaryDirectory(dir=self._notes) as scratch:
            index = Path(scratch, "index")
            shutil.copyfile(self._notes / "index", index)
            # Git keeps whole seconds, so it would read every file of the checkout's last second. With an index
            # that seems newer it reads none, and `_changed_since_checkout` looks at that second instead.
            os.utime(index, (0, time.time() + 2))
            yield self._repository.objects.using(GIT_INDEX_FILE=index).on_files(self.folder), Path(scratch)

    def _touched_now(self) -> set[str]:
        with self._own_index() as (git, scratch):
            return set(self._touched(git, scratch))

    def _touched(self, git: Git, scratch: Path) -> dict[str, str]:
        """Each path that may differ from the base: present, gone, or in a submodule or nested_repository."""
        entries = git.fields("ls-files", "-z", "--stage")
        if suspects := list(self._changed_since_checkout(entries)):
            # Entered anew, they lose their times and sizes, so git no longer takes them for unchanged.
            git.run("update-index", "-z", "--index-info", stdin=nul_separated(suspects))
        fields = git.fields("diff-files", "-z", "--name-status", "--no-renames", "--ignore-submodules=all")
        touched = {p: "gone" if how == "D" else "present" for how, p in zip(fields[::2], fields[1::2], strict=True)}
        rules = [entry.partition("\t")[2] for entry in entries if entry.endswith(("\t.gitignore", "/.gitignore"))]
        new = _without_caches(git.fields("ls-files", "-z", "--others"))
        for path in self._unignored(git, scratch, rules, self._without_lent(new)):
            touched[path] = "nested_repository" if path.endswith("/") else "present"
        for path in (entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)):
            if (self.folder / path).is_dir() and not (self.folder / path).is_symlink():
                touched |= dict.fromkeys(self._files_under(path), "submodule")
            else:
                touched[path] = "submodule"
        return touched

    def _without_lent(self, new: list[str]) -> list[str]:
        """The operator ignores these, and the base may not."""
        note = self._notes / "lent"  # A clone of an earlier release has none.
        lent = tuple(f"{name}/" for name in json.loads(note.read_text())) if note.exists() else ()
        return [path for path in new if not f"{path}/".startswith(lent)]

    def _changed_since_checkout(self, entries: Iterable[str]) -> Iterator[str]:
        """By the time of the last change to each file's inode, which no program can set."""
        checked_out_ns, top = (self._notes / "index").stat().st_ctime_ns, f"{self.folder}/"
        for entry in entries:
            try:
                if os.lstat(top + entry.partition("\t")[2]).st_ctime_ns >= checked_out_ns:
                    yield entry
            except OSError:
                continue  # Git names what is gone.

    def _unignored(self, git: Git, scratch: Path, rules: list[str], paths: list[str]) -> list[str]:
        if not paths:
            return []
        (scratch / "rules").mkdir()
        git = git.on_files(scratch / "rules")
        git.run("checkout-index", "-z", "--stdin", stdin=nul_separated(rules))
        own = self._repository.git.text("config", "--type=path", "core.excludesFile", ok=(0, 1))
        own = own or os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
        asked = nul_separated(f"./{path}" for path in paths)  # A leading colon would be taken for a pathspec's magic.
        options = ("-c", f"core.excludesFile={own}", "check-ignore", "--no-index", "-z", "--stdin")
        ignored = set(git.fields(*options, stdin=asked, ok=(0, 1)))
        return [path for path in paths if f"./{path}" not in ignored]

    def _files_under(self, path: str) -> Iterator[str]:
        for folder, folders, names in os.walk(self.folder / path):
            folders[:] = [name for name in folders if name != ".git"]
            yield from (os.path.relpath(f"{folder}/{name}", self.folder) for name in names if name != ".git")

    def _signature(self, path: str) -> str:
        try:
            status = os.lstat(self.folder / path)
        except OSError:
            return ""
        return f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"


def _without_caches(new: list[str]) -> list[str]:
    """Tools such as pytest, ruff and venv make folders that ignore themselves, so few projects list them."""
    known = set(new)
    folders = [path.removesuffix(".gitignore") for path in new if path.endswith("/.gitignore")]
    caches = tuple(folder for folder in folders if any(folder + sign in known for sign in _CACHE_SIGNS))
    return [path for path in new if not path.startswith(caches)]
