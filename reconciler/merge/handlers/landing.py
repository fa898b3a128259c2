"""The jobs that move the target. "Landed" means "an ancestor of the tip", so each is safe to run again."""

import contextlib
import signal

from reconciler.config.compiled import scope_hash
from reconciler.config.terms import Target
from reconciler.errors import Refused
from reconciler.git.command import GitFailed, GitKilled
from reconciler.git.fast_forward import advance
from reconciler.git.repository import Repository
from reconciler.git.signing import signed_if_wanted
from reconciler.merge.handlers import commits
from reconciler.merge.handlers.commits import open_repository
from reconciler.merge.handlers.messages import message
from reconciler.merge.model.change import Blocker, candidate_sha, delivered_sha
from reconciler.merge.model.jobs import Land, Revert, TargetMoved
from reconciler.merge.model.work import Work
from reconciler.store.context import Context

_REVERT_TRIES = 5


def _move_target(repository: Repository, work: Work, old: str, new: str) -> TargetMoved:
    """The answer has no commit if the tip had moved."""
    branch, remote = work.terms.target.branch, work.terms.target.remote
    refused: GitFailed | None = None
    try:
        if remote:
            # `new` descends from `old`, so the lease is a strict compare-and-swap that never rewrites history.
            repository.push(remote, f"{new}:refs/heads/{branch}", lease=f"refs/heads/{branch}:{old}")
            follow_remote(repository, work.terms.target, new)
            return TargetMoved(commit=new)
        if blocker := advance(repository, branch, old, new):
            return TargetMoved(blocker=blocker)
    except GitFailed as error:
        refused = error
    tip = commits.tip_for(repository, work)
    if refused and tip == old:
        return TargetMoved(blocker=Blocker(text=f"landing: {refused}"))
    return TargetMoved(commit=new if repository.is_ancestor(new, tip) else None)


def follow_remote(repository: Repository, target: Target, commit: str) -> None:
    """Bring the local branch along, so that later steps see the change. If that is not harmless, it stays behind."""
    local = repository.resolve(f"refs/heads/{target.branch}")
    if local and local != commit and repository.is_ancestor(local, commit):
        with contextlib.suppress(GitFailed):
            advance(repository, target.branch, local, commit)
            # Otherwise `git status` would say that the branch is ahead of its remote.
            known = repository.resolve(tracking := f"refs/remotes/{target.remote}/{target.branch}")
            if known and known != commit and repository.is_ancestor(known, commit):
                repository.git.run("update-ref", tracking, commit, known)


def land(context: Context, job: Land) -> TargetMoved:
    change = job.work.change
    if change.target_sha is None:
        raise Refused("it has not been compared with the target")
    with open_repository(context, job.work.terms.target) as repository:
        old, new = change.entry.batch.base if change.entry.batch else change.target_sha, candidate_sha(change)
        if not job.work.terms.target.remote:
            return _move_target(repository, job.work, old, new)
        # When a push is broken off, git ends, and this job has a few seconds left to see whether it has arrived.
        stopped: list[int] = []
        signal.signal(signal.SIGTERM, lambda number, _: stopped.append(number))
        try:
            return _move_target(repository, job.work, old, new)
        except GitKilled:
            if not stopped:
                raise
        if repository.is_ancestor(new, commits.tip_for(repository, job.work)):
            return TargetMoved(commit=new)
        return TargetMoved(blocker=Blocker(text="landing: its push did not end, and was broken off"))


def _revert_commit(repository: Repository, work: Work, tree: str, tip: str, text: str) -> str:
    return signed_if_wanted(
        repository, work.id, lambda signed: repository.commit(tree, tip, text, work.since, signed=signed)
    )


def revert(context: Context, job: Revert) -> TargetMoved:
    work, change = job.work, job.work.change
    landed = delivered_sha(change)
    trailers = {
        commits.TASK: work.id,
        commits.SCOPE: scope_hash(work.scope),
        commits.APPROVER: "policy:health_probe",
        commits.REVERTS: landed,
    }
    text = message(f"Revert {work.id}\n\nThis reverts commit {landed}: {change.unhealthy}", trailers)
    with open_repository(context, work.terms.target) as repository:
        undoing = repository.commit(f"{landed}^^{{tree}}", landed, text, work.since)
        for _ in range(_REVERT_TRIES):
            tip = commits.tip_for(repository, work)
            tree, conflicts = repository.merge(undoing, tip)
            reverts = commits.commits_with(repository, commits.REVERTS, landed, f"{landed}..{tip}")
            if reverts or (not conflicts and tree == repository.tree_of(tip)):
                return TargetMoved(commit=reverts[0] if reverts else tip)
            if conflicts:
                return TargetMoved(conflicts=True)
            moved = _move_target(repository, work, tip, _revert_commit(repository, work, tree, tip, text))
            if moved.commit or moved.blocker:
                return moved
    return TargetMoved()
