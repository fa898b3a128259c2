"""Keeps what is no part of a task's change, and must not go with its clone.

That is what a person has made in a clone that they took, written files that are both ignored and outside the scope, and
a team's work before a stronger one took over. Commits go to branches under `reconcile/<task>+kept/`. A clone with other
things of theirs moves to `kept/<task>/`, which is beside the folder of clones.
"""

import contextlib
import shutil
from pathlib import Path
from typing import NamedTuple

from reconciler import durable
from reconciler.config.guards.text import one_line
from reconciler.git.clone import Clone
from reconciler.git.command import Git, GitFailed
from reconciler.git.repository import Difference, Repository
from reconciler.merge.model.change import branch_of
from reconciler.merge.model.work import Work

_IGNORED = "ignored"
_BY_TEAM = "team/"
_NAMED = 5


class Belongings(NamedTuple):
    """What a person had in a clone."""

    refs: dict[str, str]
    stashes: list[tuple[str, str]]
    """Each commit with its message, the newest first."""
    files: list[str]
    folder: Path | None
    """Where the files are now."""


def _prefix(work: Work) -> str:
    return f"refs/heads/{branch_of(f'{work.id}+kept')}/"


def _shelf(clone: Clone) -> Path:
    return clone.folder.parent.resolve().with_name("kept") / clone.folder.name


def _git_in(folder: Path) -> Git:
    return Git.unconfigured(folder).using(GIT_DIR=folder / ".git")


def keep_ignored(repository: Repository, work: Work, base: str, files: list[Difference]) -> None:
    """Adds the files to those that earlier attempts have left."""
    ref = _prefix(work) + _IGNORED
    earlier = repository.differences(f"{tip}^", tip) if (tip := repository.resolve(ref)) else []
    tree = repository.tree_with(base, {file.path: (file.new_mode, file.new_blob) for file in (*earlier, *files)})
    commit = repository.commit(tree, base, f"Ignored files outside the scope of {work.id}\n", work.opened_at)
    if commit != tip:
        repository.change_own_refs({ref: commit})


def keep_team_work(repository: Repository, work: Work, team: str, commit: str) -> None:
    """Keep what one team has made, in case the team that takes over does worse."""
    repository.change_own_refs({f"{_prefix(work)}{_BY_TEAM}{team.replace('.', '_')}": commit})


def drop_team_work(repository: Repository, work: Work) -> None:
    refs = repository.git.text("for-each-ref", "--format=%(refname)", _prefix(work) + _BY_TEAM).split()
    if refs:
        repository.change_own_refs(dict.fromkeys(refs))


def keep_belongings(repository: Repository, work: Work, clone: Clone) -> Belongings | None:
    """Call this before a clone is removed or made anew. It does nothing unless the clone is a person's."""
    if not ((base := clone.base) and is_persons(work, clone)):
        return None
    try:
        refs, stashes = _keep_commits(repository, work, _git_in(clone.folder), base)
        files = clone.files_left_out()
        stays = bool(files) or _has_other_stores(clone)
    except GitFailed:  # What cannot be looked through is kept whole.
        refs, stashes, files, stays = {}, [], [], True
    return Belongings(refs, stashes, files, clone.move_to(_shelf(clone)) if stays else None)


def is_persons(work: Work, clone: Clone) -> bool:
    """The task's record speaks for a clone that an earlier release made."""
    return work.in_own_clone if clone.for_person is None else clone.for_person


def _keep_commits(
    repository: Repository, work: Work, git: Git, base: str
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    listed = git.text("for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", "refs/heads", "refs/tags")
    refs = {words[0]: words[-1] for words in map(str.split, listed.splitlines())}
    log = git.text("log", "--walk-reflogs", "--format=%H %gs", "--ignore-missing", "refs/stash", "--")
    stashes = [(line.partition(" ")[0], line.partition(" ")[2]) for line in log.split("\n") if line]
    names = {commit: "stash" for commit, _ in stashes}
    names |= {git.text("rev-parse", "--verify", "--quiet", "HEAD", ok=(0, 1)) or base: "head"}
    names |= {commit: ref.split("/", 2)[2].replace("/", "-")[-100:] for ref, commit in refs.items()}
    # Tags and branches that came with the clone are not theirs.
    lent = repository.git.text("for-each-ref", "--format=%(objectname) %(*objectname)", "refs/tags", "refs/remotes")
    tips = "".join(f"{commit}\n" for commit in names.keys() - set(lent.split()))
    theirs = names.keys() & git.text("rev-list", "--stdin", "--not", base, "--remotes", stdin=tips.encode()).split()
    if theirs:
        wanted = "".join(f"{commit}\n" for commit in (*theirs, f"^{base}"))
        pack = git.run("pack-objects", "--quiet", "--revs", "--local", "--stdout", stdin=wanted.encode()).stdout
        repository.objects.run("unpack-objects", "-q", stdin=pack)
        repository.change_own_refs({f"{_prefix(work)}{names[commit]}-{commit[:8]}": commit for commit in theirs})
    return {ref: commit for ref, commit in refs.items() if commit in theirs}, stashes


def _has_other_stores(clone: Clone) -> bool:
    """Whether they have stored something with Git LFS or in a submodule, which no branch of ours can hold."""
    stores = [clone.folder / ".git/lfs/objects", *(clone.folder / path / ".git/objects" for path in clone.submodules)]
    files = (file for store in stores for file in store.rglob("*") if file.parent.name != "info")
    return any(file.is_file() and not file.is_symlink() for file in files)


def give_back(belongings: Belongings, clone: Clone) -> None:
    """Puts them into the person's new clone. What is in the way there stays, and theirs stays where it is kept."""
    git = _git_in(clone.folder)
    for ref, commit in belongings.refs.items():
        git.run("update-ref", ref, commit, "", ok=(0, 128))
    for commit, message in reversed(belongings.stashes):
        git.run("update-ref", "--create-reflog", "-m", message or "stash", "refs/stash", commit)
    for name in belongings.files:
        copy = clone.folder / name
        is_free = not (copy.is_symlink() or copy.exists()) and copy.resolve() == clone.folder.resolve() / name
        if belongings.folder and is_free:
            with contextlib.suppress(OSError):
                durable.make_folder(copy.parent)
                shutil.copy2(belongings.folder / name, copy, follow_symlinks=False)


def describe_kept(repository: Repository, work: Work, clone: Clone) -> str:
    """Says where all that has been kept for this task is. Empty if nothing has been."""
    refs, parts = repository.git.text("for-each-ref", "--format=%(refname)", _prefix(work)).split(), list[str]()
    under = _prefix(work).removeprefix("refs/heads/")
    if (ref := _prefix(work) + _IGNORED) in refs:
        refs.remove(ref)
        tip = repository.resolve(ref)
        paths = [one_line(file.path, 80) for file in repository.differences(f"{tip}^", f"{tip}")]
        named = ", ".join(paths[:_NAMED]) + (", …" if len(paths) > _NAMED else "")
        parts.append(
            f"ignored files outside its scope ({named}) are left out, and kept on the branch {under}{_IGNORED}"
        )
    for ref in [ref for ref in refs if ref.startswith(_prefix(work) + _BY_TEAM)]:
        refs.remove(ref)
        parts.append(f"the work of team {ref.rpartition('/')[2]} is on the branch {ref.removeprefix('refs/heads/')}")
    if refs:
        parts.append(f"the commits and stashes that were made by hand are kept on the branches {under}*")
    if _shelf(clone).is_dir():
        parts.append(f"the other files that were made by hand are kept in {_shelf(clone)}")
    return "; ".join(parts)
