"""Reads `memory/task-timers.json`. It belongs to older scripts, and we never write it."""

import contextlib
import os
from datetime import datetime
from typing import Any, cast

import msgspec

from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.files import Unreadable, read_text, signature
from reconciler.integrations.legacy_files.model import ReadTimers, Timer, TimerFile
from reconciler.pipelines.model.trigger import TeamOfOutsideTask
from reconciler.store.context import Context

_BYTES_MAX = 32 * 1024 * 1024
_REWRITE_S = 30  # A script that rewrites the file in place leaves it broken for a moment.
_MARKERS = (".done", ".done.notified", ".escalate", ".collector_result.json")
_LAST_SECOND = 2**33


class _Entry(msgspec.Struct):
    team_id: str | int
    status: str
    task_id: str | int | None = None
    start_time: Any = None
    end_time: Any = None


def read_timers(context: Context, _: ReadTimers) -> TimerFile:
    path = context.layout.task_timers
    if not (version := signature(path)):
        return TimerFile()
    if context.memo.get(read_timers, ("",))[0] != version:
        context.memo[read_timers] = version, _read(context)
    file: TimerFile = context.memo[read_timers][1]
    if file.unreadable:
        return replace(file, fresh=_being_rewritten(context))
    marked = {
        task: replace(timer, running=False, ended_at=at)
        for task, timer in file.timers.items()
        if timer.running and (at := _marked_at(context, task))
    }
    return replace(file, timers=file.timers | marked) if marked else file


def _being_rewritten(context: Context) -> bool:
    try:
        return abs(context.clock.now() - context.layout.task_timers.stat().st_mtime) < _REWRITE_S
    except OSError:
        return True


def _marked_at(context: Context, task: str) -> float | None:
    for suffix in () if id_problem(task) else _MARKERS:
        with contextlib.suppress(OSError):
            return os.lstat(f"{context.layout.events}/{task}{suffix}").st_mtime
    return None


def _read(context: Context) -> TimerFile:
    try:
        document = msgspec.json.decode(read_text(context.layout.task_timers, _BYTES_MAX))
    except FileNotFoundError:
        return TimerFile()
    except Unreadable as error:
        return TimerFile(problem=str(error), unreadable=True)
    except (msgspec.DecodeError, RecursionError) as error:
        return TimerFile(problem=f"is not JSON: {error}", unreadable=True)
    entries, timers, odd = _entries(document), dict[str, Timer](), list[str]()
    for name, written in entries:
        try:
            entry = msgspec.convert(written, _Entry)
        except msgspec.ValidationError as error:
            odd.append(f"{name}: {error}")
            continue
        timers[str(entry.task_id or name)] = Timer(
            team=str(entry.team_id),
            running=entry.status.strip().lower() == "running",
            started_at=_moment(entry.start_time),
            ended_at=_moment(entry.end_time),
        )
    if not odd:
        return TimerFile(timers=timers)
    problem = f"has a shape that is not understood, in {len(odd)} of {len(entries)} entries ({one_line(odd[0], 120)})"
    return TimerFile(timers=timers, problem=problem)


def _entries(document: Any) -> list[tuple[str, Any]]:
    """A mapping or a list, alone or under `tasks`."""
    if isinstance(document, dict):
        mapping = cast(dict[str, Any], document)
        if isinstance(mapping.get("tasks"), dict | list):
            return _entries(mapping["tasks"])
        # Beside the entries, a plain value is some unknown key, such as a version.
        entries: list[tuple[str, Any]] = [item for item in mapping.items() if isinstance(item[1], dict | list)]
        return entries or list(mapping.items())
    items = cast(list[Any], document) if isinstance(document, list) else [document]
    return [(f"entry {number}", item) for number, item in enumerate(items, 1)]


def _moment(written: Any) -> float | None:
    """Seconds since 1970, or ISO 8601. Without an offset it is this machine's time, as the script saw it."""
    if isinstance(written, int | float):
        return written if 0 < written < _LAST_SECOND else None
    try:
        return datetime.fromisoformat(written).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None


def team_of(context: Context, query: TeamOfOutsideTask) -> str | None:
    timer = read_timers(context, ReadTimers()).timers.get(query.key)
    return timer.team if timer else None
