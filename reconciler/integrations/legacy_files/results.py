"""Looks through the events folder for the results of other people's tasks."""

import os

from reconciler.config.guards.ids import id_problem
from reconciler.integrations.external.incoming import MARKERS, RESULT, read_claim_file, task_named_by, written_at
from reconciler.integrations.legacy_files.model import FoundResults, NewResults, OpenResult, Pickup
from reconciler.pipelines.handlers.events import listing
from reconciler.pipelines.model.run import Step
from reconciler.store.context import Context
from reconciler.tasks.model.effects import Claim
from reconciler.tasks.model.task import Task

_CLOSED = (*MARKERS, ".collector_result.json")
_RESULTS_PER_PASS = 200


def _is_closed(context: Context, task_id: str) -> bool:
    return any(os.path.lexists(f"{context.layout.events}/{task_id}{suffix}") for suffix in _CLOSED)


def new_results(context: Context, query: NewResults) -> FoundResults:
    store = context.store

    def is_settled(name: str) -> bool:
        task_id, at = task_named_by(name), written_at(context, name)
        if id_problem(task_id) or (at is not None and at <= query.since):
            return True
        return store.was_archived(Task, task_id) or store.was_archived(Pickup, task_id) or _is_closed(context, task_id)

    names = listing(context).unsettled("results", (RESULT,), is_settled, terms=repr(query.since))
    tasks = [
        task for task in map(task_named_by, names) if not any(store.records.get(k, task) for k in (Task, Step, Pickup))
    ]
    return FoundResults(tasks=tuple(tasks[:_RESULTS_PER_PASS]), again_in_s=listing(context).lag_s("results"))


def open_result(context: Context, query: OpenResult) -> Claim | None:
    if _is_closed(context, query.key):
        return None
    return read_claim_file(context, f"{context.layout.events}/{query.key}{RESULT}")
