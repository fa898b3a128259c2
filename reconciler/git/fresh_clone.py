"""Makes and removes a checkout of one commit, which is to any tool what a developer's fresh clone is.

It has the remotes and their branches, the tags, the submodules and the filters. It borrows the repository's objects,
and shares no config, hook or ref with it. It has none of the operator's credentials, and a push from it goes nowhere.
"""

import contextlib
import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from reconciler import durable
from reconciler.git import filters, lfs
from reconciler.git.command import Git
from reconciler.git.repository import Repository
from reconciler.git.submodules import source_of, submodules_of
from reconciler.sandbox.caches import private_folder

_SECOND_LEVEL = ("-mindepth", "2", "-maxdepth", "2", "-type", "d", "-print0")
_SMALL_FOLDER_ENTRIES = 400
_NO_PUSH = "/dev/null/changes-land-through-reconcile"
_CREDENTIALS = re.compile(r"(?<=^http://)[^/]*@|(?<=^https://)[^/]*@|:[^/:@]*(?=@)")


class TargetTip(NamedTuple):
    """The branch that the work is for, as a clone is to know it."""

    branch: str
    commit: str
    remote: str | None = None


class CheckedOut(NamedTuple):
    git: Git
    """With the operator's filters. It must not be used once somebody else's code has run in the checkout."""
    submodules: dict[str, Path]
    """By their paths, with the git directory that each borrows its objects from. Nested ones are included."""


def _is_small(folder: Path) -> bool:
    """Whether it is quicker to remove here than by starting programs."""
    ahead, left = [str(folder)], _SMALL_FOLDER_ENTRIES
    while ahead and left > 0:
        with os.scandir(ahead.pop()) as listing:
            entries = list(islice(listing, left))
        ahead += (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
        left -= len(entries)
    return left > 0


def remove_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):
        if not stat.S_ISDIR(folder.lstat().st_mode):
            folder.unlink()
        elif _is_small(folder):
            shutil.rmtree(folder)
    if not os.path.lexists(folder):
        return
    # Removing a large checkout takes half as long as making it, so its folders go side by side.
    inner = subprocess.run(["find", folder, *_SECOND_LEVEL], capture_output=True).stdout
    subprocess.run(["xargs", "-0", "-r", "-P4", "-n32", "rm", "-rf", "--"], input=inner, capture_output=True)
    if subprocess.run(["rm", "-rf", "--", folder], capture_output=True).returncode:
        # Some tools, such as Go, leave folders that cannot be written.
        subprocess.run(["chmod", "-R", "u+rwX", "--", folder], capture_output=True)
        if subprocess.run(["rm", "-rf", "--", folder], capture_output=True).returncode:
            shutil.rmtree(folder)  # It raises the reason.


def remove_checkout(folder: Path, trash: Path | None = None) -> None:
    """With a trash folder, a large checkout and large caches are only moved there, so that nobody waits for them."""
    for part in (folder, private_folder(folder)):
        with contextlib.suppress(OSError):  # What cannot be moved is removed here.
            if (
                trash
                and part.lstat().st_dev == trash.parent.stat().st_dev
                and not (part.is_symlink() or _is_small(part))
            ):
                durable.make_folder(trash)
                part.rename(trash / os.urandom(8).hex())
        remove_folder(part)


def check_out(repository: Repository, folder: Path, commit: str, branch: str, target: TargetTip) -> CheckedOut:
    remove_checkout(folder)
    remotes = _remotes(repository, target.remote)
    upstream = target.remote if target.remote in remotes else "origin"
    own_origin = "origin" not in remotes
    remotes.setdefault("origin", remotes.get(upstream) or str(repository.git_folder))
    refs = _shared_refs(repository, branches_as="origin" if own_origin else None)
    theirs = f"refs/remotes/{upstream}/{target.branch}"
    if target.remote or own_origin or theirs not in refs:
        refs[theirs] = target.commit
    if own_origin:
        refs[f"refs/remotes/origin/{target.branch}"] = target.commit
    refs.setdefault("refs/remotes/origin/HEAD", f"ref: refs/remotes/origin/{target.branch}")
    refs |= {f"refs/heads/{target.branch}": target.commit, f"refs/heads/{branch}": commit}
    _make_repository(repository, folder, f"ref: refs/heads/{branch}", refs, remotes)
    if remotes["origin"] == str(repository.git_folder):
        _stand_in_for_origin(repository, folder, target.branch, refs)
    tracking = {"remote": upstream, "merge": f"refs/heads/{target.branch}"}
    _configure(folder, ((f"branch.{target.branch}.{key}", value) for key, value in tracking.items()))
    origin = remotes[upstream] if remotes[upstream] != str(repository.git_folder) else str(repository.top or "")
    return _write_files(repository, folder, commit, target.commit, origin or remotes[upstream])


def _remotes(repository: Repository, target_remote: str | None) -> dict[str, str]:
    """Each remote's address. Without an `origin`, the clone's is the repository itself, as it would be for anyone."""
    named = ((re.fullmatch(r"remote\.(.+)\.url", key), url) for key, url in repository.config.items())
    remotes = {name[1]: url for name, url in named if name}
    if target_remote and target_remote not in remotes:
        remotes["origin"] = target_remote
    return {
        name: url if ":" in url else os.path.normpath((repository.top or repository.git_folder) / url)
        for name, url in remotes.items()
    }


