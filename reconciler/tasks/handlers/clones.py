"""The files that an attempt begins with: the target's tip, with the task's earlier work on top."""

import os
from collections.abc import Container
from functools import partial
from pathlib import Path

from reconciler.checks.handlers.setup.running import Setup
from reconciler.checks.model.evidence import failure_among
from reconciler.checks.model.jobs import CheckEnvironment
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
from reconciler.merge.handlers.commits import clone_of, ground_for, save
from reconciler.merge.handlers.earlier_landing import earlier_landing
from reconciler.merge.handlers.hand_edits import combine, find_hand_edits
from reconciler.merge.handlers.kept import describe_kept, is_persons, keep_belongings, keep_team_work
from reconciler.merge.handlers.shared_branch import already_public, catch_up, remote_head
from reconciler.merge.handlers.snapshot import working_tree
from reconciler.merge.model.change import OnBranch, branch_of
from reconciler.merge.model.work import Work
from reconciler.sandbox.bubblewrap import why_withheld
from reconciler.store.clone_folder import place_clones
from reconciler.store.context import Context
from reconciler.tasks.model.preparation import CloneSpec, Prepared
from reconciler.tasks.model.report import Failure


def make_clone(context: Context, repository: Repository, spec: CloneSpec, log: str) -> Prepared:
    """Raises Refused if another try would not help. `log` is the key under which the output of `setup` is kept."""
    work, change = spec.work, spec.work.change
    if change.base is None and not work.reverts:
        require_paths_from_top(repository, work.scope, spec.own_verify, work.terms)
    place_clones(context.layout, repository.top)
    clone = clone_of(context, repository, work)
    by_hand = find_hand_edits(context, repository, work)  # The agent goes on from what a person has added.
    if not (spec.is_made_anew or by_hand.commit) and _goes_on(work, clone):
        return Prepared(base=change.base)
    if by_hand.found:
        rescued, clashes = combine(repository, work, by_hand)
    else:
        rescued, clashes = spec.earlier and _save_unchecked_work(context, repository, spec.earlier), ()
    base = change.base if spec.is_for_helper else ground_for(repository, work)
    if base is None:
        raise Refused("there is no commit to review")
    if not (work.is_handed_over or spec.is_for_helper) and (landed := earlier_landing(repository, work, base)):
        return Prepared(base=base, landed=landed)
    if broken := guard.as_violations(guard.broken_pins(repository, work.pins, base)):
        raise Refused(f"it did not start: {'; '.join(violation.meaning for violation in broken)}")
    repository.pin(work.id, "base", base)
    earlier = rescued or change.saved
    if earlier and spec.replaced_team:
        keep_team_work(repository, work, spec.replaced_team, earlier.commit)
    head = work.pull_request and remote_head(repository, work, work.pull_request.branch)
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
    if work.remote:
        clone.remove()
        remote_attempts.push_start(repository, work.remote, work, base, tree)
        return prepared
    try:
        _check_out(context, repository, spec, base, tree, log)
    except CheckFailed as failed:
        # The old clone is gone, so the ledger must learn what was saved from it.
        found = prepared if rescued else Prepared(kept=kept)
        return replace(found, failure=Failure(cause=Cause.SETUP, detail=str(failed)))
    return prepared


def _check_out(
    context: Context, repository: Repository, spec: CloneSpec, base: str, tree: str | None, log: str
) -> None:
    """Raises CheckFailed."""
    work, environment = spec.work, spec.environment
    clone = clone_of(context, repository, work)
    setup = partial(_run_setup, context, spec, clone.folder, log, work.is_based_on_target and not tree)
    clone.create(
        base,
        branch_of(work.id),
        environment.target.branch,
        tree,
        setup if environment.setup else None,
        remote=environment.target.remote,
        lent=to_lend(context, repository, environment.include_ignored),
        for_person=spec.is_for_person,
        needs_setup=not work.is_handed_over,  # A broken setup may be the very thing that a person has come to mend.
    )


def _run_setup(context: Context, spec: CloneSpec, folder: Path, log: str, is_target: bool) -> None:
    sandbox = spec.environment.sandbox
    if not (problem := why_withheld(context, sandbox, sandbox.settings.sandbox)):
        set_up_clone(context, spec.environment, folder, log, is_target)
    elif not spec.may_skip_setup:
        raise CheckFailed(problem, "")


def set_up_clone(context: Context, environment: CheckEnvironment, folder: Path, log: str, is_target: bool) -> None:
    """Run `setup` in an agent's own clone. Raises CheckFailed."""
    done = Setup(context, environment, folder, log, is_target=is_target, for_agent=True).run()
    if failed := failure_among(done.checks):
        raise CheckFailed(failed.failure or "", done.output)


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


def _save_unchecked_work(context: Context, repository: Repository, before: Work) -> OnBranch | None:
    """An attempt that died elsewhere may have left work that no check has seen."""
    change = before.change
    if change.snapshot_tree or not change.base:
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
