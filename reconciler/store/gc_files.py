"""Which files a finished task has left among other people's, and the removing of files."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from reconciler.errors import Refused
from reconciler.files import read_regular
from reconciler.store.blobs import report_text
from reconciler.store.layout import Layout
from reconciler.tasks.model.view import TaskView

_FILE_BYTES_MAX = 32 * 1024 * 1024
_OUR_KEYS = {
    ".json": ["task_id", "team", "allowed_resources", "pins", "scope_hash", "captured_at", "expires_at"],
    ".escalate": ["task_id", "team_id", "status", "summary", "end_time"],
    ".scope-violation.json": ["task_id", "violations"],
}
"""The keys of the files that a retry replaces or removes, by the suffix of their names."""


def older_than(path: Path, moment: float) -> bool:
    try:
        return path.lstat().st_mtime < moment
    except FileNotFoundError:
        return False


def is_ours(folder: Path, task_id: str, suffix: str) -> bool:
    """Whether a task's file is one that we wrote: it has our keys in our order, and our layout to the byte."""
    try:
        data = read_regular(folder / f"{task_id}{suffix}", _FILE_BYTES_MAX)
        content = msgspec.json.decode(data, type=dict[str, Any])
    except (FileNotFoundError, Refused, ValueError, RecursionError):
        return False
    has_our_layout = data == msgspec.json.format(data) + b"\n"
    return has_our_layout and list(content) == _OUR_KEYS[suffix] and content["task_id"] == task_id


def published_files(layout: Layout, task: TaskView) -> Iterator[Path]:
    """Those that still say what we wrote. Under any of these names, somebody else may have put a file of their own."""
    marker = {"team_id": task.team, "status": task.state, "summary": str(task.reason)}
    violations = [{"path": found.path, "rule": found.rule} for found in (task.change.violations if task.change else ())]
    events = layout.events
    expected: list[tuple[str, dict[str, Any]]] = [
        (".done", marker),
        (".done.notified", marker),  # An older script has renamed ours.
        (".done.notified", {"by": "agent-reconciler"}),
        (".escalate", marker),
        *([(".scope-violation.json", {"violations": violations})] if violations else []),
        (".collector_result.json", {"outcome": task.state, "reason": str(task.reason)}),
    ]
    for suffix, fields in expected:
        if _says(path := events / f"{task.id}{suffix}", fields | {"task_id": task.id}):
            yield path
    if task.spec.scope and is_ours(layout.capabilities, task.id, ".json"):
        yield layout.capabilities / f"{task.id}.json"
    report = layout.reports / f"{task.id}.md"
    with contextlib.suppress(FileNotFoundError, Refused):
        if task.round.message and read_regular(report, _FILE_BYTES_MAX) == report_text(layout, task.round.message):
            yield report


def _says(path: Path, fields: dict[str, Any]) -> bool:
    try:
        content = msgspec.json.decode(read_regular(path, _FILE_BYTES_MAX), type=dict[str, Any])
    except (FileNotFoundError, Refused, ValueError, RecursionError):
        return False
    return all(content.get(key) == value for key, value in fields.items())


class Remover:
    """Removes files and folders, and counts them. It follows no link."""

    def __init__(self, *, dry_run: bool) -> None:
        self._dry_run = dry_run
        self.files = self.bytes = 0
        self._counted: set[Path] = set()
        """What a dry run has passed off as removed, and may come across again."""
        self.kept: list[str] = []

    def remove(self, path: Path) -> None:
        if path in self._counted:
            return
        if self._dry_run:
            self._counted.add(path)
        try:
            is_folder = stat.S_ISDIR(path.lstat().st_mode)
            sizes = list(self._sizes_within(path)) if is_folder else [path.lstat().st_size]
            if not self._dry_run:
                (shutil.rmtree if is_folder else os.unlink)(path)
        except FileNotFoundError:
            return
        except OSError as error:
            self.kept.append(f"{path}: it cannot be removed: {error.strerror}")
        else:
            self.files, self.bytes = self.files + len(sizes), self.bytes + sum(sizes)

    def _sizes_within(self, top: Path) -> Iterator[int]:
        for folder, _, names in os.walk(top):
            if not self._dry_run:
                os.chmod(folder, 0o700)  # Some tools leave their caches read-only.
            yield from (os.lstat(f"{folder}/{name}").st_size for name in names)
