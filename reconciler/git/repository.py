"""The operator's repository: its refs, and its objects as seen from an empty git directory of our own."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from reconciler.errors import Refused
from reconciler.git import lfs
from reconciler.git.command import Git, GitFailed, nul_separated
from reconciler.git.object_reader import ObjectReader
from reconciler.git.ref_deletion import deleting
from reconciler.merge.model.change import branch_of
from reconciler.process import linux

SYMLINK, SUBMODULE, ABSENT = "120000", "160000", "000000"


class Difference(NamedTuple):
    path: str
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str


class Repository:
    def __init__(self, path: Path) -> None:
        if not shutil.which("git"):
            raise Refused("git is not installed, and a task with allowed_resources needs it")
        if not path.is_dir():
            raise Refused(
                f"a task with allowed_resources needs a git repository, and the folder {path} is missing. If it was "
                "moved, put its new path into reconciler.yaml, and cancel and retry the tasks that have the old one"
            )
        self.path = path
        self.git = Git.configured(path)
        try:
            found = self.git.text("rev-parse", "--show-object-format", "--path-format=absolute", "--git-common-dir")
        except (GitFailed, OSError) as error:
            raise Refused(
                f"a task with allowed_resources needs a git repository, and {path} is none ({error}). "
                "Run `git init` and commit there, or set repository.path in reconciler.yaml"
            ) from None
        self.object_format, _, folder = found.partition("\n")
        self._differences: dict[tuple[str, str], list[Difference]] = {}
        self.git_folder = Path(folder)
        self._scratch = tempfile.TemporaryDirectory(prefix="reconcile-git-")
        self.scratch = Path(self._scratch.name)
        self.make_git_folder(self.scratch, "refs/heads/none", bare=True)
        in_scratch = Git.unconfigured(self.scratch).using(GIT_DIR=self.scratch)
        self._reader = ObjectReader(in_scratch, self.scratch / "errors")
        self.objects = in_scratch.using(GIT_OBJECT_DIRECTORY=self.git_folder / "objects")
        """The git for all that needs no ref. It runs no driver or filter that the repository names."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()
        self._scratch.cleanup()

    def end_processes(self) -> None:
        """Call it before somebody else's command runs, whose limits would count our git's memory. It stays usable."""
        self._reader.close()

    def keep_new_objects_apart(self) -> None:
        """From now on, what `objects` writes goes when this is closed, so no clone can ever read it."""
        self.objects = self.objects.using(GIT_OBJECT_DIRECTORY=self.scratch / "objects")

    def make_git_folder(self, folder: Path, head: str, *, bare: bool) -> None:
        """An empty git directory that can read this repository's objects."""
        for name in ("refs", "info", "objects/info"):
            (folder / name).mkdir(parents=True)
        (folder / "HEAD").write_bytes(os.fsencode(f"ref: {head}\n"))
        extension = "" if self.object_format == "sha1" else f"[extensions]\nobjectformat = {self.object_format}\n"
        version = 1 if extension else 0
        core = f"repositoryformatversion = {version}\nbare = {bare}\n"
        if bare and (shared := self.config.get("core.sharedrepository")):
            core += f"sharedRepository = {shared}\n"  # Ours write into the repository's own objects.
        (folder / "config").write_text(f"[core]\n{core}{extension}")
        (folder / "objects/info/alternates").write_bytes(bytes(self.git_folder / "objects") + b"\n")
        for name in ("shallow", "info/exclude"):
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(self.git_folder / name, folder / name)

    @cached_property
    def config(self) -> dict[str, str]:
        """The operator's settings. Sections and names are in lower case, and of several values the last is kept."""
        entries = (entry.partition("\n") for entry in self.git.fields("config", "-z", "--list"))
        return {key: value if has_value else "true" for key, has_value, value in entries}

    def own_file(self, setting: str, name: str) -> str:
        """The operator's personal ignore or attributes file."""
        default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", name)
        return os.path.expanduser(self.config.get(setting) or default)

    @property
    def lfs_store(self) -> Path:
        return self.git_folder / self.config.get("lfs.storage", "lfs")

    @cached_property
    def top(self) -> Path | None:
        """The top of its files; a bare repository has none."""
        if self.git_folder == (here := self.path.resolve()) / ".git" and self._is_plain:
            return here
        found = self.git.text("rev-parse", "--show-toplevel", ok=(0, 128))
        return Path(found) if found else None

    @property
    def _is_plain(self) -> bool:
        """Whether its files are in the folder that holds its git directory."""
        return self.config.get("core.bare") == "false" and "core.worktree" not in self.config

    @cached_property
    def identity(self) -> tuple[str, str]:
        """The operator's name and address, or ours."""
        name, email = (self.config.get(f"user.{key}") for key in ("name", "email"))
        return name or "agent-reconciler", email or "agent-reconciler@localhost"

    def resolve(self, ref: str) -> str | None:
        """By its exact name, so that no tag can stand in for a branch."""
        return self.git.text("show-ref", "--verify", "--hash", ref, ok=(0, 1, 128)) or None

    def tip(self, branch: str, remote: str | None, task_id: str, name: str = "tip") -> str:
        """The target's newest commit. Each task fetches to a ref of its own, so that fetches never collide.

        A job that runs beside the task's others gives that ref another `name`.
        """
        return (
            self.fetch(remote, f"refs/heads/{branch}", private_ref(task_id, name)) if remote else self.local_tip(branch)
        )

    def local_tip(self, branch: str) -> str:
        if found := self.resolve(f"refs/heads/{branch}"):
            return found
        names = self.git.text("for-each-ref", "--count=10", "--format=%(refname:lstrip=2)", "refs/heads").split()
        cure = f"set repository.branch to one of: {', '.join(names)}" if names else "make a first commit there"
        raise Refused(f"{self.path} has no branch {branch}; {cure}")

    def fetch(self, remote: str, theirs: str, ours: str) -> str:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        self._unlock(ours)
        self.git.run("fetch", *options, "--", remote, f"+{theirs}:{ours}")
        commit = self.git.text("show-ref", "--verify", "--hash", ours)
        if "--skip" not in self.config.get("filter.lfs.smudge", "--skip"):
            lfs.fetch(self.git, remote, commit)
        return commit

    def push(self, remote: str, *refspecs: str, lease: str | None = None) -> None:
        options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
        if self.lfs_store.is_dir():
            lfs.push(self.git, remote, refspecs)
        self.git.run("push", *options, *([f"--force-with-lease={lease}"] if lease else []), "--", remote, *refspecs)

    def pin(self, task_id: str, name: str, commit: str) -> None:
        """Keep a commit from `git gc` for as long as the task lives."""
        self.change_own_refs({private_ref(task_id, name): commit})

    def unpin(self, task_id: str) -> None:
        refs = self.git.text("for-each-ref", "--format=%(refname)", private_ref(task_id, "")).split()
        self.change_own_refs(dict.fromkeys(refs))

    def change_own_refs(self, changes: Mapping[str, str | None], expected: Mapping[str, str] = {}) -> None:
        """Set or delete refs that only this task's job writes, durably.

        No ref changes unless those that are `expected` have that value now. An empty value is for a new ref.
        """
        lines = ""
        for ref, new in changes.items():
            self._unlock(ref)
            was = f" {expected[ref]}" if ref in expected else ""
            lines += f"update {ref} {new}{was}\n" if new else f"delete {ref}{was}\n"
        with deleting(self.git_folder, (ref for ref, new in changes.items() if not new)):
            self.git.run("update-ref", "--stdin", stdin=os.fsencode(lines))
        linux.sync_filesystem(self.git_folder)  # Git syncs its files, and not their names.

    def _unlock(self, own_ref: str) -> None:
        """Only one job writes such a ref, so a lock on it is from a git that was killed."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # A reftable has no locks for single refs.
            (self.git_folder / f"{own_ref}.lock").unlink()

    def checkouts_of(self, branch: str) -> list[Path]:
        found: list[Path] = []
        folder = self.path
        for field in self.git.fields("worktree", "list", "--porcelain", "-z"):
            if field.startswith("worktree "):
                folder = Path(field.removeprefix("worktree "))
            elif field == f"branch refs/heads/{branch}" and folder.is_dir():
                found.append(folder)
        # With a git directory that is kept elsewhere, git names that directory in place of the files.
        return [self.top or folder if folder == self.git_folder else folder for folder in found]

    def is_ancestor(self, commit: str, of: str) -> bool:
        return commit == of or self.objects.holds("merge-base", "--is-ancestor", commit, of)

    def has_commit(self, name: str) -> bool:
        return self._reader.look_up(f"{name}^{{commit}}") is not None

    def hash_of(self, name: str) -> str:
        """Of an object that must exist, under a name such as `COMMIT^2`."""
        if found := self._reader.look_up(name):
            return found.hash
        raise GitFailed(f"git finds no {name} in {self.path}")

    def parent_of(self, commit: str) -> str:
        return self.hash_of(f"{commit}^")

    def tree_of(self, commit: str) -> str:
        return self.hash_of(f"{commit}^{{tree}}")

    def blob(self, name: str) -> bytes:
        """Its content, cut off at a limit. One that does not exist is empty."""
        return self._reader.content(name)

    def size_of(self, blob: str) -> int:
        """Zero for one that does not exist."""
        return found.size if (found := self._reader.look_up(blob)) else 0

    def differences(self, old: str, new: str) -> list[Difference]:
        """A rename is a deletion and an addition, so both of its names are seen."""
        if (old, new) not in self._differences:  # What a hash names never changes.
            options = ("-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
            fields = self.objects.fields("diff-tree", *options, old, new)
            rows = zip(fields[::2], fields[1::2], strict=True)
            self._differences[old, new] = [Difference(path, *head[1:].split()[:4]) for head, path in rows]
        return list(self._differences[old, new])

    def commit(
        self,
        tree: str,
        parent: str,
        message: str,
        at: float,
        author: str | None = None,
        *,
        signed: bool = False,
        merging: str | None = None,
    ) -> str:
        name, email = self.identity
        date = f"@{int(at)} +0000"
        git = self.git if signed else self.objects
        git = git.using(GIT_COMMITTER_NAME=name, GIT_COMMITTER_EMAIL=email, GIT_COMMITTER_DATE=date)
        git = git.using(GIT_AUTHOR_NAME=author or name, GIT_AUTHOR_EMAIL=email, GIT_AUTHOR_DATE=date)
        options = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--gpg-sign") if signed else ("commit-tree",)
        return git.text(*options, "-p", parent, *(("-p", merging) if merging else ()), tree, stdin=message.encode())

    def merge(self, commit: str, onto: str) -> tuple[str, list[str]]:
        """Apply what one commit changed to another. Gives the tree, and the paths that hold conflict markers."""
        parent = self.parent_of(commit)
        if parent == onto:
            return self.tree_of(commit), []
        # A stand-in makes the parent the only merge base, even where the target's history was rewritten.
        target = self.commit(f"{onto}^{{tree}}", parent, "target\n", 0)
        for name, value in (("target", target), ("task", commit)):  # These names label the conflict markers.
            (self.scratch / "refs" / name).write_text(f"{value}\n")
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        done = self.objects.run("merge-tree", *options, "target", "task", ok=(0, 1))
        if done.returncode and (git := self._with_attributes_of(onto)):  # They may say `merge=union`.
            done = git.run("merge-tree", *options, "target", "task", ok=(0, 1))
        tree, *conflicts = os.fsdecode(done.stdout).split("\0")
        if not tree:
            raise GitFailed(f"git merge-tree could not read {commit} or {onto}")
        return tree, list(filter(None, conflicts)) or ["."] * done.returncode

    def _with_attributes_of(self, commit: str) -> Git | None:
        """Git reads attributes from files, so it gets a folder that holds only those."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        git = self.objects.using(GIT_INDEX_FILE=f"{folder}.index").on_files(folder)
        git.run("read-tree", commit)
        found = git.run("ls-files", "-z", "--", ":(glob)**/.gitattributes").stdout
        git.run("checkout-index", "-z", "--stdin", stdin=found)
        return git if found else None

    def tree_with(self, start: str, entries: Mapping[str, tuple[str, str]]) -> str:
        """A tree with some paths set to a mode and a blob."""
        git = self.objects.using(GIT_INDEX_FILE=self.scratch / "edited")
        git.run("read-tree", start)
        lines = (f"{mode} {blob}\t{path}" for path, (mode, blob) in entries.items())
        git.run("update-index", "-z", "--index-info", stdin=nul_separated(lines))
        return git.text("write-tree")


def private_ref(task_id: str, name: str) -> str:
    return f"refs/{branch_of(task_id)}/{name}"
