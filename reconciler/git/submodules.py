"""Finds the objects of a commit's submodules: among the operator's own, or else at the submodule's address.

Addresses are read from the target's `.gitmodules` and never from a change's, since we fetch with the operator's
credentials. What is fetched is kept in the repository's git directory, where the sandbox lets a clone borrow it.
"""

import contextlib
import hashlib
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reconciler.errors import Refused
from reconciler.git.command import Git, GitFailed
from reconciler.git.journals import open_journal
from reconciler.git.repository import SUBMODULE, Repository


class Submodule(NamedTuple):
    name: str
    path: str
    commit: str
    url: str


def submodules_of(repository: Repository, commit: str, target: str, origin: str) -> Iterator[Submodule]:
    """Those that `git clone --recurse-submodules` would check out. Relative addresses start from `origin`."""
    listed = repository.objects.fields("config", "-z", "--blob", f"{target}:.gitmodules", "--list", ok=(0, 128))
    declared = {name: value for name, _, value in (entry.partition("\n") for entry in listed)}
    settings = declared | repository.config
    entries = (entry.split("\t", 1) for entry in repository.objects.fields("ls-tree", "-r", "-z", commit))
    commits = {path: head.split()[2] for head, path in entries if head.startswith(SUBMODULE)}
    for key, path in declared.items():
        section, _, kind = key.rpartition(".")
        name, url = section.removeprefix("submodule."), settings.get(f"{section}.url", "")
        unwanted = settings.get(f"{section}.update") == "none" or settings.get(f"{section}.active") == "false"
        if kind == "path" and path in commits and ".." not in name.split("/") and not unwanted:
            yield Submodule(name, path, commits[path], _joined(origin, url))


def _joined(origin: str, url: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    server, colon, path = origin.rpartition("://" if "://" in origin else ":")
    return server + colon + posixpath.normpath(f"{path}/{url}")


def source_of(repository: Repository, submodule: Submodule) -> Path | None:
    """A git directory that has its commit. One that the operator does without, and that we cannot fetch, has none."""
    own = Path(repository.git.text("rev-parse", "--path-format=absolute", "--git-path", f"modules/{submodule.name}"))
    store = repository.git_folder / "reconcile-modules" / hashlib.sha256(os.fsencode(submodule.name)).hexdigest()[:16]
    for folder in (own, repository.git_folder / "modules" / submodule.name):
        if _has(folder, submodule.commit):
            return folder
    with open_journal(repository.git_folder, "reconcile-fetching"):
        if _has(store, submodule.commit):
            return store
        store.mkdir(parents=True, exist_ok=True)
        shared = f"--shared={repository.config.get('core.sharedrepository', 'umask')}"
        options = ("--quiet", "--bare", "--template=", shared, f"--object-format={repository.object_format}")
        Git.unconfigured(store).run("init", *options)
        git = Git.configured(store).using(GIT_DIR=store)
        embedded = (repository.top or repository.path) / submodule.path / ".git"
        if _has(embedded, submodule.commit):
            _fetch(git, str(embedded), submodule.commit)
            return store
        registered = f"submodule.{submodule.name}.url" in repository.config
        try:
            # As in git itself, an address that only a commit vouches for may not name a folder of this machine.
            _fetch(git if registered else git.using(GIT_PROTOCOL_FROM_USER="0"), submodule.url, submodule.commit)
        except GitFailed as error:
            if registered:
                cure = "Run `git submodule update` in the repository"
                raise GitFailed(f"the submodule {submodule.path} cannot be fetched ({error}). {cure}") from None
            return None
    return store


def _has(git_folder: Path, commit: str) -> bool:
    if not (git_folder / "objects").is_dir():
        return False
    with contextlib.suppress(Refused), Repository(git_folder) as repository:
        return repository.objects.run("rev-list", "-1", "--objects", "--quiet", commit, ok=(0, 128)).returncode == 0
    return False


def _fetch(git: Git, url: str, commit: str) -> None:
    """A server may refuse a commit by its name, so the branches come first."""
    for refspecs in (("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"), (f"{commit}:refs/pinned/{commit}",)):
        git.run("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules", "--", url, *refspecs)
        if git.run("update-ref", f"refs/pinned/{commit}", commit, ok=(0, 128)).returncode == 0:
            return
