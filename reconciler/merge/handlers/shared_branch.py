"""The branch of a pull request, which people may add to.

Here a task's work is always one commit on the target. That is what the guard, the checks and `diff` look at, with a
pull request too. On the remote the same work has a history, which is never rewritten. This module translates:

- Before a revision, whatever people have pushed is taken into the work. `Change.published` says up to which commit.
- The guard judges only what would be new on that branch, since people's commits are not held to the agent's scope.
- The verified tree is then committed on top of the branch, with the target merged in if that has moved.
"""

from typing import NamedTuple

from reconciler.config.values import replace
from reconciler.git.repository import Repository, private_ref
from reconciler.git.signing import signed_if_wanted
from reconciler.merge.handlers import commits
from reconciler.merge.model.change import OnBranch
from reconciler.merge.model.work import Work
from reconciler.tasks.model.effects import dispatch_id


class CaughtUp(NamedTuple):
    saved: OnBranch
    conflicts: list[str]


def remote_head(repository: Repository, work: Work, branch: str, name: str = "head") -> str | None:
    """The branch's commit, fetched to the task's ref of that name. None if the remote has no such branch."""
    remote, ref = work.terms.target.remote or "", f"refs/heads/{branch}"
    listed = (line.split("\t") for line in repository.git.text("ls-remote", "--", remote, ref).splitlines())
    head = next((commit for commit, found in listed if found == ref), None)
    if head and head != repository.resolve(ours := private_ref(work.id, name)):
        return repository.fetch(remote, ref, ours)
    return head


def included(repository: Repository, work: Work) -> str | None:
    """The commit of the branch that the work includes. Git may have pruned that of a task which ended long ago."""
    commit = work.change.published if work.scope.merge_policy == "pr" else None
    return commit if commit and repository.has_commit(commit) else None


def _fork_point(repository: Repository, commit: str, other: str) -> str:
    """If the target's history was rewritten they may have none, and the last commit is then taken alone."""
    return repository.objects.text("merge-base", commit, other, ok=(0, 1)) or f"{commit}^"


def joined(repository: Repository, head: str, onto: str) -> tuple[str, list[str]]:
    """The tree that merging a whole branch would give, and the paths that conflict."""
    whole = repository.commit(f"{head}^{{tree}}", _fork_point(repository, head, onto), "branch\n", 0)
    return repository.merge(whole, onto)


def holds_all_of(repository: Repository, commit: str, head: str) -> bool:
    """Whether merging the branch into that commit would add nothing."""
    return repository.is_ancestor(head, commit) or joined(repository, head, commit) == (repository.tree_of(commit), [])


def target_before(repository: Repository, work: Work, landed: str) -> str:
    """The commit of the target from which `landed` differs by just the work of a merged pull request.

    After a squash that is its parent. Otherwise it is the parent of the task's first commit, or the newest commit of
    the target that was merged into the branch after that.
    """
    dispatched_at = work.change.dispatched_at
    trailer = (
        (commits.TASK, work.id) if dispatched_at is None else (commits.DISPATCH, dispatch_id(work.id, dispatched_at))
    )
    ours = commits.commits_with(repository, *trailer, landed, first_parent=True)
    if not ours:
        return f"{landed}^"
    first, before = ours[-1], repository.parent_of(ours[-1])
    merges = repository.objects.text("rev-list", "--first-parent", "--merges", "--reverse", f"{first}..{landed}")
    for merged_in in (repository.hash_of(f"{merge}^2") for merge in merges.split()):
        # What is built on the task's own commit is somebody's work on the pull request, and not the target.
        if repository.is_ancestor(before, merged_in) and not repository.is_ancestor(first, merged_in):
            before = merged_in
    return before


def remove_from_remote(repository: Repository, remote: str, branch: str, commit: str) -> None:
    """Delete a branch, if it is still at that commit. Raises GitFailed if it is not, or is protected."""
    repository.push(remote, f":refs/heads/{branch}", lease=f"refs/heads/{branch}:{commit}")


def already_public(repository: Repository, work: Work, target: str) -> str:
    """What the guard compares the work with: the target, with what the pull request holds already."""
    head = included(repository, work)
    return joined(repository, head, target)[0] if head else target


def catch_up(repository: Repository, work: Work, saved: OnBranch, head: str, tip: str) -> CaughtUp:
    """Add to the work what people have done to the branch. They may have amended it, or merged the target into it."""
    known = included(repository, work) or saved.commit
    base, newer = repository.parent_of(saved.commit), _fork_point(repository, head, tip)
    base = newer if repository.is_ancestor(base, newer) else base
    before = repository.commit(joined(repository, known, base)[0], base, "before\n", 0)
    theirs = repository.commit(joined(repository, head, base)[0], before, "theirs\n", 0)
    ours = repository.commit(repository.merge(saved.commit, base)[0], base, "ours\n", 0)
    tree, conflicts = repository.merge(theirs, ours)
    holding = replace(work, change=replace(work.change, saved=saved))
    return CaughtUp(commits.save(repository, holding, tree, base), conflicts)


def on_top_of(repository: Repository, work: Work, head: str, candidate: str) -> str:
    """A descendant of `head` with the candidate's tree, or `head` itself if the candidate adds nothing to it."""
    change, tree, tip = work.change, repository.tree_of(candidate), repository.parent_of(candidate)
    merged, conflicts = joined(repository, head, tip)
    if merged == tree and not conflicts:
        return head
    if conflicts or not repository.is_ancestor(tip, head):
        # A merge that went by itself gets a commit of its own, so that reviewers see the revision alone.
        text = f"Merge {work.terms.target.branch} into {work.pushed.branch}\n"
        parent, result = head, tree if conflicts else merged
        head = signed_if_wanted(
            repository,
            work.id,
            lambda signed: repository.commit(result, parent, text, work.since, merging=tip, signed=signed),
        )
    if conflicts:
        return head
    approver = work.approver(change.comparison, change.clearance)
    return commits.commit_for(repository, work, tree, head, approver, work.since)
