"""Signs of life: output, a touched heartbeat, or changing files."""

import contextlib
import os
from pathlib import Path

from reconciler.model.queries import FilesChanged
from reconciler.model.task import Task
from reconciler.workspace.context import Context


def workdir_of(context: Context, task: Task) -> Path:
    return context.layout.root / ((task.patch and task.patch.workdir) or "")


def _changed_at(path: str | Path) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0


def latest_change(*paths: str | Path) -> float:
    return max(map(_changed_at, paths))


def latest_life(context: Context, task: Task) -> float:
    layout, key = context.layout, task.attempt_key
    shared = f"{layout.heartbeats}/{task.id}"  # Where older scripts have their agents touch.
    return latest_change(layout.log(key), layout.error_log(key), layout.heartbeat(key), shared, f"{shared}.heartbeat")


def files_changed(context: Context, query: FilesChanged) -> float | None:
    if query.task.attempts[-1].executor == "temporal":
        return None  # Its files are on the worker, which has looked at them before it reported silence.
    known: dict[str, float] = context.memo.setdefault(files_changed, {})
    for key in [key for key, at in known.items() if at <= query.since]:
        del known[key]
    workdir = workdir_of(context, query.task)
    if query.key not in known and (found := first_change(context, workdir, query.since)):
        known[query.key] = found
    return known.get(query.key)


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
