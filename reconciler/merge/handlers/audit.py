"""Reads the trailers of the target's commits, and holds each against the ledger."""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, structs

from reconciler.config.compiled import scope_hash
from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import one_line
from reconciler.config.repositories import label_of, repositories_in_use
from reconciler.config.terms import present_terms
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.git.repository import Repository
from reconciler.git.rewrites import has_arrived_otherwise, is_same_change
from reconciler.merge.handlers import commits
from reconciler.merge.model.change import Change
from reconciler.merge.model.work import work_of
from reconciler.people.model.dealings import Widening
from reconciler.store.context import Context
from reconciler.tasks.model.effects import dispatch_id
from reconciler.tasks.model.task import Task, scope_of
from reconciler.tasks.model.view import TaskView, view_of

_FETCHES_AS = "+audit"  # No task can have this id.


class AuditedCommit(Struct, frozen=True, kw_only=True):
    commit: str
    at: str
    subject: str
    task: str
    repository: str | None = None
    scope_hash: str
    approver: str
    reverts: str | None = None
    reverted_by: str | None = None
    """The commit that has taken this one back."""
    widened: tuple[Widening, ...] = ()
    finished_by: str | None = None
    """The person who finished it by hand."""
    team: str | None = None
    rule: str | None = None
    checks: tuple[str, ...] = ()
    recorded: bool = False
    """The ledger knows the task. It does not once `gc` has pruned it, or if another workspace landed it."""
    rewritten_from: str | None = None
    """The commit that landed, if somebody has since rebased or amended it into this one."""
    squashed: bool = False
    """Whether the commit was joined with others, and so cannot be compared with what was checked."""
    on_target: bool = True
    has_trailers: bool = True
    """A forge's squash or a new message drops them. The other fields are then the ledger's."""
    problem: str | None = None
    """How the ledger contradicts the commit."""


class _Commit(NamedTuple):
    sha: str
    at: str
    subject: str
    author: str
    task: str
    scope: str
    approver: str
    reverts: str
    dispatch: str
    message: str

    def is_squash(self, task: TaskView) -> bool:
        """Git keeps the first commit's author, and joins the messages."""
        ours = self.author.endswith(" (agent)") or self.author in (task.finished_by, task.reverts and task.reverts.by)
        return self.message.count(f"{commits.TASK}: ") > 1 or not ours


def _read_commits(repository: Repository, tip: str, limit: int) -> Iterator[_Commit]:
    keys = (commits.TASK, commits.SCOPE, commits.APPROVER, commits.REVERTS, commits.DISPATCH)
    trailers = (f"%(trailers:key={key},valueonly,separator=%x2C)" for key in keys)
    shape, size = "%x00".join(("%H", "%ct", "%s", "%an", *trailers, "%B")), len(_Commit._fields)
    options = ("-z", f"--max-count={limit}", f"--grep=^{commits.TASK}: ", f"--format={shape}")
    fields = repository.objects.fields("log", *options, tip)
    for start in range(0, len(fields), size):
        *short, message = fields[start : start + size]
        if (commit := _Commit._make([*(one_line(field, 300) for field in short), message])).task:
            yield commit


def landings(context: Context, limit: int) -> tuple[list[AuditedCommit], list[str]]:
    """The landings in each repository in turn, and what kept any one of several from being read."""
    context.store.refresh()
    found, troubles, names = list[AuditedCommit](), list[str](), repositories_in_use(context.settings)
    for name in names:
        label = label_of(context.settings, name)
        try:
            found += (structs.replace(each, repository=label) for each in _landings_in(context.about(name), limit))
        except Refused as trouble:
            if len(names) == 1:
                raise
            troubles.append(f"{label} could not be read: {trouble}")
    return found, troubles


def _landings_in(context: Context, limit: int) -> list[AuditedCommit]:
    """Those that the target has lost, and then those on it, newest first."""
    with Repository(context.layout.repository) as repository:
        tip = repository.tip(context.settings.repository.branch, context.settings.repository.remote, _FETCHES_AS)
        repository.unpin(_FETCHES_AS)
        found = list(_on_target(context, repository, tip, limit))
        unlisted = list(_unlisted(context, repository, tip, limit, found))
    # Once the list is full, a landing that it lacks may merely be older than its end.
    bare = [each for each in unlisted if each.on_target and len(found) < limit]
    on_target = heapq.merge(found, bare, key=lambda landing: landing.at, reverse=True)
    return [*(each for each in unlisted if not each.on_target), *islice(on_target, limit)]


def _task_named(context: Context, name: str) -> TaskView | None:
    found = None if id_problem(name) else context.store.find(Task, name)
    return found and view_of(found, context.store.records)


def _task_of(context: Context, commit: _Commit) -> TaskView | None:
    """None too for a task of the same id that another workspace has landed."""
    task = _task_named(context, commit.task)
    dispatched_at = task and task.change and task.change.dispatched_at
    return None if dispatched_at and commit.dispatch not in ("", dispatch_id(commit.task, dispatched_at)) else task


def _from_ledger(landing: AuditedCommit, task: TaskView) -> AuditedCommit:
    return structs.replace(
        landing,
        widened=task.widenings,
        finished_by=task.finished_by,
        team=task.team,
        rule=task.change and task.change.rule,
        checks=task.passed,
        recorded=True,
        # A forge's squash drops the trailer by which a revert names this commit.
        reverted_by=task.reverted.commit if task.reverted and task.pull_request else None,
    )


