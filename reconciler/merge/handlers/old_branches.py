"""Finds and removes the branches of work that was rejected long ago. One that somebody has moved is theirs."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from reconciler.errors import Refused
from reconciler.git.repository import Repository
from reconciler.merge.handlers.shared_branch import remove_from_remote
from reconciler.store.layout import Layout
from reconciler.store.rejected_branches import RejectedBranch, forget_branch


class OldBranches(NamedTuple):
    found: list[str]
    """Those that are as we left them. They have been removed, if that was asked for."""
    kept: list[str]
    """Those that could not be dealt with, each with why."""


def sweep_branches(layout: Layout, branches: Iterable[RejectedBranch], *, remove: bool, dry_run: bool) -> OldBranches:
    def place(branch: RejectedBranch) -> tuple[str, str]:
        return branch.repository, branch.remote or ""

    swept = OldBranches([], [])
    for (path, remote), group in groupby(sorted(branches, key=place), place):
        try:
            with Repository(layout.resolve(path)) as repository:
                heads = _heads(repository, remote)
                for branch in group:
                    is_ours = heads.get(f"refs/heads/{branch.name}") == branch.commit
                    if is_ours and (problem := _remove(repository, branch, for_real=remove and not dry_run)):
                        swept.kept.append(f"the branch {branch}: {problem}")
                        continue
                    swept.found.extend([str(branch)] * is_ours)
                    if not dry_run and (remove or not is_ours):
                        forget_branch(layout, branch)
        except (Refused, OSError) as error:
            swept.kept.append(f"the branches of rejected work in {remote or path}: {error}")
    return swept


def _heads(repository: Repository, remote: str) -> dict[str, str]:
    arguments = ("ls-remote", "--heads", "--", remote) if remote else ("show-ref", "--heads")
    lines = repository.git.text(*arguments, ok=(0,) if remote else (0, 1)).splitlines()
    return {ref: commit for commit, ref in (line.split(maxsplit=1) for line in lines)}


def _remove(repository: Repository, branch: RejectedBranch, *, for_real: bool) -> str | None:
    """Gives the reason why it stays, if it does."""
    if not branch.remote and repository.checkouts_of(branch.name):
        return "it is checked out"
    try:
        if for_real and branch.remote:
            remove_from_remote(repository, branch.remote, branch.name, branch.commit)
        elif for_real:
            ref = f"refs/heads/{branch.name}"
            repository.change_own_refs({ref: None}, {ref: branch.commit})
    except Refused as error:
        return str(error)
    return None
