"""Writes the files that people and their scripts read."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from reconciler import durable
from reconciler.config.compiled import digest
from reconciler.files import read_tail
from reconciler.pipelines.model.run import Quarantine
from reconciler.store.blobs import report_text
from reconciler.store.context import Context
from reconciler.store.gc_files import is_ours
from reconciler.store.layout import Layout
from reconciler.store.migrations.files import stored_forms_of
from reconciler.tasks.handlers.adoption import last_closeout
from reconciler.tasks.model.closeout_files import collector_result, marker_content
from reconciler.tasks.model.effects import CloseOut, LastCloseout, LogDeath
from reconciler.tasks.model.view import TaskView

_ESCALATION_MARKERS = (".escalate", ".scope-violation.json")


def as_json(content: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(content)) + b"\n"


def close_out(context: Context, effect: CloseOut, clear_claims: Callable[[Context, TaskView], None]) -> None:
    """Write the files that announce an outcome. `clear_claims` first takes away what others wrote for the task.

    The collector result's content is synced before a marker appears, and one sync of the folder covers all names.
    """
    task, events, content = effect.task, context.layout.events, collector_result(effect)
    result = events / f"{effect.task_id}.collector_result.json"
    if task is None:
        durable.create(result, as_json(content), sync=True)
    else:
        # Once our result is there, a `.done` beside it may be our own from an earlier try, and must stay.
        if not _is_same_closeout(result, content):
            clear_claims(context, task)
            _write_report(context.layout, task)
            if os.path.lexists(result) and not last_closeout(context, LastCloseout(key=task.id)):
                durable.move_aside(result, context.layout.incoming, result.name)  # Another collector has written it.
            durable.replace(result, as_json(content), sync=True)
        elif ".done" not in effect.markers:
            clear_claims(context, task)
        for suffix in _ESCALATION_MARKERS if task.closeouts else ():
            if is_ours(events, task.id, suffix):
                (events / f"{task.id}{suffix}").unlink(missing_ok=True)
    for suffix in effect.markers:
        # An older script may have renamed our marker since we last got this far.
        if not os.path.lexists(events / f"{effect.task_id}{suffix}.notified"):
            marker = as_json(marker_content(effect, suffix))
            durable.create(events / f"{effect.task_id}{suffix}", marker, sync=suffix != ".done" or not task)
    context.unsynced.add(events)


def _is_same_closeout(path: Path, result: dict[str, Any]) -> bool:
    try:
        found = msgspec.json.decode(read_tail(path, 1 << 20), type=dict[str, Any])
    except msgspec.DecodeError:
        return False
    return all(found.get(key) == result[key] for key in ("dedupe", "ts_kst", "reason"))


def _write_report(layout: Layout, task: TaskView) -> None:
    if task.round.message:
        path = layout.reports / f"{task.id}.md"
        write = durable.replace if task.closeouts and _is_our_report(layout, path) else durable.create
        write(path, report_text(layout, task.round.message), sync=True)
        durable.sync_folder(layout.reports)


def _is_our_report(layout: Layout, path: Path) -> bool:
    """One from before a retry is a copy of a stored message. Any other is the worker's own, and stays."""
    text = read_tail(path, 1 << 20)
    return bool(text) and any((layout.texts / digest(message)).exists() for message in stored_forms_of(text))


def log_death(context: Context, effect: LogDeath) -> None:
    path, line = context.layout.deaths, msgspec.json.encode(effect.line)
    tail = read_tail(path, 1 << 20)
    durable.make_folder(path.parent)
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)
    try:
        if line.decode() not in tail:
            durable.write_all(descriptor, (b"\n" if tail and not tail.endswith("\n") else b"") + line + b"\n")
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    durable.sync_folder(path.parent)


def quarantine(context: Context, effect: Quarantine) -> None:
    source = context.layout.root / effect.file
    if effect.file and os.path.lexists(source):
        moved = durable.move_aside(source, context.layout.quarantine, source.name)
        if not moved.is_symlink():
            moved.chmod(0o600)