def _stand_in_for_origin(repository: Repository, folder: Path, branch: str, refs: dict[str, str]) -> None:
    """A strict sandbox hides the repository, and elsewhere a fetch would bring other tasks' branches."""
    origin = folder.resolve() / ".git/origin.git"
    repository.make_git_folder(origin, f"refs/heads/{branch}", bare=True)
    shown = {
        name.replace("refs/remotes/origin/", "refs/heads/", 1): value
        for name, value in refs.items()
        if name.startswith(("refs/remotes/origin/", "refs/tags/")) and not value.startswith("ref: ")
    }
    _write_packed_refs(origin, shown)
    _configure(folder, [(f"url.{origin}.insteadOf", str(repository.git_folder))])


def _write_packed_refs(git_folder: Path, refs: dict[str, str]) -> None:
    (git_folder / "packed-refs").write_bytes(os.fsencode("".join(f"{value} {name}\n" for name, value in refs.items())))


def _shared_refs(repository: Repository, branches_as: str | None) -> dict[str, str]:
    """What each ref's file would hold. Other tasks' branches are not the project's yet, and are left out."""
    spaces = ("refs/tags", "refs/remotes", *(["refs/heads"] if branches_as else []))
    refs: dict[str, str] = {}
    for line in repository.git.text("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *spaces).split("\n"):
        if line and not line.startswith("refs/heads/reconcile/"):
            name, commit, pointed_at = line.split(" ")
            if name.startswith("refs/heads/"):
                refs[f"refs/remotes/{branches_as}/{name.removeprefix('refs/heads/')}"] = commit
            elif not name.startswith(f"refs/remotes/{branches_as}/"):
                refs[name] = f"ref: {pointed_at}" if pointed_at else commit
    return refs


def _make_repository(
    repository: Repository, folder: Path, head: str, refs: dict[str, str], remotes: dict[str, str]
) -> None:
    """The files are written directly, which is many times quicker than a git for each ref and setting."""
    own = folder / ".git"
    repository.make_git_folder(own, "HEAD", bare=False)
    for name in ("hooks", "refs/heads", "refs/tags", "objects/pack"):
        (own / name).mkdir()
    if (attributes := repository.git_folder / "info/attributes").is_file():
        shutil.copyfile(attributes, own / "info/attributes")
    loose = {name: value for name, value in refs.items() if value.startswith("ref: ")} | {"HEAD": head}
    for name, value in loose.items():
        (own / name).parent.mkdir(parents=True, exist_ok=True)
        (own / name).write_bytes(os.fsencode(f"{value}\n"))
    _write_packed_refs(own, {name: commit for name, commit in refs.items() if name not in loose})
    settings = list(zip(("user.name", "user.email"), repository.identity, strict=True))
    settings += [("commit.gpgsign", "false"), ("tag.gpgsign", "false"), *filters.clone_settings(repository)]
    for name, url in remotes.items():
        remote = {"url": _public(url), "pushurl": _NO_PUSH, "fetch": f"+refs/heads/*:refs/remotes/{name}/*"}
        settings += [(f"remote.{name}.{key}", value) for key, value in remote.items()]
    _configure(folder, settings)


def _public(url: str) -> str:
    return _CREDENTIALS.sub("", url, count=1) if "://" in url else url


def _configure(folder: Path, settings: Iterable[tuple[str, str]]) -> None:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    with open(folder / ".git/config", "ab") as config:
        for key, value in settings:
            (section, _, subsection), name = key.rpartition(".")[0].partition("."), key.rpartition(".")[2]
            heading = f"{section} {quoted(subsection)}" if subsection else section
            config.write(os.fsencode(f"[{heading}]\n\t{name} = {quoted(value)}\n"))


def _write_files(repository: Repository, folder: Path, commit: str, trusted: str, origin: str) -> CheckedOut:
    """`trusted` is the commit whose `.gitmodules` counts."""
    git, found = filters.with_filters(repository, Git.unconfigured(folder)), dict[str, Path]()
    git.run("-c", "checkout.workers=0", "read-tree", "--reset", "-u", commit)
    if repository.lfs_store.is_dir():
        entries = git.fields("ls-files", "-z", "--stage", "--", f":(attr:filter={filters.LFS})")
        lfs.borrow(repository.lfs_store, folder / ".git/lfs", (repository.blob(entry.split()[1]) for entry in entries))
    for submodule in submodules_of(repository, commit, trusted, origin) if (folder / ".gitmodules").exists() else ():
        if (source := source_of(repository, submodule)) is None:
            continue
        with Repository(source) as inner:
            place, refs = folder / submodule.path, _shared_refs(inner, "origin" if inner.top is None else None)
            _make_repository(inner, place, submodule.commit, refs, {"origin": submodule.url})
            nested = _write_files(inner, place, submodule.commit, submodule.commit, submodule.url).submodules
        found |= {submodule.path: source} | {f"{submodule.path}/{path}": each for path, each in nested.items()}
        registration = {"url": _public(submodule.url), "active": "true"}
        _configure(folder, ((f"submodule.{submodule.name}.{key}", value) for key, value in registration.items()))
    return CheckedOut(git, found)
