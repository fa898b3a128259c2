"""Knows a landed change again after a person has rewritten the history around it.

A rebase, a new message or a signature gives the same change another commit. Changes are compared by merging, as git
itself would move them. Once `git gc` has pruned the commit that landed, only the figures in the ledger are left.
"""

from reconciler.checks.model.evidence import Comparison
from reconciler.git import risk
from reconciler.git.repository import Repository

_SUCCESSORS_MAX = 20


def _gives(repository: Repository, original: str, onto: str, commit: str) -> bool:
    tree, conflicts = repository.merge(original, onto)
    return not conflicts and tree == repository.tree_of(commit)


def is_same_change(repository: Repository, commit: str, original: str, checked: Comparison | None) -> bool:
    if not repository.has_commit(f"{commit}^") or repository.tree_of(commit) == repository.tree_of(f"{commit}^"):
        return False
    if repository.has_commit(f"{original}^"):
        return _gives(repository, original, f"{commit}^", commit)
    if checked is None:
        return False
    found, was = risk.measure(repository, f"{commit}^", commit)[0], checked.diffstat
    return (found.files, found.added, found.removed, found.paths) == (was.files, was.added, was.removed, was.paths)


def has_arrived_otherwise(repository: Repository, original: str, tip: str) -> bool:
    """Whether the target has, or once had, its change, as after a squash that dropped its message."""
    if not repository.has_commit(f"{original}^"):
        return False
    paths = [f":(literal){change.path}" for change in repository.differences(f"{original}^", original)[:100]]
    successors = repository.objects.text("rev-list", "--reverse", f"{original}..{tip}", "--", *paths).split()
    return any(_gives(repository, original, commit, commit) for commit in (tip, *successors[:_SUCCESSORS_MAX]))
