"""The jobs that move the target. "Landed" means "an ancestor of the tip", so each is safe to run again."""

import contextlib

from msgspec.structs import replace

from reconciler.git import commits
from reconciler.git.command import GitFailed
from reconciler.git.fast_forward import advance
from reconciler.git.repository import Repository
from reconciler.model.change import Blocker, scope_hash
from reconciler.model.change_jobs import Land, Progress, Revert, patch_of
from reconciler.model.task import Task
from reconciler.workspace.context import Context

_REVERT_TRIES = 5


def _move_target(context: Context, repository: Repository, task: Task, old: str, new: str) -> bool | Blocker:
    """Whether `new` is on the target now. It is not if the tip had moved."""
    branch, remote = context.settings.repository.branch, context.settings.repository.remote
    refused: GitFailed | None = None
    try:
        if remote:
            # `new` is a child of `old`, so the lease is a strict compare-and-swap that never rewrites history.
            repository.push(remote, f"{new}:refs/heads/{branch}", lease=f"refs/heads/{branch}:{old}")
            follow_remote(repository, branch, new)
            return True
        if obstacle := advance(repository, branch, old, new):
            return obstacle
    except GitFailed as error:
        refused = error
    tip = commits.tip_for(context, repository, task)
    if refused and tip == old:
        return Blocker(text=f"landing: {refused}")
    return repository.is_ancestor(new, tip)


def follow_remote(repository: Repository, branch: str, commit: str) -> None:
    """Bring the local branch along, so that later steps see the change. If that is not harmless, it stays behind."""
    local = repository.resolve(f"refs/heads/{branch}")
    if local and local != commit and repository.is_ancestor(local, commit):
        with contextlib.suppress(GitFailed):
            advance(repository, branch, local, commit)


def land(context: Context, job: Land) -> Progress:
    patch = patch_of(job.task)
    with Repository(context.layout.repository) as repository:
        moved = _move_target(context, repository, job.task, patch.tip or "", patch.candidate or "")
    if isinstance(moved, Blocker):
        return Progress(patch=patch, obstacle=moved)
    return Progress(patch=replace(patch, commit=patch.candidate) if moved else patch)


def revert(context: Context, job: Revert) -> Progress:
    task, patch = job.task, patch_of(job.task)
    landed = patch.commit or ""
    trailers = {
        commits.TASK: task.id,
        commits.SCOPE: scope_hash(task.spec.scope),
        commits.APPROVER: "policy:health_probe",
        commits.REVERTS: landed,
    }
    text = commits.message(f"Revert {task.id}", f"This reverts commit {landed}: {patch.unhealthy}", trailers)
    with Repository(context.layout.repository) as repository:
        undoing = repository.commit(f"{landed}^^{{tree}}", landed, text, task.since)
        for _ in range(_REVERT_TRIES):
            tip = commits.tip_for(context, repository, task)
            tree, conflicts = repository.merge(undoing, tip)
            reverts = commits.commits_with(repository, commits.REVERTS, landed, f"{landed}..{tip}")
            if reverts or (not conflicts and tree == repository.tree_of(tip)):
                return Progress(patch=replace(patch, revert=reverts[0] if reverts else tip))
            if conflicts:
                refusal = f"newer commits conflict with the revert of {landed[:12]}, so revert it by hand"
                return Progress(patch=patch, refusal=f"{refusal}: {patch.unhealthy}")
            commit = repository.commit(tree, tip, text, task.since)
            moved = _move_target(context, repository, task, tip, commit)
            if isinstance(moved, Blocker):
                return Progress(patch=patch, obstacle=replace(moved, text=f"its revert waits: {moved.text}"))
            if moved:
                return Progress(patch=replace(patch, revert=commit))
    return Progress(patch=patch, obstacle=Blocker(text="its revert waits, since the target keeps moving"))
