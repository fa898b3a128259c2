"""Looks for other people's markers in the events folder, and alters none."""

import contextlib
import hashlib
import os
import stat

import msgspec

from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import one_line
from reconciler.files import Unreadable, read_regular
from reconciler.pipelines.model.run import Step
from reconciler.pipelines.model.trigger import Arrivals, Event, Marker, NewMarkers, SavedAt
from reconciler.store.context import Context
from reconciler.store.listing import Listing
from reconciler.tasks.model.task import Task

_SUFFIXES = (".done", ".done.notified")
_MARKER_BYTES_MAX = 64 * 1024
_MARKERS_PER_PASS = 500


class _Content(msgspec.Struct):
    team_id: str | None = None
    summary: str | None = None


def listing(context: Context) -> Listing:
    """This process's view of the events folder, shared by all who look there."""
    key = Listing, context.layout.events
    if key not in context.memo:
        context.memo[key] = Listing(context.layout.events, context.layout.cache)
    return context.memo[key]


def saved_at(context: Context, query: SavedAt) -> float | None:
    with contextlib.suppress(OSError):
        return (context.layout.root / query.key).stat().st_ctime
    return None


def new_markers(context: Context, query: NewMarkers) -> Arrivals:
    store = context.store

    def is_settled(name: str) -> bool:
        task = _task_of(name)
        if any(store.was_archived(kind, task) for kind in (Task, Event, Step)):
            return True
        marker = _inspect(context, task)
        return bool(marker and marker.at < query.since)

    names = listing(context).unsettled("markers", _SUFFIXES, is_settled, terms=repr(query.since))
    # For a task of ours, a marker is our own or a worker's claim.
    tasks = {task for task in map(_task_of, names) if not any(store.records.get(kind, task) for kind in (Task, Step))}
    found = [
        marker for task in tasks if (marker := _inspect(context, task)) and not store.was_archived(Event, marker.id)
    ]
    oldest = sorted(found, key=lambda marker: (marker.at, marker.id))[:_MARKERS_PER_PASS]
    markers = tuple(marker if marker.problem else _with_content(context, marker) for marker in oldest)
    return Arrivals(markers=markers, again_in_s=listing(context).lag_s("markers"))


def _task_of(name: str) -> str:
    return name.removesuffix(".notified").removesuffix(".done")


def _inspect(context: Context, task: str) -> Marker | None:
    """`.done` and `.done.notified` are one event, as old as the older of them."""
    files: dict[str, os.stat_result] = {}
    for name in (task + suffix for suffix in _SUFFIXES):
        with contextlib.suppress(OSError):
            files[name] = os.lstat(f"{context.layout.events}/{name}")
    if not files:
        return None
    name, first = next(iter(files.items()))
    # A file can be given any modification time, but it was not written after its last change.
    at = min(min(status.st_mtime, status.st_ctime) for status in files.values())
    if not stat.S_ISREG(first.st_mode):
        problem = "it is a symbolic link (symlink)" if stat.S_ISLNK(first.st_mode) else "it is not a regular file"
    elif not (problem := id_problem(task)):
        return Marker(id=task, name=name, at=at, notified=f"{task}.done.notified" in files)
    refusal = f"_{hashlib.sha256(os.fsencode(task)).hexdigest()[:16]}"
    return Marker(id=refusal, name=one_line(name), at=at, problem=problem)


def _with_content(context: Context, marker: Marker) -> Marker:
    """The name is the event. What the file says, if it is JSON, only goes into the notice."""
    try:
        text = read_regular(context.layout.events / marker.name, _MARKER_BYTES_MAX).decode("utf-8-sig", "replace")
        content = msgspec.json.decode(text, type=_Content)
    except (OSError, Unreadable, msgspec.DecodeError, RecursionError):
        return marker
    return msgspec.structs.replace(marker, team=one_line(content.team_id or "", 64), summary=content.summary or "")
