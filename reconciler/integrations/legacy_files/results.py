"""Looks through the events folder for results that no live attempt is waiting for."""

import os

from reconciler import durable
from reconciler.guards.ids import id_problem
from reconciler.integrations.cokacdir.model import FirstCommitSeen
from reconciler.integrations.legacy_files.model import FoundResults, NewResults, OpenResult, Pickup, Publish
from reconciler.model.claims import Claim, LateClaims
from reconciler.model.pipeline import Step
from reconciler.model.task import Task
from reconciler.workspace.context import Context
from reconciler.workspace.events import listing
from reconciler.workspace.incoming import MARKERS, RESULT, read_claim_file
from reconciler.workspace.publish import as_json

_CLOSED = (*MARKERS, ".collector_result.json")
_RESULTS_PER_PASS = 200


def _task_of(name: str) -> str:
    return next(name.removesuffix(suffix) for suffix in (RESULT, *MARKERS) if name.endswith(suffix))


def _written_at(context: Context, name: str) -> float | None:
    try:
        return os.lstat(f"{context.layout.events}/{name}").st_mtime
    except OSError:
        return None


def _is_closed(context: Context, task_id: str) -> bool:
    return any(os.path.lexists(f"{context.layout.events}/{task_id}{suffix}") for suffix in _CLOSED)


def late_claims(context: Context, _: LateClaims) -> tuple[Task, ...]:
    store = context.store

    def is_settled(name: str) -> bool:
        task_id = _task_of(name)
        if store.records.get(Task, task_id):
            return False
        if not store.was_archived(Task, task_id):
            return True
        return not name.endswith(RESULT) and ((task := store.archived(Task, task_id)) is None or task.state == "done")

    names = listing(context).unsettled("claims", (RESULT, *MARKERS), is_settled)
    tasks = filter(None, (store.find(Task, task_id) for task_id in sorted(set(map(_task_of, names)))))
    return tuple(task for task in tasks if task.state == "queued" or (task.final and _is_late(context, task)))


def _is_late(context: Context, task: Task) -> bool:
    return task.state != "done" or _written_at(context, task.id + RESULT) is not None


def new_results(context: Context, query: NewResults) -> FoundResults:
    store = context.store

    def is_settled(name: str) -> bool:
        task_id, written_at = _task_of(name), _written_at(context, name)
        if id_problem(task_id) or (written_at is not None and written_at <= query.since):
            return True
        return store.was_archived(Task, task_id) or store.was_archived(Pickup, task_id) or _is_closed(context, task_id)

    names = listing(context).unsettled("results", (RESULT,), is_settled, terms=repr(query.since))
    tasks = [task for task in map(_task_of, names) if not any(store.records.get(k, task) for k in (Task, Step, Pickup))]
    return FoundResults(tasks=tuple(tasks[:_RESULTS_PER_PASS]), again_in_s=listing(context).lag_s("results"))


def open_result(context: Context, query: OpenResult) -> Claim | None:
    if _is_closed(context, query.key):
        return None
    return read_claim_file(context, f"{context.layout.events}/{query.key}{RESULT}")


def publish(context: Context, effect: Publish) -> None:
    events = context.layout.events
    # An older script may have renamed our marker since we last got this far.
    if not os.path.lexists(events / f"{effect.name}.notified"):
        durable.create(events / effect.name, as_json(effect.content), sync=True)
    durable.sync_folder(events)


def first_commit_seen(context: Context, _: FirstCommitSeen) -> int:
    return context.memo.setdefault(first_commit_seen, context.store.last_commit)
