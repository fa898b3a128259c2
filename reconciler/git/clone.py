"""Makes a private clone for somebody to work in, frees it of its dependencies while it waits, and removes it."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Generator, Iterable
from pathlib import Path

from reconciler import durable
from reconciler.files import read_tail
from reconciler.git import spares
from reconciler.git.clone_contents import TEXT_BYTES_MAX, CloneContents
from reconciler.git.command import nul_separated
from reconciler.git.filters import with_filters
from reconciler.git.fresh_clone import TargetTip, check_out, remove_checkout, remove_folder
from reconciler.git.ignored import folders_of, ignored_in
from reconciler.git.lending import lend
from reconciler.git.repository import ABSENT
from reconciler.git.touched import Baseline
from reconciler.process import linux
from reconciler.sandbox.caches import private_folder

_WORTH_TRIMMING_KB = 1024
_SIGNS = ("pyvenv.cfg", "CACHEDIR.TAG")
_INSTALLATION = re.compile(r"((?:.*?/)??node_modules)/|(.+)/(?:pyvenv\.cfg|CACHEDIR\.TAG)$")


class CheckFailed(Exception):
    """`setup` has failed. The message says how, and `output` is the end of what the command printed."""

    def __init__(self, failure: str, output: str = "") -> None:
        super().__init__(failure)
        self.output = output


class Clone(CloneContents):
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
        names = lend(self._repository, self.folder, lent)
        self._repository.end_processes()
        return names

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
                baseline.pass_over([*lent, *self._evident_installations(baseline)], carried)
                lent = list(dict.fromkeys([*lent, *(name.rstrip("/") for name in baseline.passed_over)]))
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
            durable.replace(exclude, os.fsencode(f"{read_tail(exclude, TEXT_BYTES_MAX)}{rules}\n"))

    def _evident_installations(self, baseline: Baseline) -> set[str]:
        """Those that show without a look at each of their files."""
        new = baseline.git.fields("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
        folders = [name for name in new if name.endswith("/")]
        signs = (folder + name for folder in folders for name in _SIGNS)
        return _installations([*folders, *(sign for sign in signs if os.path.isfile(self.folder / sign))])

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
        with contextlib.suppress(FileNotFoundError), self._locked():
            (self._notes / "base").unlink()
            durable.sync_folder(self._notes)
        if trash and not self.for_person:  # Their programs may still have its files open.
            spares.put_away(self.folder)
        remove_checkout(self.folder, trash)
        remove_folder(self._notes)
        with contextlib.suppress(FileNotFoundError):
            durable.sync_folder(self.folder.parent)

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
                if kilobytes_in(needless := self._needless()) > _WORTH_TRIMMING_KB:
                    durable.make_folder(aside)
                    spares.put_away(self.folder, within=needless)
                    for path in needless:
                        with contextlib.suppress(PermissionError, FileNotFoundError):
                            path.rename(aside / os.urandom(8).hex())
                with contextlib.suppress(OSError):  # The disk may be full until the files below are gone.
                    lean.touch()
        for path in aside.glob("*"):
            remove_folder(path)

    def _needless(self) -> list[Path]:
        """The outermost files and folders that hold no work and nothing that is tracked."""
        with self._baseline() as baseline:
            self._pass_over_lent(baseline)
            wanted = (*self._work(baseline), *baseline.entries)
            one_to_a_folder = {path.rpartition("/")[0]: path for path in wanted}.values()
            needed = {path.rstrip("/") for path in wanted}.union(*map(folders_of, one_to_a_folder))
            ways = ((*folders_of(path), path.rstrip("/")) for path in (*baseline.untracked, *baseline.passed_over))
            names = {next((name for name in way if name not in needed), "") for way in ways} - {""}
        return [*(self.folder / name for name in names), *filter(os.path.isdir, [private_folder(self.folder)])]


def kilobytes_in(paths: Iterable[Path]) -> int:
    done = subprocess.run(
        ["du", "-ck0", "-s", "--files0-from=-"], input=nul_separated(map(str, paths)), capture_output=True
    )
    return int(done.stdout.split(b"\0")[-2].split()[0])


def _installations(made: Iterable[str]) -> set[str]:
    """Environments and build folders that `setup` has made. They grow as they are used, and are still nobody's work."""
    return {found[1] or found[2] for path in made if (found := _INSTALLATION.match(path))}
