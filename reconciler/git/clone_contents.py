"""Tells the work in a clone from what was lent to it or made by `setup`, and takes the snapshot of that work.

Once an agent has been in a clone, no git of ours runs on its `.git` again. What we need to know about it is kept in
notes, in a folder beside it that the sandbox does not let the agent write.
"""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from reconciler.checks.model.evidence import Violation
from reconciler.config.compiled import Scope
from reconciler.config.guards.globs import broken_rule
from reconciler.config.guards.text import one_line, printable
from reconciler.files import Unreadable, open_regular, read_tail
from reconciler.git.ignored import IgnoredFiles, content_of, without_caches
from reconciler.git.repository import Repository
from reconciler.git.risk import added_lines
from reconciler.git.staging import stage
from reconciler.git.touched import Baseline, open_baseline
from reconciler.store.migrations.files import is_unchanged_by_an_old_note

TEXT_BYTES_MAX = 1024 * 1024


class WorkingTree(NamedTuple):
    tree: str
    left_out: list[Violation]
    """Edits that no tree can hold."""
    obstacle: str = ""
    """Why some of those could not be read or filtered. A person can put that right, and nothing is then lost."""


class CloneContents:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self.folder = folder
        self._repository = repository
        self._notes = _notes_of(folder)

    @property
    def base(self) -> str | None:
        """The commit that it began from, or None unless it was made to the end."""
        note = self._notes / "base"
        return note.read_text() if note.exists() and self.folder.is_dir() else None

    @property
    def for_person(self) -> bool | None:
        """Whether it was made for a person, so that no agent's code has written its `.git`. None if it does not say."""
        return self._note("for-person")

    @property
    def lacks_setup(self) -> bool:
        """Whether `setup` was not run on the files that it began with, or failed on them."""
        return self._note("set-up") is False

    @property
    def submodules(self) -> dict[str, str]:
        """By their paths, with the git directory that each borrows its objects from."""
        return self._note("submodules") or {}

    @property
    def is_half_made(self) -> bool:
        """Whether we began to make it and did not get to the end, so that nobody has worked in it."""
        return self._notes.is_dir() and self.base is None

    def snapshot(self, scope: Scope | None = None) -> WorkingTree:
        """The files as they are, committed or not, under the attributes of the base."""
        with self._locked(), self._baseline() as baseline:
            (self._notes / "lean").unlink(missing_ok=True)
            self._pass_over_lent(baseline)
            touched = self._work(baseline, scope)
            present, gone = ([path for path in touched if touched[path] == kind] for kind in ("present", "gone"))
            unfiltered = stage(baseline, present, gone)
            tree = baseline.git.text("write-tree")
        strays = {path: kind for path, kind in touched.items() if kind not in ("present", "gone")}
        unreadable = f"cannot be read; make it yours in {self.folder}, or remove it"
        obstacles = unfiltered | {path: unreadable for path, kind in strays.items() if kind == "unreadable"}
        strays |= dict.fromkeys(unfiltered, "unfiltered")
        left_out = [Violation(path=printable(path.rstrip("/")), rule=kind) for path, kind in sorted(strays.items())]
        return WorkingTree(tree, left_out, next((f"{one_line(path)} {why}" for path, why in obstacles.items()), ""))

    def files_left_out(self) -> list[str]:
        """What has been made or edited in it that no snapshot holds, and that is no cache."""
        with self._locked(), self._baseline() as baseline:
            work, lent = self._work(baseline), self._lent_folders()
            made = {*self._generated(baseline.ignored), *(self._note("by-products") or ())}
            others = (path for path in without_caches(baseline.untracked) if path not in work)
            new = [p for p in others if self._is_newer(p) or not (p in made or f"{p}/".startswith(lent))]
            return new + [path for path, kind in work.items() if kind not in ("present", "gone")]

    @contextlib.contextmanager
    def _locked(self) -> Generator[None]:
        """`trim` runs beside whatever the change does next."""
        descriptor = os.open(self._notes, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _work(self, baseline: Baseline, scope: Scope | None = None) -> dict[str, str]:
        """What is touched or has been written under an ignored name, less what is only as `setup` has left it."""
        touched, by_products = self._touched(baseline), self._note("by-products") or dict[str, str]()

        def is_chosen(path: str) -> bool:
            # An agent's `git commit -a` takes along a lock file that it may not change, through no fault of its own.
            is_allowed = not (scope and broken_rule(path, scope.paths, scope.forbidden_paths))
            return path in baseline.staged and (is_allowed or bool(self.for_person))

        work = {
            path: kind
            for path, kind in touched.items()
            if path not in by_products or not self._is_as_left(path, by_products[path]) or is_chosen(path)
        }
        return work | dict.fromkeys(self._ignored_work(baseline, work), "present")

    def _ignored_work(self, baseline: Baseline, work: dict[str, str]) -> set[str]:
        lent = self._lent_folders()
        rules = {path: rule for path, rule in baseline.ignored.items() if not f"{path}/".startswith(lent)}
        chosen = baseline.ignored.keys() & (self._note("carried") or ())
        if not rules:
            return chosen
        # `git add -f` on a folder also takes the caches in it.
        chosen |= baseline.staged.intersection(without_caches(rules))
        visible = {*baseline.entries, *work}

        def as_checked_out(path: str) -> bytes:
            return self._repository.blob(baseline.entries[path].split()[1]) if path in baseline.entries else b""

        def added_texts() -> dict[str, bytes]:
            paths = [path for path in (*work, *chosen) if work.get(path, "present") == "present"]
            return {path: added_lines(as_checked_out(path), content_of(self.folder / path)) for path in paths}

        generated = self._generated(rules)
        others = {path: rule for path, rule in rules.items() if path not in generated}
        return chosen | IgnoredFiles(self.folder, others, visible).written(added_texts)

    def _generated(self, ignored: Iterable[str]) -> set[str]:
        """The ignored files that `setup` made. Where no note names them, they are those that are older than it."""
        noted: list[str] | None = self._note("generated")
        return {path for path in ignored if not self._is_newer(path)} if noted is None else set(noted)

    def _is_newer(self, path: str) -> bool:
        """Whether it has been written since the clone was made."""
        with contextlib.suppress(OSError):
            return os.lstat(self.folder / path).st_mtime_ns > (self._notes / "by-products").stat().st_mtime_ns
        return False

    def _touched(self, baseline: Baseline) -> dict[str, str]:
        """Each path that may differ from the base: present, gone, or the rule that keeps it out of any tree."""
        sources, lent = self.submodules, self._lent_folders()
        unreadable = baseline.make_readable()
        touched = baseline.touched(filled=sources)
        for path, source in sources.items():
            if any(f"{path}/".startswith(f"{other}/") for other, kind in touched.items() if kind == "submodule"):
                continue  # It is gone, or something else is in its place.
            nested = [other.removeprefix(f"{path}/") for other in sources if other.startswith(f"{path}/")]
            folder, index = self.folder / path, self._index_of(path)
            with Repository(Path(source)) as repository, open_baseline(repository, folder, index) as inner:
                edits = inner.touched(filled=nested)
                edited = [name for name in inner.really_changed(edits) if name in inner.entries]
                new = [f"{path}/{name}" for name in edits if name not in inner.entries]
            # What a build leaves in a submodule is often ignored by the project that builds it.
            touched |= dict.fromkeys([*(f"{path}/{name}" for name in edited), *baseline.unignored(new)], "submodule")
        hiding = [path for path in unreadable if baseline.tracks(path)] + baseline.unignored(unreadable)
        folders = tuple(path for path in hiding if path.endswith("/"))
        touched = {path: kind for path, kind in touched.items() if not path.startswith(folders)}
        touched |= dict.fromkeys(hiding, "unreadable")
        # The base may not ignore what was lent or installed.
        new = touched.keys() - baseline.entries.keys() - set(self._note("carried") or ())
        nobodys = {path for path in new if f"{path}/".startswith(lent)}
        return {path: kind for path, kind in touched.items() if path not in nobodys}

    def _index_of(self, submodule: str) -> Path:
        """As it was when the files had been checked out."""
        name = f"index-{hashlib.sha256(os.fsencode(submodule)).hexdigest()[:16]}" if submodule else "index"
        return self._notes / name

    def _baseline(self) -> contextlib.AbstractContextManager[Baseline]:
        return open_baseline(self._repository, self.folder, self._index_of(""))

    def _pass_over_lent(self, baseline: Baseline) -> None:
        baseline.pass_over(self._note("lent") or (), self._note("carried") or ())

    def _lent_folders(self) -> tuple[str, ...]:
        """What was lent or installed. Each name ends with a slash, a file's too."""
        return tuple(f"{name}/" for name in self._note("lent") or ())

    def _note(self, name: str) -> Any:
        """None if the clone has no such note."""
        note = self._notes / name
        try:
            return json.loads(note.read_text()) if note.exists() else None
        except ValueError:
            if self.base:
                raise
            return None  # Notes are synced only when the clone is whole, so a power cut before that can tear them.

    def _write_notes(self, notes: dict[str, object]) -> None:
        for name, value in notes.items():
            (self._notes / name).write_text(json.dumps(value))

    def _digest(self, path: str) -> str:
        """Stands for a file's content, or a link's target. It is empty where there is nothing."""
        file = self.folder / path
        try:
            if file.is_symlink():
                return hashlib.sha256(os.readlink(bytes(file))).hexdigest()
            with open(open_regular(file), "rb") as content:
                return hashlib.file_digest(content, "sha256").hexdigest()
        except (OSError, Unreadable):
            return "other" if os.path.lexists(file) else ""

    def _is_as_left(self, path: str, noted: str) -> bool:
        return noted == self._digest(path) or is_unchanged_by_an_old_note(self.folder / path, noted)


def _notes_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}@notes")


def setup_failure_in(folder: Path) -> str:
    """How `setup` failed on the earlier work in this clone: one line, and then its output. Empty if it did not."""
    return read_tail(_notes_of(folder) / "setup-failure", TEXT_BYTES_MAX)
