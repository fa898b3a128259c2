"""Writes the files that people and their scripts read."""

import os
from typing import Any

import msgspec

from reconciler import durable
from reconciler.files import read_tail
from reconciler.model.task_effects import Collect, LogDeath, Mark, Quarantine
from reconciler.store.blobs import load_blob
from reconciler.workspace import incoming
from reconciler.workspace.context import Context

_ESCALATION_MARKERS = (".escalate", ".scope-violation.json")


def as_json(content: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(content)) + b"\n"


def collect(context: Context, effect: Collect) -> None:
    incoming.clear_for_closeout(context, effect.task)
    _write_results(context, effect)


def _write_results(context: Context, effect: Collect) -> None:
    task, layout = effect.task, context.layout
    if task.message:
        # A report that is there before the first closeout is the worker's own.
        write = durable.replace if task.closeouts else durable.create
        write(layout.reports / f"{task.id}.md", load_blob(layout, task.message).rstrip().encode() + b"\n", sync=True)
        durable.sync_folder(layout.reports)
    durable.replace(layout.events / f"{task.id}.collector_result.json", as_json(effect.result), sync=True)


def mark(context: Context, effect: Mark) -> None:
    task, events = effect.collect.task, context.layout.events
    # The collector result's name is synced with the markers', so a power cut may have undone it.
    if read_tail(events / f"{task.id}.collector_result.json", 1 << 20) != as_json(effect.collect.result).decode():
        _write_results(context, effect.collect)
    if ".done" not in effect.markers:
        incoming.clear_for_closeout(context, task)
    for suffix in _ESCALATION_MARKERS if task.closeouts else ():
        (events / f"{task.id}{suffix}").unlink(missing_ok=True)
    for suffix, content in effect.markers.items():
        # An older script may have renamed our marker since we last got this far.
        if not os.path.lexists(events / f"{task.id}{suffix}.notified"):
            durable.create(events / f"{task.id}{suffix}", as_json(content), sync=suffix != ".done")
    durable.sync_folder(events)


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