def _on_target(context: Context, repository: Repository, tip: str, limit: int) -> Iterator[AuditedCommit]:
    reverted_by: dict[str, str] = {}
    for commit in _read_commits(repository, tip, limit):
        if commit.reverts:
            reverted_by[commit.reverts] = commit.sha
        landing = AuditedCommit(
            commit=commit.sha,
            at=datetime.fromtimestamp(int(commit.at), UTC).isoformat(),
            subject=commit.subject,
            task=commit.task,
            scope_hash=commit.scope,
            approver=commit.approver,
            reverts=commit.reverts or None,
        )
        if task := _task_of(context, commit):
            original, same = _original_of(repository, task, commit, tip)
            problem = _contradiction(task, original or commit.sha, commit.scope, commit.approver, bool(commit.reverts))
            squashed = bool(original and not same and commit.is_squash(task))
            if original and not (same or squashed):
                problem = problem or f"it differs from {original[:12]}, which {task.id} landed after its checks"
            landing = _from_ledger(landing, task)
            landing = structs.replace(landing, rewritten_from=original, squashed=squashed, problem=problem)
        yield structs.replace(
            landing, reverted_by=reverted_by.get(landing.rewritten_from or commit.sha, landing.reverted_by)
        )


def _original_of(repository: Repository, task: TaskView, commit: _Commit, tip: str) -> tuple[str | None, bool]:
    """The commit of the ledger's that this one has taken the place of, and whether its change is the same."""
    change = task.change or Change(id=task.id)
    recorded = [sha for sha in (task.commit, change.revert_sha, *change.earlier) if sha]
    if commit.sha in recorded or not task.spec.scope or scope_of(task).merge_policy in ("pr", "none"):
        return None, False
    for sha in recorded:
        if is_same_change(repository, commit.sha, sha, change.comparison):
            return sha, True
    gone = [sha for sha in recorded if not _is_on_target(repository, sha, tip)]
    # Of a commit that has been pruned, the ledger has the figures only if it was the last that its task landed.
    unknown = [sha for sha in gone if (sha != task.commit or not change.comparison) and not repository.has_commit(sha)]
    return next(iter(unknown or gone), None), bool(unknown)


def _is_on_target(repository: Repository, commit: str, tip: str) -> bool:
    return repository.has_commit(commit) and repository.is_ancestor(commit, tip)


def _unlisted(
    context: Context, repository: Repository, tip: str, limit: int, found: list[AuditedCommit]
) -> Iterator[AuditedCommit]:
    """What the ledger has as landed and no trailer names. It has lost them, or a reset or a forced push dropped it."""
    known, listed = {each.rewritten_from or each.commit for each in found}, {each.task for each in found}
    present = present_terms(context.settings).target
    for summary in islice((summary for summary in context.store.summaries() if summary.landed), limit):
        task = _task_named(context, summary.id)
        if not (task and task.commit and task.terms) or task.commit in known:
            continue
        if task.resolution and not task.was_merged:
            continue
        if (task.terms.target.repository, task.terms.target.branch) != (present.repository, present.branch):
            continue
        named = f"--grep=^ *{commits.TASK}: {task.id.replace('.', '[.]')}$"  # `merge --squash` indents it.
        is_there = bool(
            _is_on_target(repository, task.commit, tip)
            or repository.objects.text("rev-list", "-1", named, tip)
            or has_arrived_otherwise(repository, task.commit, tip)
        )
        if is_there and task.id in listed:
            continue
        landing = AuditedCommit(
            commit=task.commit,
            at=datetime.fromtimestamp(int(task.since), UTC).isoformat(),
            subject=task.title,
            task=task.id,
            scope_hash=scope_hash(task.spec.scope),
            approver=work_of(task).approver(None) if task.spec.scope else "nobody",
            on_target=is_there,
            has_trailers=not is_there,
        )
        if not is_there:
            way_on = (
                f"; `git cherry-pick {task.commit[:12]}` brings it back" if repository.has_commit(task.commit) else ""
            )
            landing = structs.replace(landing, problem=f"it landed, and is no longer on {present.branch}{way_on}")
        yield _from_ledger(landing, task)


def _scope_hashes(task: TaskView) -> Iterator[str]:
    """That of its scope, and those from before each widening, which an earlier landing of it may carry."""
    scope = task.spec.scope
    yield scope_hash(scope)
    for widening in reversed(task.widenings):
        scope = scope and replace(scope, paths=scope.paths[: -len(widening.paths)])
        yield scope_hash(scope)


def _contradiction(task: TaskView, commit: str, scope: str, approver: str, is_revert: bool) -> str | None:
    if scope not in _scope_hashes(task):
        return "its scope hash is not that of the scope in the ledger"
    change = task.change or Change(id=task.id)
    if commit in change.earlier or (is_revert and commit == change.revert_sha):
        return None
    by_others = scope_of(task).merge_policy in ("pr", "none")  # Whoever merges these may rebase them.
    if not by_others and commit not in (task.commit, None if task.outcome else change.merge_sha):
        return f"the ledger does not have this commit as what {task.id} landed"
    if task.resolution:
        return None  # A person has put this commit on the target, and has named it since.
    if change.comparison is None and task.commit:
        return None  # The ledger was restored from a backup, and has learnt of this landing from the world.
    recorded = work_of(replace(task, change=change)).approver(change.comparison, change.clearance)
    # The commit of an earlier round may have had the policy's word, or that of whoever asked for the revert.
    is_revised = task.pull_request and task.pull_request.revised
    if approver not in (recorded, *(("policy:pr", task.reverts and task.reverts.by) if is_revised else ())):
        return f"the ledger has {recorded} as its approver"
    return None
