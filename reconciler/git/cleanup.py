"""Puts a finished task's clone away. Unmerged work is never deleted."""

import contextlib

from msgspec.structs import replace

from reconciler.git import commits, guard, remote_attempts
from reconciler.git.clone import remove_folder
from reconciler.git.command import GitFailed
from reconciler.git.repository import Repository
from reconciler.git.snapshot import take
from reconciler.model.change import Patch
from reconciler.model.change_jobs import EmptyTrash, Progress, Shelve, patch_of, scope_of
from reconciler.model.task import Task
from reconciler.workspace.context import Context


def shelve(context: Context, job: Shelve) -> Progress:
    task, patch, remote = job.task, patch_of(job.task), context.settings.repository.remote
    if patch.base is None and not (context.layout.clones / task.id).exists():
        return Progress(patch=replace(patch, workdir=None))
    with Repository(context.layout.repository) as repository:
        unkept = [found for found in patch.violations if found.rule in ("submodule", "nested_repository")]
        if task.outcome != "done" and not (patch.tree or task.parent):
            if patch.base and (taken := take(context, repository, task)):
                unkept = taken.left_out
                if taken.tree != repository.tree_of(patch.base):
                    patch = commits.keep(repository, task, patch, taken.tree, patch.base)
            else:
                patch = commits.as_kept(repository, task, patch)
        else:
            patch = _settle_branch(repository, task, patch)
        remove_folder(context.layout.clones / f"{task.id}@verify")
        if unkept:
            return Progress(patch=patch, refusal=f"no branch can hold all of its work: {guard.meaning(unkept[0])}")
        commits.clone_of(context, repository, task).remove(context.layout.trash)
        if remote and any(attempt.executor == "temporal" for attempt in task.attempts):
            with contextlib.suppress(GitFailed):  # The work is safe here, and a ref that is left does no harm.
                remote_attempts.clear(repository, remote, task)
        repository.unpin(task.id)
    return Progress(patch=replace(patch, workdir=None))


def _settle_branch(repository: Repository, task: Task, patch: Patch) -> Patch:
    if task.outcome == "done" and patch.commit and scope_of(task).merge_policy == "none":
        return replace(patch, work=patch.commit, branch=commits.point_branch(repository, task, patch.commit))
    if task.outcome == "done" and patch.commit:
        commits.drop_branch(repository, task)
    elif patch.work:
        # Somebody may have moved or deleted the branch meanwhile.
        return replace(patch, branch=commits.point_branch(repository, task, patch.work))
    return patch


def empty_trash(context: Context, job: EmptyTrash) -> None:
    remove_folder(context.layout.trash / job.name)
