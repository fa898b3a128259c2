"""A read-only copy of a task's frozen scope, for people and their scripts. Nothing reads it back."""

import os
from datetime import UTC, datetime

from reconciler import durable
from reconciler.config.compiled import published_scope, scope_hash
from reconciler.store.context import Context
from reconciler.store.gc_files import is_ours
from reconciler.tasks.handlers.closeout import as_json
from reconciler.tasks.model.effects import CopyScope, Uncopied
from reconciler.tasks.model.preparation import ScopeCopy
from reconciler.tasks.model.queues import TaskQueues
from reconciler.tasks.model.task import Task


def _time(at: float | None) -> str | None:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds") if at else None


def uncopied(context: Context, _: Uncopied) -> tuple[Task, ...]:
    """A long queue would cost a system call for each task in every pass, so what has been seen is remembered."""
    folder, queued = context.layout.capabilities, context.store.records.index(TaskQueues).with_scope
    seen: set[str] = context.memo.setdefault((Uncopied, folder), set())
    if seen.issuperset(queued):
        return ()
    seen.intersection_update(queued)
    unseen = [task for name, task in queued.items() if name not in seen]
    seen.update(task.id for task in unseen if task.is_helper or os.path.lexists(f"{folder}/{task.id}.json"))
    return tuple(task for task in unseen if task.id not in seen)


def copy_scope(context: Context, effect: CopyScope) -> None:
    write_scope_copy(context, effect.copy)


def write_scope_copy(context: Context, copy: ScopeCopy | None) -> None:
    if copy is None:
        return
    content = {
        "task_id": copy.task,
        "team": copy.team,
        "allowed_resources": published_scope(copy.scope),
        "pins": copy.pins,
        "scope_hash": scope_hash(copy.scope),
        "captured_at": _time(copy.captured_at),
        "expires_at": _time(copy.expires_at),
    }
    folder = context.layout.capabilities
    write = durable.replace if copy.is_renewed and is_ours(folder, copy.task, ".json") else durable.create
    write(folder / f"{copy.task}.json", as_json(content), mode=0o444)
