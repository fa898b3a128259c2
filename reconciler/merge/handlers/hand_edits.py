"""Finds what a person has added to a task's work, in its clone or on its branch, so that none of it is dropped."""

from typing import NamedTuple

from reconciler.checks.model.evidence import Violation
from reconciler.config.guards.text import one_line, printable
from reconciler.config.values import replace
from reconciler.git.repository import Repository
from reconciler.merge.handlers import commits
from reconciler.merge.handlers.snapshot import without_strays, working_tree
from reconciler.merge.model.change import OnBranch
from reconciler.merge.model.work import Work
from reconciler.store.context import Context

_PATHS_NAMED = 5


class Unsaved(NamedTuple):
    """Work that the task's last saved commit does not hold."""

    tree: str | None = None
    """The files of its clone, if they are not what the guard last saw."""
    commit: str | None = None
    """The tip of its branch, if somebody has built on the saved commit or rewritten it."""
    left_out: Violation | None = None
    """The first edit in its clone that no tree can hold, such as one in a submodule or a nested repository."""

    @property
    def found(self) -> bool:
        return bool(self.tree or self.commit)


class Combined(NamedTuple):
    saved: OnBranch
    conflicts: tuple[str, ...]


def find_unsaved(context: Context, repository: Repository, work: Work) -> Unsaved:
    change, clone = work.change, commits.clone_of(context, repository, work)
    if change.base is None:
        return Unsaved()
    files, agents = None, replace(work, is_handed_over=False)
    if clone.base == change.base:
        files = without_strays(context, repository, work, clone.snapshot(work.scope), keep=True)
    elif change.has_clone and agents.remote and not change.snapshot_tree:
        files = working_tree(context, repository, agents, keep=True)
    known = change.snapshot_tree or repository.tree_of(change.base)
    tree = files.tree if files and files.tree != known else None
    return Unsaved(tree, _moved_branch(repository, work), next(iter(files.left_out), None) if files else None)


def find_hand_edits(context: Context, repository: Repository, work: Work) -> Unsaved:
    """Like `find_unsaved`, where a person can be told from the agent: after the guard's look, or on the branch."""
    change = work.change
    if change.snapshot_tree or (change.saved and _moved_branch(repository, work)):
        return find_unsaved(context, repository, work)
    return Unsaved()


def _moved_branch(repository: Repository, work: Work) -> str | None:
    """A branch that was pointed at something unrelated holds no edits of this work."""
    saved = work.change.saved
    if saved is None:
        found = commits.found_saved(repository, work)
        return found and found.commit
    tip = repository.resolve(f"refs/heads/{saved.branch}")
    if (
        tip is None
        or tip in (saved.commit, work.change.merge_sha)
        or repository.tree_of(tip) == repository.tree_of(saved.commit)
    ):
        return None
    ours = commits.commits_with(repository, commits.TASK, work.id, f"{saved.commit}^..{tip}")
    if ours:
        return tip if set(ours) - set(work.change.earlier) else None
    # A commit that was amended with a new message has lost our trailers, and has kept its author and their date.
    authors = ("log", "--format=%an %at")
    built_on = repository.objects.text(*authors, f"{saved.commit}^..{tip}").split("\n")
    return tip if repository.objects.text(*authors, "-1", saved.commit) in built_on else None


def combine(repository: Repository, work: Work, unsaved: Unsaved) -> Combined:
    """Save all of it as the task's one commit. A person's own commits stay where they are, on their branch."""
    change, conflicts = work.change, list[str]()
    tree, base = unsaved.tree or "", change.base or ""
    if unsaved.commit and change.saved and unsaved.tree:
        added = repository.commit(repository.tree_of(unsaved.commit), change.saved.commit, "branch\n", 0)
        tree, conflicts = repository.merge(added, repository.commit(tree, base, "clone\n", 0))
    elif unsaved.commit and not unsaved.tree:
        tree, base = repository.tree_of(unsaved.commit), _base_of(repository, work, unsaved.commit)
    marked = tuple(path for path in conflicts if path == printable(path) and "\n" not in path)
    return Combined(commits.save(repository, work, tree, base), marked)


def _base_of(repository: Repository, work: Work, commit: str) -> str:
    """They may have rebased the branch, or merged the target into it."""
    saved = work.change.saved
    base = repository.parent_of(saved.commit if saved else commit)
    newer = repository.objects.text("merge-base", commit, commits.tip_for(repository, work), ok=(0, 1))
    return newer if newer and repository.is_ancestor(base, newer) else base


def describe_edits(context: Context, repository: Repository, work: Work, unsaved: Unsaved) -> str:
    """Where a person's edits are, in words. The guard has seen the change, so whatever is unsaved is a person's."""
    change, places = work.change, list[str]()

    def paths(old: str, new: str) -> str:
        found = [one_line(difference.path) for difference in repository.differences(old, new)]
        return ", ".join(found[:_PATHS_NAMED]) + (", …" if len(found) > _PATHS_NAMED else "")

    if unsaved.tree and change.snapshot_tree:
        places.append(f"in {context.layout.clones / work.id} ({paths(change.snapshot_tree, unsaved.tree)})")
    if unsaved.commit and change.saved:
        places.append(f"on the branch {change.saved.branch} ({paths(change.saved.commit, unsaved.commit)})")
    return " and ".join(places)


def hand_edits(context: Context, work: Work) -> str:
    """Where a waiting change has been edited since it was checked, in words. Empty if it has not been."""
    if not work.change.snapshot_tree:
        return ""
    with commits.open_repository(context, work.terms.target) as repository:
        return describe_edits(context, repository, work, find_unsaved(context, repository, work))


def keep_aside(repository: Repository, work: Work, unsaved: Unsaved) -> str:
    """Save edits to a change that has gone on without them, and give the branches that hold them."""
    change, branches = work.change, list[str]()
    if unsaved.tree and change.base:
        message = f"Edits to {work.id} that were made after its checks\n"
        commit = repository.commit(unsaved.tree, change.base, message, work.began_at)
        branches.append(commits.point_branch(repository, replace(work, id=f"{work.id}+edits"), commit).branch)
    if unsaved.commit and change.saved:
        branches.append(change.saved.branch)
    return " and ".join(branches)
