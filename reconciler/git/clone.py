"""A private clone, and the snapshot of its files.

Once an agent has been in a clone, no git of ours runs on its `.git` again. What we need to know about it is kept in a
folder beside it, which the sandbox does not let the agent write.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Generator, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from reconciler import durable
from reconciler.checks.model.evidence import Violation
from reconciler.config.compiled import Scope
from reconciler.config.guards.globs import broken_rule
from reconciler.config.guards.text import one_line, printable
from reconciler.files import Unreadable, open_regular, read_tail
from reconciler.git.command import nul_separated
from reconciler.git.filters import with_filters
from reconciler.git.fresh_clone import TargetTip, check_out, remove_checkout, remove_folder
from reconciler.git.ignored import IgnoredFiles, content_of, folders_of, ignored_in, without_caches
from reconciler.git.lending import lend
from reconciler.git.repository import ABSENT, Repository
from reconciler.git.staging import stage
from reconciler.git.touched import Baseline, open_baseline
from reconciler.merge.handlers.guard import added_lines
from reconciler.process import linux
from reconciler.sandbox.caches import private_folder

_REMOVAL_PATIENCE_S = 0.1
_LARGE_INDEX_BYTES = 1_000_000  # About 10,000 files, which take longer than that to remove.
_WORTH_TRIMMING_KB = 1024
_TEXT_BYTES_MAX = 1024 * 1024
_INSTALLATION = re.compile(r"((?:.*?/)??node_modules)/|(.+)/(?:pyvenv\.cfg|CACHEDIR\.TAG)$")


class CheckFailed(Exception):
    """`setup` has failed. The message says how, and `output` is the end of what the command printed."""

    def __init__(self, failure: str, output: str = "") -> None:
        super().__init__(failure)
        self.output = output


class WorkingTree(NamedTuple):
    tree: str
    left_out: list[Violation]
    """Edits that no tree can hold."""
    obstacle: str = ""
    """Why some of those could not be read or filtered. A person can put that right, and nothing is then lost."""


class Clone:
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

    def create(
        self,
        base: str,
        branch: str,
        target: str,
        tree: str | None = None,
        setup: Callable[[], object] | None = None,
        *,
        remote: str | None = None,
        lent: Collection[Path] = (),
        for_person: bool = False,
        needs_setup: bool = True,
    ) -> None:
        """`tree` is earlier work, which appears as uncommitted changes. What is `lent` or set up is nobody's work.

        If `setup` fails on earlier work, the base is set up in its place, and `setup_failure_in` tells why. If it fails
        on the base too, this raises CheckFailed. Without `needs_setup`, the clone stays as the first failure left it.
        """
        tip, failure = TargetTip(target, base, remote), ""
        earlier = self._repository.differences(base, tree) if tree else []
        carried = {each.path for each in earlier}
        added = {each.path: f"{each.new_mode} {each.new_blob}" for each in earlier if each.old_mode == ABSENT}
        # These are staged, since git would not show them otherwise.
        forced = [f"{added[path]}\t{path}" for path in ignored_in(self._repository, base, added)]
        nobodys = self._check_out(branch, tip, tree, forced, lent)
        try:
            if setup:
                with self._git_folders_restored() if for_person else contextlib.nullcontext():
                    setup()
        except CheckFailed as failed:
            failure = f"{failed}\n\n{failed.output}"
            if needs_setup and not earlier:
                raise
        if setup and tree and failure and needs_setup:
            nobodys = self._check_out(branch, tip, None, forced, lent)
            setup()
            self._lay_out(tree)
        self._write_notes({"carried": sorted(carried), "for-person": for_person, "set-up": bool(setup) and not failure})
        (self._notes / "setup-failure").write_text(failure, errors="replace")
        self._note_what_is_nobodys(nobodys, carried, was_set_up=bool(setup))
        # After a power cut, a file that never reached the disk would pass for an agent's edit.
        linux.sync_filesystem(self.folder)
        durable.replace(self._notes / "base", base.encode(), sync=True)
        durable.sync_folder(self._notes)

    def _check_out(
        self, branch: str, tip: TargetTip, tree: str | None, staged: list[str], lent: Iterable[Path]
    ) -> list[str]:
        """Returns the names that were lent."""
        self.remove()
        git, submodules = check_out(self._repository, self.folder, tip.commit, branch, tip)
        self._notes.mkdir()
        for path in ("", *submodules):
            shutil.copyfile(self.folder / path / ".git/index", self._index_of(path))
        self._write_notes({"submodules": {path: str(each) for path, each in submodules.items()}})
        if staged:
            git.run("update-index", "--add", "--replace", "-z", "--index-info", stdin=nul_separated(staged))
        if tree:
            self._lay_out(tree)
        return lend(self._repository, self.folder, lent)

    def _lay_out(self, tree: str) -> None:
        with self._baseline() as baseline:
            with_filters(self._repository, baseline.git).run("read-tree", "--reset", "-u", tree)

    @contextlib.contextmanager
    def _git_folders_restored(self) -> Generator[None]:
        """`setup` runs an agent's code, and a person's git would run the hooks and settings that it leaves."""
        places = [self.folder.resolve() / path / ".git" for path in ("", *self.submodules)]
        copies = {
            place: shutil.copytree(place, self._notes / f"git-{n}", symlinks=True) for n, place in enumerate(places)
        }
        try:
            yield
        finally:
            for place, copy in copies.items():
                if place.parent.is_dir() and place.parent.resolve() == place.parent:
                    remove_folder(place)
                    copy.rename(place)

    def _note_what_is_nobodys(self, lent: list[str], carried: set[str], *, was_set_up: bool) -> None:
        by_products, generated, new = dict[str, str](), list[str](), list[str]()
        if was_set_up:
            with self._baseline() as baseline:
                touched = self._touched(baseline)
                lent = [*lent, *_installations(path for path in baseline.untracked if path not in carried)]
                folders = tuple(f"{name}/" for name in lent)
                made = [p for p in (*touched, *baseline.ignored) if not (p in carried or f"{p}/".startswith(folders))]
                generated = [path for path in made if path not in touched]
                new = [path for path in made if path in touched and path not in baseline.entries]
                edited = touched.keys() & baseline.entries.keys() - carried
                by_products = {path: self._digest(path) for path in (*new, *edited)}
        self._write_notes({"lent": lent, "by-products": by_products, "generated": generated})
        # An agent's `git add -A` passes these by, so one that it has staged is one that it has chosen.
        exclude = self.folder.resolve() / ".git/info/exclude"
        if (lent or new) and not self.for_person and exclude.parent.is_dir() and exclude.resolve() == exclude:
            rules = "".join("\n/" + re.sub(r"([\\*?\[ ])", r"\\\1", name).replace("\n", "?") for name in (*lent, *new))
            durable.replace(exclude, os.fsencode(f"{read_tail(exclude, _TEXT_BYTES_MAX)}{rules}\n"))

    def move_to(self, shelf: Path) -> Path:
        """Moves its folder into another, without what `setup` has installed. It is no clone of ours after that."""
        installed = _installations(
            f"{name}{file.name}" for name in self._lent_folders() for file in (self.folder / name).glob("*")
        )
        moved = durable.move_aside(self.folder, shelf, "clone").resolve()
        for path in (moved / name for name in installed):
            if path.resolve() == path:
                remove_folder(path)
        return moved

    def remove(self, trash: Path | None = None) -> None:
        """With a trash folder, what is not gone in a moment is moved there, so that nobody waits for it."""
        with contextlib.suppress(FileNotFoundError), self._locked():
            (self._notes / "base").unlink()
            durable.sync_folder(self._notes)
        if trash:
            if self.folder.is_dir() and not (self.folder.is_symlink() or os.access(self.folder, os.W_OK)):
                self.folder.chmod(0o700)  # A folder that cannot be written cannot be moved either.
            if not self._has_many_files():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    subprocess.run(["rm", "-rf", "--", self.folder], capture_output=True, timeout=_REMOVAL_PATIENCE_S)
            if os.path.lexists(self.folder) and self.folder.lstat().st_dev == trash.parent.stat().st_dev:
                durable.move_aside(self.folder, trash, os.urandom(8).hex())
        remove_checkout(self.folder)
        remove_folder(self._notes)
        with contextlib.suppress(FileNotFoundError):
            durable.sync_folder(self.folder.parent)

    def _has_many_files(self) -> bool:
        index = self._index_of("")
        return index.exists() and index.stat().st_size > _LARGE_INDEX_BYTES

    @contextlib.contextmanager
    def _locked(self) -> Generator[None]:
        """`trim` runs beside whatever the change does next."""
        descriptor = os.open(self._notes, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    @property
    def is_trimmed(self) -> bool:
        """Its work is all there, and it needs `setup` before anybody goes on with that."""
        with self._locked():
            return (self._notes / "trimmed").exists()

    def trim(self, still_waits: Callable[[], bool]) -> None:
        """Remove what was installed, built or lent, if that is much. None of it would land."""
        aside, lean = self._notes / "trimmed", self._notes / "lean"  # `lean` spares a look until the next snapshot.
        with self._locked():
            if self.base and not lean.exists() and still_waits():
                # Whoever goes on with the clone first asks `is_trimmed`, and so waits until this is done.
                if _kilobytes_in(spare := self._spare()) > _WORTH_TRIMMING_KB:
                    durable.make_folder(aside)
                    for path in spare:
                        with contextlib.suppress(PermissionError):
                            path.rename(aside / os.urandom(8).hex())
                with contextlib.suppress(OSError):  # The disk may be full until the files below are gone.
                    lean.touch()
        for path in aside.glob("*"):
            remove_folder(path)

    def _spare(self) -> list[Path]:
        """The outermost files and folders that hold no work and nothing that is tracked."""
        with self._baseline() as baseline:
            wanted = (*self._work(baseline), *baseline.entries)
            needed = {name for path in wanted for name in (*folders_of(path), path.rstrip("/"))}
            ways = ((*folders_of(path), path.rstrip("/")) for path in baseline.untracked)
            names = {next((name for name in way if name not in needed), "") for way in ways} - {""}
        return [*(self.folder / name for name in names), *filter(os.path.isdir, [private_folder(self.folder)])]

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

        def added_texts() -> dict[str, bytes]:
            paths = [path for path in (*work, *chosen) if work.get(path, "present") == "present"]
            olds = self._repository.blobs(baseline.entries.get(path, "0 none").split()[1] for path in paths)
            return {
                path: added_lines(old, content_of(self.folder / path)) for path, old in zip(paths, olds, strict=True)
            }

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

    def files_left_out(self) -> list[str]:
        """What has been made or edited in it that no snapshot holds, and that is no cache."""
        with self._locked(), self._baseline() as baseline:
            work, lent = self._work(baseline), self._lent_folders()
            made = {*self._generated(baseline.ignored), *(self._note("by-products") or ())}
            others = (path for path in without_caches(baseline.untracked) if path not in work)
            new = [p for p in others if self._is_newer(p) or not (p in made or f"{p}/".startswith(lent))]
            return new + [path for path, kind in work.items() if kind not in ("present", "gone")]

    def snapshot(self, scope: Scope | None = None) -> WorkingTree:
        """The files as they are, committed or not, under the attributes of the base."""
        with self._locked(), self._baseline() as baseline:
            (self._notes / "lean").unlink(missing_ok=True)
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

    def _index_of(self, submodule: str) -> Path:
        """As it was when the files had been checked out."""
        name = f"index-{hashlib.sha256(os.fsencode(submodule)).hexdigest()[:16]}" if submodule else "index"
        return self._notes / name

    def _baseline(self) -> contextlib.AbstractContextManager[Baseline]:
        return open_baseline(self._repository, self.folder, self._index_of(""))

    def _lent_folders(self) -> tuple[str, ...]:
        """What was lent or installed. Each name ends with a slash, a file's too."""
        return tuple(f"{name}/" for name in self._note("lent") or ())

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

    def _note(self, name: str) -> Any:
        """A clone that an earlier release made lacks some."""
        note = self._notes / name
        return json.loads(note.read_text()) if note.exists() else None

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
        """A clone that an earlier release made has a file's inode, size and ctime in place of its digest."""
        if ":" not in noted:
            return noted == self._digest(path)
        inode, size, changed_ns = map(int, noted.split(":"))
        with contextlib.suppress(OSError):
            status = os.lstat(self.folder / path)
            return (status.st_ino, status.st_size) == (inode, size) and status.st_mtime_ns <= changed_ns
        return False


def _notes_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}@notes")


def setup_failure_in(folder: Path) -> str:
    """How `setup` failed on the earlier work in this clone: one line, and then its output. Empty if it did not."""
    return read_tail(_notes_of(folder) / "setup-failure", _TEXT_BYTES_MAX)


def _kilobytes_in(paths: Iterable[Path]) -> int:
    done = subprocess.run(
        ["du", "-ck0", "-s", "--files0-from=-"], input=nul_separated(map(str, paths)), capture_output=True
    )
    return int(done.stdout.split(b"\0")[-2].split()[0])


def _installations(made: Iterable[str]) -> set[str]:
    """Environments and build folders that `setup` has made. They grow as they are used, and are still nobody's work."""
    return {found[1] or found[2] for path in made if (found := _INSTALLATION.match(path))}
