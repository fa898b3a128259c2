"""The jobs that look at a change: by itself, and as it would be on the tip."""

import re
from collections.abc import Iterable
from itertools import islice

from reconciler.checks.handlers.file_kinds import is_documentation
from reconciler.checks.handlers.findings.reading import findings_about
from reconciler.checks.model.evidence import Comparison, Violation
from reconciler.config.guards.globs import first_match
from reconciler.config.guards.text import one_line, revealed
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.git import risk
from reconciler.git.clone_contents import WorkingTree
from reconciler.git.command import GitFailed
from reconciler.git.filters import newly_filtered
from reconciler.git.ignored import ignored_in, is_referred_to, is_source
from reconciler.git.repository import ABSENT, Repository
from reconciler.git.signing import NotSigned
from reconciler.merge.handlers import guard, remote_attempts
from reconciler.merge.handlers.commits import clone_of, commit_for, open_repository, save
from reconciler.merge.handlers.earlier_landing import earlier_landing
from reconciler.merge.handlers.kept import keep_ignored
from reconciler.merge.handlers.shared_branch import already_public
from reconciler.merge.model.change import Blocker
from reconciler.merge.model.jobs import Integrated, Snapshot, Snapshotted
from reconciler.merge.model.work import Work
from reconciler.store.context import Context

_VIOLATIONS_MAX = 1000
_FILES_NAMED = 200
_WAIVERS_NAMED = 4
_CONFLICTS_NAMED = 50
_MARKER = re.compile(rb"^(?:<{7} target|>{7} task)\b", re.MULTILINE)


def working_tree(context: Context, repository: Repository, work: Work, *, keep: bool = False) -> WorkingTree | None:
    """The task's files as they are now, if they are anywhere. `keep` is for `without_strays`."""
    if remote := work.remote:
        tree = remote_attempts.fetch_result(repository, remote, work)
        files = WorkingTree(tree, []) if tree else None
    else:
        clone = clone_of(context, repository, work)
        files = clone.snapshot(work.scope) if clone.base and clone.base == work.change.base else None
    return files and without_strays(context, repository, work, files, keep=keep)


def without_strays(
    context: Context, repository: Repository, work: Work, files: WorkingTree, *, keep: bool
) -> WorkingTree:
    """Leaves out the ignored files outside the scope, such as scratch scripts. With `keep`, they go to a branch.

    Source code that the work refers to stays in, for the guard to find: the work would be broken without it.
    """
    if (base := work.change.base) is None:
        return files
    changes = {change.path: change for change in repository.differences(base, files.tree)}
    new = (path for path, change in changes.items() if change.old_mode == ABSENT)
    strays = set(ignored_in(repository, base, guard.judge_paths(context, repository.top, work.scope, new)))
    unread = changes.keys() - strays
    while strays and unread:
        texts = {
            path: risk.added_lines(repository.blob(changes[path].old_blob), repository.blob(changes[path].new_blob))
            for path in unread
        }
        unread = {path for path in strays if is_source(path) and is_referred_to(path, texts)}
        strays -= unread
    if not strays:
        return files
    if keep:
        keep_ignored(repository, work, base, [changes[path] for path in strays])
    return files._replace(tree=repository.tree_with(files.tree, {p: (ABSENT, changes[p].old_blob) for p in strays}))


def violations_in(context: Context, repository: Repository, work: Work, old: str, new: WorkingTree) -> list[Violation]:
    pins = guard.broken_pins(repository, work.pins, old, new.tree)
    judged = guard.judge(context, repository, work, already_public(repository, work, old), new.tree)
    return guard.as_violations(pins | judged) + new.left_out


def _compare(context: Context, repository: Repository, work: Work, old: str, new: WorkingTree) -> Comparison:
    violations, waivers = violations_in(context, repository, work, old, new), set[str]()
    if any(violation.rule == "secret" for violation in violations):
        waivers.update(*guard.gaining_secrets(repository, work, repository.differences(old, new.tree)).values())
    diffstat, paths = risk.measure(repository, old, new.tree)
    changes = repository.differences(old, new.tree)
    added = [change.path for change in changes if change.old_mode == ABSENT]
    tests = {path for path in paths if first_match(work.terms.all_test_paths, path)}
    return Comparison(
        tree=new.tree,
        diffstat=diffstat,
        findings=findings_about(repository, work, old, new.tree, tests),
        files=tuple(one_line(revealed(path)) for path in paths[:_FILES_NAMED]),
        may_hold_a_test=bool(tests or (added and work.has_own_verify)),
        needs_no_proof=all(path in tests or is_documentation(path) for path in paths),
        violations=tuple(violations[:_VIOLATIONS_MAX]),
        protected=risk.first_protected(work.terms.tiered, paths) if work.scope.merge_policy == "tiered" else None,
        waivers_needed=tuple(sorted(waivers)[:_WAIVERS_NAMED]),
        ignored=tuple(map(one_line, ignored_in(repository, old, added)[:_VIOLATIONS_MAX])),
    )


def _named(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(one_line, islice(paths, _CONFLICTS_NAMED)))


def snapshot(context: Context, job: Snapshot) -> Snapshotted:
    work, change = job.work, job.work.change
    with open_repository(context, work.terms.target) as repository:
        try:
            files = working_tree(context, repository, work, keep=True)
        except GitFailed as error:
            if not work.remote:
                raise
            return Snapshotted(blocker=Blocker(text=f"its work cannot be fetched: {error}"))
        if files is None or change.base is None:
            return Snapshotted()
        if files.obstacle:
            return Snapshotted(blocker=Blocker(text=files.obstacle))
        comparison = _compare(context, repository, work, change.base, files)
        if not comparison.diffstat.files:
            return Snapshotted(comparison=comparison)
        # An earlier approval is for this snapshot only if the tree is the same.
        approver = replace(work, change=replace(change, snapshot_tree=files.tree)).approver(comparison)
        try:
            saved = save(repository, work, files.tree, change.base, approver, may_land=True)
        except NotSigned as error:
            return Snapshotted(blocker=Blocker(text=str(error)))
        marked = [path for path in change.conflicts if _MARKER.search(repository.blob(f"{files.tree}:{path}"))]
        return Snapshotted(comparison=comparison, saved=saved, unresolved=_named(marked))


def candidate_on(context: Context, repository: Repository, work: Work, tip: str) -> Integrated:
    """The work merged onto a commit. Whoever goes on with the candidate pins it."""
    change = work.change
    saved, commit = change.saved, change.merge_sha
    if saved is None:
        raise Refused("it has no saved work to merge")
    if commit and tip != change.target_sha and repository.is_ancestor(commit, tip):
        return Integrated(target_sha=tip, holds_candidate=True)
    if tip != change.base and (landed := earlier_landing(repository, work, tip)):
        return Integrated(target_sha=tip, holds_candidate=True, merge_sha=landed)
    tree, conflicts = repository.merge(saved.commit, tip)
    if conflicts:
        return Integrated(target_sha=tip, conflicts=_named(conflicts))
    unfiltered = dict.fromkeys(newly_filtered(repository, saved.commit, tip, tree), "unfiltered")
    comparison = _compare(context, repository, work, tip, WorkingTree(tree, guard.as_violations(unfiltered)))
    if comparison.violations or not comparison.diffstat.files:
        return Integrated(target_sha=tip, comparison=comparison)
    if commit is None or tip != change.target_sha:
        commit = commit_for(repository, work, tree, tip, work.approver(comparison), work.since)
    return Integrated(target_sha=tip, comparison=comparison, merge_sha=commit)
