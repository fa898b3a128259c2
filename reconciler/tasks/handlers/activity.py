"""Signs of life: output, a touched heartbeat, changing files, or a claim that its supervisor touches for CPU time."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from reconciler.store.context import Context
from reconciler.tasks.model.effects import FilesChanged
from reconciler.tasks.model.view import TaskView

_QUIET_TRUSTED_S = 5


class _Walk(NamedTuple):
    changed_at: float | None
    """The time of the first changed file that it met."""
    ended_at: float

    def answers(self, since: float, now: float) -> bool:
        return self.changed_at > since if self.changed_at else abs(now - self.ended_at) < _QUIET_TRUSTED_S


def _changed_at(path: str | Path) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0


def latest_change(*paths: str | Path) -> float:
    return max(map(_changed_at, paths))


def shared_heartbeat(context: Context, task: TaskView) -> Path:
    """The file that older scripts have their agents touch."""
    return context.layout.heartbeats / task.id


def latest_life(context: Context, task: TaskView) -> float:
    layout, key = context.layout, task.attempt_key
    own = layout.log(key), layout.error_log(key), layout.heartbeat(key), context.job(key)
    return latest_change(*own, shared_heartbeat(context, task))


def files_changed(context: Context, query: FilesChanged) -> bool:
    if not query.task.last_attempt.executor.shares_disk:
        return False  # Its files are on the worker, which has looked at them before it reported silence.
    walks: dict[str, _Walk] = context.memo.setdefault(files_changed, {})
    for key in [key for key, walk in walks.items() if not walk.answers(query.since, context.clock.now())]:
        del walks[key]

    def walk() -> None:
        changed_at = first_change(context, context.layout.workdir(query.task), query.since)
        walks[query.key] = _Walk(changed_at, context.clock.now())

    if query.key not in walks:
        if context.store.locked:
            context.deferred[query.key] = walk
            return True  # Until we know, nobody is stopped.
        walk()
    return walks[query.key].changed_at is not None


def first_change(context: Context, workdir: Path, since: float) -> float | None:
    layout, latest = context.layout, context.clock.now() + 5
    ours = {str(path) for path in (layout.state, layout.memory, layout.events, layout.root / ".git")}
    folders = [str(workdir)]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in (entry for entry in entries if entry.path not in ours):
                if since < (at := _changed_at(entry.path)) <= latest:
                    return at
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return None
