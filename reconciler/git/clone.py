"""A private clone, and the snapshot of its files.

Once an agent has been in a clone, its `.git` is never used again. What we need to know about it is kept in a folder
beside it, which the sandbox does not let the agent write.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from reconciler import durable
from reconciler.agents.caches import private_folder
from reconciler.git.command import nul_separated
from reconciler.git.fresh_clone import TargetTip, check_out, remove_checkout, remove_folder
from reconciler.git.lending import lend
from reconciler.git.repository import Repository
from reconciler.git.staging import stage
from reconciler.git.touched import Baseline, open_baseline
from reconciler.guards.text import one_line, printable
from reconciler.model.evidence import Violation
from reconciler.process import linux

_REMOVAL_PATIENCE_S = 0.1
_LARGE_INDEX_BYTES = 1_000_000  # About 10,000 files, which take longer than that to remove.
_WORTH_TRIMMING_KB = 1024
_INSTALLATION = re.compile(r"((?:.*?/)??node_modules)/|(.+)/(?:pyvenv\.cfg|CACHEDIR\.TAG)$")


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
        git, submodules = check_out(self._repository, self.folder, base, branch, TargetTip(target, base, remote))
        self._notes.mkdir()
        for path in ("", *submodules):
            shutil.copyfile(self.folder / path / ".git/index", self._index_of(path))
        (self._notes / "submodules").write_text(json.dumps({path: str(each) for path, each in submodules.items()}))
        if tree:
            git.run("read-tree", "--reset", "-u", tree)
            git.run("reset", "--quiet")
        nobodys = lend(self._repository, self.folder, lent)
        by_products: dict[str, str] = {}
        if setup:
            before = self._touched_now() if tree else set[str]()
            setup()
            by_products = {path: self._signature(path) for path in self._touched_now() - before}
            nobodys += _installations(by_products)
        (self._notes / "lent").write_text(json.dumps(nobodys))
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
        aside = self._notes / "trimmed"
        with self._locked(), open_baseline(self._repository, self.folder, self._index_of("")) as baseline:
            work = {str(each) for path in self._work(baseline) for each in (Path(path), *Path(path).parents)}
            untracked = (name.rstrip("/") for name in baseline.git.fields("ls-files", "-z", "--others", "--directory"))
            spare = [self.folder / name for name in untracked if name not in work]
            spare += filter(os.path.isdir, [private_folder(self.folder)])
            if _kilobytes_in(spare) > _WORTH_TRIMMING_KB and still_waits():
                durable.make_folder(aside)
                for path in spare:
                    path.rename(aside / os.urandom(8).hex())
        for path in aside.glob("*"):
            remove_folder(path)

    def _work(self, baseline: Baseline) -> dict[str, str]:
        """What is touched, and not just as `setup` has left it."""
        by_products: dict[str, str] = json.loads((self._notes / "by-products").read_text())
        return {
            path: kind
            for path, kind in self._touched(baseline).items()
            if path not in by_products or by_products[path] != self._signature(path)
        }

    def snapshot(self) -> WorkingTree:
        """The files as they are, committed or not, under the ignore rules and attributes of the base."""
        with self._locked(), open_baseline(self._repository, self.folder, self._index_of("")) as baseline:
            touched = self._work(baseline)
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

    def _touched_now(self) -> set[str]:
        with open_baseline(self._repository, self.folder, self._index_of("")) as baseline:
            return set(self._touched(baseline))

    def _touched(self, baseline: Baseline) -> dict[str, str]:
        """Each path that may differ from the base: present, gone, or the rule that keeps it out of any tree."""
        sources: dict[str, str] = self._note("submodules") or {}
        lent = tuple(f"{name}/" for name in self._note("lent") or ())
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
        new = (path for path in touched if path not in baseline.entries)
        nobodys = {path for path in new if f"{path}/".startswith(lent)}
        return {path: kind for path, kind in touched.items() if path not in nobodys}

    def _note(self, name: str) -> Any:
        """A clone that an earlier release made lacks some."""
        note = self._notes / name
        return json.loads(note.read_text()) if note.exists() else None

    def _signature(self, path: str) -> str:
        try:
            status = os.lstat(self.folder / path)
        except OSError:
            return ""
        return f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"


def _kilobytes_in(paths: Iterable[Path]) -> int:
    done = subprocess.run(
        ["du", "-ck0", "-s", "--files0-from=-"], input=nul_separated(map(str, paths)), capture_output=True
    )
    return int(done.stdout.split(b"\0")[-2].split()[0])


def _installations(made: Iterable[str]) -> set[str]:
    """Environments and build folders that `setup` has made. They grow as they are used, and are still nobody's work."""
    return {found[1] or found[2] for path in made if (found := _INSTALLATION.match(path))}
