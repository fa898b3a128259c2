"""The files that an attempt begins with: the target's tip, with the task's earlier work on top."""

import os
from collections.abc import Callable, Container
from functools import partial

from reconciler.config.guards.text import printable
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.errors import Refused
from reconciler.files import read_tail
from reconciler.git.clone import CheckFailed, Clone
from reconciler.git.filters import newly_filtered
from reconciler.git.lending import to_lend
from reconciler.git.package_paths import require_paths_from_top
from reconciler.git.repository import Repository
from reconciler.merge.handlers import guard, remote_attempts
from reconciler.merge.handlers.commits import clone_of, ground_for, open_repository, save
from reconciler.merge.handlers.earlier_landing import earlier_landing
from reconciler.merge.handlers.hand_edits import combine, find_hand_edits
from reconciler.merge.handlers.kept import describe_kept, is_persons, keep_belongings, keep_team_work
from reconciler.merge.handlers.shared_branch import already_public, catch_up, remote_head
from reconciler.merge.handlers.snapshot import working_tree
from reconciler.merge.model.change import OnBranch, branch_of
from reconciler.merge.model.work import Work, work_of
from reconciler.store.clone_folder import place_clones
from reconciler.store.context import Context
from reconciler.tasks.controllers.services import follows_failed_service
from reconciler.tasks.model.effects import Prepared
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import TaskRole, TaskView, change_of, terms_of


def begin(context: Context, task: TaskView, setup: Callable[[bool], object] | None) -> Prepared:
    """Raises Refused if another try would not help. `setup` is told whether the clone holds the target alone."""
    work = work_of(task)
    change, remote = work.change, remote_attempts.remote_of(work)
    _require_a_way_to_travel(task, remote)
    with open_repository(context, work.terms.target) as repository:
        if change.base is None and not task.reverts:
            require_paths_from_top(repository, task.spec, terms_of(task))
        place_clones(context.layout, repository.top)
        clone = clone_of(context, repository, work)
        by_hand = find_hand_edits(context, repository, work)  # The agent goes on from what a person has added.
        # A revision of a pull request begins on the newest tip, with what people have pushed to it.
        # So does an attempt whose services have failed, since the newest tip may have mended them.
        needs_the_tip = task.pull_request or follows_failed_service(task) or task.is_with_a_stronger_team
        is_made_anew = remote or task.role is TaskRole.REVIEWER or by_hand.commit or needs_the_tip
        if not is_made_anew and _goes_on(work, clone):
            return Prepared(base=change.base)
        if by_hand.found:
            rescued, clashes = combine(repository, work, by_hand)
        else:
            rescued, clashes = _save_unchecked_work(context, repository, task), ()
        base = change.base if task.is_helper else ground_for(repository, work)
        if base is None:
            raise Refused("there is no commit to review")
        if not (task.round.handover or task.is_helper) and (landed := earlier_landing(repository, work, base)):
            return Prepared(base=base, landed=landed)
        if broken := guard.as_violations(guard.broken_pins(repository, task.spec.pins, base)):
            raise Refused(f"it did not start: {'; '.join(violation.meaning for violation in broken)}")
        repository.pin(task.id, "base", base)
        earlier = rescued or change.saved
        if earlier and task.is_with_a_stronger_team:
            keep_team_work(repository, work, task.attempts[-2].team, earlier.commit)
        head = task.pull_request and remote_head(repository, work, task.pull_request.branch)
        if earlier and head and head != change.published:
            earlier, theirs = catch_up(repository, work, earlier, head, base)
            rescued, clashes = earlier, (*clashes, *_nameable(theirs))
            work = replace(work, change=replace(change, published=head))
        tree, conflicts = repository.merge(earlier.commit, base) if earlier else (None, [])
        if earlier and tree and (unfiltered := newly_filtered(repository, earlier.commit, base, tree)):
            tree = _as_in(repository, base, tree, unfiltered)
        if tree and change.violations:
            tree = _within_scope(context, repository, work, already_public(repository, work, base), tree)
        kept = describe_kept(repository, work, clone) if keep_belongings(repository, work, clone) else ""
        conflicted = (*_nameable(conflicts), *clashes)
        prepared = Prepared(base=base, conflicts=conflicted, saved=rescued, published=head, kept=kept)
        if remote:
            clone.remove()
            remote_attempts.push_start(repository, remote, work, base, tree)
            return prepared
        target, handover = terms_of(task).target, task.round.handover
        is_target = not (tree or change.footing or task.role is TaskRole.REVIEWER)
        try:
            clone.create(
                base,
                branch_of(task.id),
                target.branch,
                tree,
                setup and partial(setup, is_target),
                remote=target.remote,
                lent=to_lend(context, repository, terms_of(task).include_ignored),
                for_person=bool(handover and (handover.kind == "take" or handover.own_clone)),
                needs_setup=not handover,  # A broken setup may be the very thing that a person has come to mend.
            )
        except CheckFailed as failed:
            # The old clone is gone, so the ledger must learn what was saved from it.
            found = prepared if rescued else Prepared(kept=kept)
            return replace(found, failure=Failure(cause=Cause.SETUP, detail=str(failed)))
    return prepared


def _require_a_way_to_travel(task: TaskView, remote: str | None) -> None:
    if not (task.round.handover or remote or task.last_attempt.executor.shares_disk):
        raise Refused("Temporal workers get a task's files through git, so set repository.remote in reconciler.yaml")
    if remote and task.role is TaskRole.EXAMINER:
        raise Refused("an examiner must work on this machine, since its tests would travel through the git remote")


def _nameable(paths: list[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if path == printable(path) and "\n" not in path)


def _goes_on(work: Work, clone: Clone) -> bool:
    """Whether the clone serves as it is. It does not once the work has met a newer tip, the guard, or a person."""
    change = work.change
    if is_persons(work, clone) or (work.terms.setup and clone.lacks_setup):
        return False
    current = change.target_sha in (None, change.base)
    if clone.base is None or clone.base != change.base or not current or change.violations or clone.is_trimmed:
        return False
    # It borrows the repository's objects by their path, which leads nowhere once the repository has been moved.
    lenders = read_tail(clone.folder / ".git/objects/info/alternates", 8192).splitlines()
    return all(map(os.path.isdir, lenders))


def _save_unchecked_work(context: Context, repository: Repository, task: TaskView) -> OnBranch | None:
    """An attempt that died elsewhere may have left work that no check has seen."""
    change, before = change_of(task), work_of(replace(task, attempts=task.attempts[:-1]))
    if task.is_helper or change.snapshot_tree or not change.base:
        return None
    files = working_tree(context, repository, before, keep=True)
    if files is None or (files.tree == repository.tree_of(change.base) and not change.saved):
        return None
    return save(repository, before, files.tree, change.base)


def _within_scope(context: Context, repository: Repository, work: Work, base: str, tree: str) -> str:
    broken = guard.judge(context, repository, work, base, tree) | guard.broken_pins(repository, work.pins, tree)
    return _as_in(repository, base, tree, broken)


def _as_in(repository: Repository, base: str, tree: str, paths: Container[str]) -> str:
    changes = repository.differences(base, tree)
    return repository.tree_with(tree, {c.path: (c.old_mode, c.old_blob) for c in changes if c.path in paths})
