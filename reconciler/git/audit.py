"""Reads the trailers of the target's commits, and holds each against the ledger."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct

from reconciler.git import commits
from reconciler.git.repository import Repository
from reconciler.guards.ids import id_problem
from reconciler.guards.text import one_line
from reconciler.model.change import Change, scope_hash
from reconciler.model.change_jobs import approver_trailer
from reconciler.model.people import Widening
from reconciler.model.task import Task, TaskView, scope_of, view_of
from reconciler.spec.values import replace
from reconciler.workspace.context import Context

_FETCHES_AS = "+audit"  # No task can have this id.


class Landing(Struct, frozen=True, kw_only=True):
    commit: str
    at: str
    subject: str
    task: str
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
    problem: str | None = None
    """How the ledger contradicts the commit."""


def landings(context: Context, limit: int) -> Iterator[Landing]:
    """Newest first."""
    context.store.refresh()
    keys = (commits.TASK, commits.SCOPE, commits.APPROVER, commits.REVERTS)
    shape = "%x00".join(("%H", "%ct", "%s", *(f"%(trailers:key={key},valueonly,separator=%x2C)" for key in keys)))
    with Repository(context.layout.repository) as repository:
        tip = repository.tip(context.settings.repository.branch, context.settings.repository.remote, _FETCHES_AS)
        options = ("-z", f"--max-count={limit}", f"--grep=^{commits.TASK}: ", f"--format={shape}")
        fields = repository.objects.fields("log", *options, tip)
        repository.unpin(_FETCHES_AS)
    reverted_by: dict[str, str] = {}
    for start in range(0, len(fields), 7):
        commit, at, subject, name, scope, approver, reverts = (one_line(f, 300) for f in fields[start : start + 7])
        if not name:
            continue
        found = None if id_problem(name) else context.store.find(Task, name)
        task = found and view_of(found, context.store.records)
        if reverts:
            reverted_by[reverts] = commit
        yield Landing(
            commit=commit,
            at=datetime.fromtimestamp(int(at), UTC).isoformat(),
            subject=subject,
            task=name,
            scope_hash=scope,
            approver=approver,
            reverts=reverts or None,
            reverted_by=reverted_by.get(commit),
            widened=task.widenings if task else (),
            finished_by=task and task.finished_by,
            team=task and task.team,
            rule=task and task.change and task.change.rule,
            checks=task.passed if task else (),
            recorded=task is not None,
            problem=task and _contradiction(task, commit, scope, approver, is_revert=bool(reverts)),
        )


def _scope_hashes(task: TaskView) -> Iterator[str]:
    """That of its scope, and those from before each widening, which an earlier landing of it may carry."""
    scope = task.spec.scope
    yield scope_hash(scope)
    for widening in reversed(task.widenings):
        scope = scope and replace(scope, paths=scope.paths[: -len(widening.paths)])
        yield scope_hash(scope)


def _contradiction(task: TaskView, commit: str, scope: str, approver: str, *, is_revert: bool) -> str | None:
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
    recorded = approver_trailer(replace(task, change=change), change.comparison, change.clearance)
    if approver != recorded:
        return f"the ledger has {recorded} as its approver"
    return None
