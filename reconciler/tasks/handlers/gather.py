"""The job that gathers a task's work into a clone, so that it can go on with no agent."""

from reconciler.config.guards.globs import first_match
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.git.clone import Clone
from reconciler.git.clone_contents import setup_failure_in
from reconciler.git.repository import Repository
from reconciler.merge.handlers import commits
from reconciler.merge.handlers.hand_edits import combine, find_unsaved
from reconciler.merge.handlers.kept import describe_kept, give_back, is_persons, keep_belongings
from reconciler.merge.handlers.shared_branch import target_before
from reconciler.merge.model.change import Change, OnBranch
from reconciler.merge.model.work import Work, work_of
from reconciler.people.model.dealings import Reversal
from reconciler.store.context import Context
from reconciler.tasks.handlers.capabilities import write_scope_copy
from reconciler.tasks.handlers.clones import make_clone
from reconciler.tasks.model.preparation import Gather, Gathered, Prepared
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import view_of


def gather(context: Context, job: Gather) -> Gathered:
    work, change, handover = job.clone.work, job.clone.work.change, job.handover
    write_scope_copy(context, job.clone.scope_copy)
    with commits.open_repository(context, work.terms.target) as repository:
        clone = commits.clone_of(context, repository, work)
        saved, conflicts = change.saved, tuple[str, ...]()
        inverse = _inverse(context, repository, work, job.reverts) if job.reverts else None
        if job.reverts and inverse and not (saved or change.base):
            saved = commits.save(repository, work, repository.tree_of(inverse), job.reverts.commit)
        elif earlier := handover.commit:
            saved = commits.point_branch(repository, work, earlier, pinned=True)
        else:
            unsaved = find_unsaved(context, repository, work)
            if change.base and clone.base == change.base and not unsaved.commit and _serves(clone, repository, job):
                return Gathered(prepared=Prepared(base=change.base))
            if unsaved.left_out:  # No commit can hold it, so it would be lost with the clone.
                if handover.kind == "take" and not is_persons(work, clone):
                    raise Refused(f"{unsaved.left_out.meaning}. Move that out of {clone.folder}, and take it again")
                return Gathered(prepared=Prepared(base=change.base))
            if unsaved.found:
                saved, conflicts = combine(repository, work, unsaved)
        belongings = keep_belongings(repository, work, clone)
        clone.remove()
        gathered = _check_out(context, repository, job, saved, conflicts)
        if belongings and clone.for_person:
            give_back(belongings, clone)
        gathered = replace(gathered, prepared=replace(gathered.prepared, kept=describe_kept(repository, work, clone)))
        if gathered.prepared.conflicts and handover.kind == "checks":
            # Nobody is there to resolve them. The work stays as it was saved, so that whoever comes next meets them.
            clone.remove()
        elif inverse and gathered.prepared.base:
            undone = (difference.path for difference in repository.differences(f"{inverse}^", inverse))
            return replace(
                gathered,
                reverted_tree=repository.merge(inverse, gathered.prepared.base)[0],
                beyond_scope=tuple(path for path in undone if not first_match(work.scope.paths, path)),
            )
    return gathered


def _serves(clone: Clone, repository: Repository, job: Gather) -> bool:
    """A person's git is not in a sandbox, so it must not meet the hooks or settings that an agent left in `.git`."""
    handover, work = job.handover, job.clone.work
    if handover.kind != "take":
        return handover.kind != "catch_up"
    return is_persons(work, clone) and not clone.is_trimmed and commits.ground_for(repository, work) == clone.base


def _inverse(context: Context, repository: Repository, work: Work, reversal: Reversal) -> str:
    """A commit on top of the landed one that undoes it."""
    landed = reversal.commit
    if not repository.is_ancestor(landed, commits.tip_for(repository, work)):
        raise Refused(f"{landed[:12]} is no longer on the target, so there is nothing to take back")
    context.store.refresh()
    task = context.store.find(Task, reversal.task)
    before = target_before(repository, work_of(view_of(task)), landed) if task and task.pull_request else f"{landed}^"
    return repository.commit(repository.tree_of(before), landed, "inverse\n", 0)


def _check_out(
    context: Context, repository: Repository, job: Gather, saved: OnBranch | None, conflicts: tuple[str, ...]
) -> Gathered:
    """As for an attempt on this machine, except that edits outside the scope stay for a person to decide on."""
    work = job.clone.work
    # The old clone has been removed, so all that was known of it is left behind.
    change = Change(id=work.id, saved=saved, published=work.change.published, footing=work.change.footing)
    made = make_clone(context, repository, replace(job.clone, work=replace(work, change=change)), job.key)
    prepared = replace(made, saved=made.saved or saved, conflicts=(*conflicts, *made.conflicts))
    failure = setup_failure_in(context.layout.clones / work.id)
    return Gathered(prepared=prepared, setup_failure=failure.partition("\n")[0])
