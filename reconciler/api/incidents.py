"""Finds violations, deaths and reverts in the ledger, which keeps them after a retry has tidied their markers away."""

import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.landing import LandingState
from reconciler.store.entries import Entry, decode_entry, is_whole
from reconciler.store.history import segments
from reconciler.store.layout import Layout
from reconciler.tasks.model.attempt import Attempt, AttemptState
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import view_of

INCIDENT_KINDS = ("violation", "death", "revert", "quarantine", "failed revert")
_PATIENCE_S = 0.15
# Few lines hold one of these moves, and searching for them is many times quicker than decoding every line.
_TELLING = tuple(
    map(re.compile, (rb'"to":"(?:closing|escalated|quarantined)"', b'"from":"reverting"', rb'"reverts":\{'))
)
_ENDINGS_OF_A_REVERT: dict[str, str] = {
    TaskState.DONE: "revert",
    TaskState.FAILED: "failed revert",
    TaskState.ESCALATED: "failed revert",
}
"""Of the task that a person's `revert` starts. One that follows a failed health probe is a state of the change."""


@dataclass(frozen=True)
class Incident:
    at: float
    kind: str
    task: str
    team: str
    detail: str


class IncidentLog:
    """A closed segment never changes, so each is read once, in the background."""

    def __init__(self) -> None:
        self._reader = ThreadPoolExecutor(max_workers=1, thread_name_prefix="incidents")
        self._closed: dict[Path, Future[list[Incident]]] = {}

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def since(self, layout: Layout, start: float) -> tuple[list[Incident], bool]:
        """Newest first; and whether that is all of them, or older segments are still being read."""
        self._closed = {
            path: self._closed.get(path) or self._reader.submit(_read, layout, path, start)
            for _, path in reversed(segments(layout))
        }
        done, unread = wait(self._closed.values(), _PATIENCE_S)
        found = {*_read(layout, layout.ledger, start), *(incident for future in done for incident in future.result())}
        recent = (incident for incident in found if incident.at >= start)
        return sorted(recent, key=lambda incident: (incident.at, incident.task), reverse=True), not unread


def _read(layout: Layout, path: Path, start: float) -> list[Incident]:
    try:
        data = path.read_bytes() if path.stat().st_mtime >= start else b""
    except FileNotFoundError:  # There has been no tick yet, or `gc` has just removed it.
        return []
    starts = {data.rfind(b"\n", 0, match.start()) + 1 for pattern in _TELLING for match in pattern.finditer(data)}
    lines = (data[begin : data.find(b"\n", begin)] for begin in starts)
    return [
        incident for line in lines if is_whole(line) for incident in _incidents_in(decode_entry(line, layout.settings))
    ]


def _incidents_in(entry: Entry) -> Iterator[Incident]:
    for attempt in entry.records:
        closing = isinstance(attempt, Attempt) and attempt.state is AttemptState.CLOSING
        if closing and attempt.entered_seq == entry.commit and attempt.stop and attempt.has_died:
            yield Incident(entry.at, "death", attempt.task, attempt.team, attempt.stop.failure.reason.plain)
    tasks = {record.id: view_of(record) for record in entry.records if isinstance(record, Task)}
    for change in entry.records:
        # A revert that is blocked is tried again and again, and counts once.
        stuck = isinstance(change, Change) and change.state is ChangeState.BLOCKED and change.unhealthy
        if stuck and change.entered_seq == entry.commit and change.blocker and change.blocker.tries == 1:
            yield Incident(entry.at, "failed revert", change.id, "", change.reason.plain)
    for action in entry.actions:
        if action.kind != "task" or not (task := tasks.get(action.subject)):
            continue
        if action.target == TaskState.ESCALATED and task.change and task.change.violations:
            yield Incident(entry.at, "violation", task.id, task.team, action.reason.plain)
        elif task.reverts and (kind := _ENDINGS_OF_A_REVERT.get(action.target)):
            yield Incident(entry.at, kind, task.id, task.team, action.reason.plain)
        elif action.source == LandingState.REVERTING and task.change and task.change.revert_sha:
            yield Incident(entry.at, "revert", task.id, task.team, action.reason.plain)
        elif action.source == LandingState.REVERTING and task.outcome:
            yield Incident(entry.at, "failed revert", task.id, task.team, action.reason.plain)
        elif action.target == TaskState.QUARANTINED:
            yield Incident(entry.at, "quarantine", task.id, task.team, action.reason.plain)
