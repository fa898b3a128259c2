"""Puts a finished task's clone away. Unmerged work is never deleted."""

import contextlib

from reconciler.git.command import GitFailed
from reconciler.git.fresh_clone import remove_checkout, remove_folder
from reconciler.merge.handlers import commits, remote_attempts
from reconciler.merge.handlers.commits import open_repository
from reconciler.merge.handlers.hand_edits import combine, find_hand_edits, keep_aside
from reconciler.merge.handlers.kept import describe_kept, drop_team_work, is_persons, keep_belongings
from reconciler.merge.handlers.snapshot import working_tree
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.jobs import EmptyTrash, Shelve, Shelved, Trim
from reconciler.sandbox.downloads import remove_downloads
from reconciler.store.context import Context
from reconciler.tasks.model.task import Task, TaskState

_NOT_IN_A_TREE = ("submodule", "nested_repository")
_CLONE_IN_USE = (ChangeState.DRAFT, ChangeState.AWAITING_EXAM, ChangeState.CHECKING, ChangeState.CLOSED)


def shelve(context: Context, job: Shelve) -> Shelved:
    work, change, remote = job.work, job.work.change, job.work.terms.target.remote
    if change.base is None and not (context.layout.clones / work.id).exists():
        return Shelved()
    with open_repository(context, work.terms.target) as repository:
        saved, unsaved = None, [found for found in change.violations if found.rule in _NOT_IN_A_TREE]
        by_hand = find_hand_edits(context, repository, work)
        edits = keep_aside(repository, work, by_hand) if change.delivered else ""
        if by_hand.found and not (change.delivered or (job.salvage and by_hand.left_out)):
            saved = combine(repository, work, by_hand).saved
        elif job.salvage and change.base and (files := working_tree(context, repository, work, keep=True)):
            unsaved = files.left_out
            if files.tree != repository.tree_of(change.base):
                saved = commits.save(repository, work, files.tree, change.base)
        elif job.salvage:
            saved = commits.found_saved(repository, work)
        elif job.drop_branch:
            commits.drop_branch(repository, work)
        elif job.keep:  # Somebody may have moved or deleted the branch meanwhile.
            saved = commits.point_branch(repository, work, job.keep)
        if change.delivered and work.changed_teams:
            drop_team_work(repository, work)
        clone = commits.clone_of(context, repository, work)
        remove_checkout(context.layout.clones / f"{work.id}@verify")
        if unsaved:
            return Shelved(saved=saved, unsaved=unsaved[0], edits=edits, kept=describe_kept(repository, work, clone))
        keep_belongings(repository, work, clone)
        clone.remove(context.layout.trash)
        remove_downloads(context.layout.agent_home(work.id))
        if remote and work.remote_attempts:
            with contextlib.suppress(GitFailed):  # The work is safe here, and a ref that is left does no harm.
                remote_attempts.clear(repository, remote, work)
        repository.unpin(work.id)
        return Shelved(saved=saved, edits=edits, kept=describe_kept(repository, work, clone))


def trim(context: Context, job: Trim) -> None:
    def still_waits() -> bool:
        """Whether nobody is at work on its files."""
        context.store.refresh()
        records, name = context.store.records, job.work.id
        change, task = records.get(Change, name), records.get(Task, name)
        if task and task.state in (TaskState.QUEUED, TaskState.AWAITING_INPUT):
            return True
        return bool(change and change.snapshot_tree and change.state not in _CLONE_IN_USE)

    # The task may end meanwhile, and its clone go.
    with open_repository(context, job.work.terms.target) as repository, contextlib.suppress(FileNotFoundError):
        clone = commits.clone_of(context, repository, job.work)
        clone.trim(lambda: not is_persons(job.work, clone) and still_waits())


def empty_trash(context: Context, job: EmptyTrash) -> None:
    remove_folder(context.layout.trash / job.name)
