"""A `.done` or a result that somebody else writes for one of our tasks is a claim, and never our marker.

A claim is read wherever it is, so that a preview sees it. It moves from the events folder to `incoming/`, under the
name of the attempt that it arrived in. No attempt starts while an older one's claim is still among the events.
"""

import codecs
import contextlib
import hashlib
import os
from pathlib import Path

from reconciler import durable
from reconciler.config.values import replace
from reconciler.errors import Refused
from reconciler.files import Unreadable, read_key, read_regular
from reconciler.integrations.cokacdir.model import Booking
from reconciler.pipelines.handlers.events import listing
from reconciler.process import linux
from reconciler.process.launcher import RESULT_BYTES_MAX
from reconciler.store.context import Context
from reconciler.store.reports import breaks_off, parse_report
from reconciler.tasks.model.attempt import AttemptState, attempt_id
from reconciler.tasks.model.effects import Claim, ClaimOn, LateClaims, LooseClaims, TakeClaims
from reconciler.tasks.model.report import Report
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import TaskView

RESULT = ".result.json"
MARKERS = (".done", ".done.notified")  # An older script may rename a worker's marker before we see it.
_FINISH = ".finish.json"
_WRITING_S = 30
_KEY_LENGTH_MIN = 8


def _present(stem: str, suffixes: tuple[str, ...]) -> list[str]:
    return [stem + suffix for suffix in suffixes if os.access(stem + suffix, os.F_OK, follow_symlinks=False)]


def _loose(context: Context, task_id: str) -> list[str]:
    return _present(f"{context.layout.events}/{task_id}", (RESULT, *MARKERS))


def _bot_keys(context: Context) -> list[str]:
    keys: list[str] = []
    for team in context.settings.teams.values():
        with contextlib.suppress(Refused):
            keys += [read_key(context.layout.resolve(team.key_file))] if team.key_file else []
    return [key for key in keys if len(key) >= _KEY_LENGTH_MIN]


def read_claim_file(context: Context, path: str) -> Claim | None:
    name = os.path.basename(path)
    try:
        data = read_regular(path, RESULT_BYTES_MAX)
        fresh = abs(context.clock.now() - os.lstat(path).st_mtime) < _WRITING_S
    except FileNotFoundError:
        return None
    except Unreadable as error:
        return Claim(name=name, report=Report(malformed=str(error)))
    if name.endswith(MARKERS) and not data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        return Claim(name=name, report=Report(sha256=hashlib.sha256(data).hexdigest()), bare=True, fresh=fresh)
    report = parse_report(data, _bot_keys(context))
    return Claim(
        name=name, report=report, fresh=fresh, unfinished=bool(fresh and report.malformed and breaks_off(data))
    )


def _is_of_another_attempt(context: Context, task: TaskView, report: Report) -> bool:
    if report.attempt not in (None, task.attempt):
        return True
    earlier = (context.store.find(Booking, attempt_id(task.id, number)) for number in range(1, task.attempt))
    return bool(report.schedule_id) and any(booking and booking.is_named_by(report) for booking in earlier)


def _sort_loose(context: Context, task: TaskView) -> tuple[dict[str, Claim], list[str]]:
    """The claims among the events that are for the current attempt, by path, and the paths of the others."""
    claims = {path: claim for path in _loose(context, task.id) if (claim := read_claim_file(context, path))}
    stale = [path for path, claim in claims.items() if _is_of_another_attempt(context, task, claim.report)]
    # A marker that says nothing belongs to the result beside it.
    stale += [path for path, claim in claims.items() if stale and claim.bare]
    return {path: claim for path, claim in claims.items() if path not in stale}, stale


def read_claim(context: Context, task: TaskView) -> Claim | None:
    """What counts is `finish`, or else the latest result, or else a marker."""
    claims = list(_sort_loose(context, task)[0].values())
    taken = _present(f"{context.layout.incoming}/{task.attempt_key}", (_FINISH, RESULT, *MARKERS))
    claims += filter(None, (read_claim_file(context, path) for path in taken))
    claim = min(claims, key=lambda c: (not c.name.endswith(_FINISH), not c.name.endswith(RESULT), c.bare), default=None)
    if claim and claim.name.endswith(_FINISH):
        return replace(claim, report=replace(claim.report, attempt=task.attempt))
    return claim


def claim_on(context: Context, query: ClaimOn) -> Claim | None:
    return read_claim(context, query.task)


def loose_claims(context: Context, query: LooseClaims) -> str:
    versions: list[str] = []
    for path in _loose(context, query.key):
        with contextlib.suppress(FileNotFoundError):
            versions.append(f"{(status := os.lstat(path)).st_ino}:{status.st_ctime_ns}")
    return "+".join(versions)


def make_way_in(context: Context) -> None:
    """An outside worker is told to write into these folders, and may not think of making them."""
    durable.make_folder(context.layout.events)
    durable.make_folder(context.layout.heartbeats)


def deposit(context: Context, task: TaskView, data: bytes) -> None:
    """Make a claim on the current attempt, as `finish` does. The same one may be made again."""
    report = parse_report(data, _bot_keys(context))
    if report.malformed:
        raise Refused(f"the result {report.malformed}. Nothing was reported")
    if _is_of_another_attempt(context, task, report):
        raise Refused(f"the result is from another attempt; {task.id} is at attempt {task.attempt}")
    if task.spec.scope and os.path.isdir(workdir := context.layout.workdir(task)):
        linux.sync_filesystem(workdir)  # The claim vouches for the worker's files.
    path = context.layout.incoming / (task.attempt_key + _FINISH)
    if not durable.create(path, data, sync=True, mode=0o600) and path.read_bytes() != data:
        raise Refused(f"attempt {task.attempt} of {task.id} has reported already")
    durable.sync_folder(context.layout.incoming)


def _move(context: Context, task: TaskView, path: str, label: str = "") -> None:
    folder, name = context.layout.incoming, task.attempt_key + label + os.path.basename(path).removeprefix(task.id)
    if not label and os.path.lexists(folder / name):
        durable.move_aside(folder / name, folder, f"{name}.superseded")
    with contextlib.suppress(FileNotFoundError):  # An older script was quicker.
        durable.move_aside(Path(path), folder, name)


def take(context: Context, effect: TakeClaims) -> bool:
    task = effect.task
    if task.state in (TaskState.QUEUED, AttemptState.STARTING) or task.final:
        for path in _loose(context, task.id):
            if task.state != TaskState.DONE or path.endswith(RESULT):
                _move(context, task, path, ".ignored")
        return True
    current, stale = _sort_loose(context, task)
    # A marker goes first, or a crash would leave it without the result that shows it to be stale.
    for path in reversed(stale):
        _move(context, task, path, ".ignored")
    if any(claim.unfinished for claim in current.values()):
        return False
    for path in current:
        _move(context, task, path)
    return True


def clear_for_closeout(context: Context, task: TaskView) -> None:
    """Make way for our own files. The claims of a quarantined task are put away, with the cause."""
    for path in _loose(context, task.id):
        _move(context, task, path)
    if task.outcome is None or task.outcome.state is not TaskState.QUARANTINED:
        return
    quarantine = context.layout.quarantine
    for path in map(Path, _present(f"{context.layout.incoming}/{task.attempt_key}", (_FINISH, RESULT, *MARKERS))):
        durable.create(quarantine / f"{task.attempt_key}.reason.txt", f"{task.outcome.reason}\n".encode(), sync=True)
        if path.is_file() and not path.is_symlink():
            with contextlib.suppress(PermissionError):  # It may hold a key, and it may be another user's.
                path.chmod(0o600)
        durable.move_aside(path, quarantine, path.name)


def task_named_by(name: str) -> str:
    return next(name.removesuffix(suffix) for suffix in (RESULT, *MARKERS) if name.endswith(suffix))


def written_at(context: Context, name: str) -> float | None:
    try:
        return os.lstat(f"{context.layout.events}/{name}").st_mtime
    except OSError:
        return None


def late_claims(context: Context, _: LateClaims) -> tuple[Task, ...]:
    store = context.store

    def find(task_id: str) -> Task | None:
        with contextlib.suppress(Refused):  # A damaged record is reported by whatever needs it.
            return store.find(Task, task_id)

    def is_settled(name: str) -> bool:
        task_id = task_named_by(name)
        if store.records.get(Task, task_id):
            return False
        if not store.was_archived(Task, task_id):
            return True
        return not name.endswith(RESULT) and ((task := find(task_id)) is None or task.state is TaskState.DONE)

    names = listing(context).unsettled("claims", (RESULT, *MARKERS), is_settled)
    tasks = filter(None, map(find, sorted(set(map(task_named_by, names)))))
    return tuple(task for task in tasks if task.state is TaskState.QUEUED or (task.final and _is_late(context, task)))


def _is_late(context: Context, task: Task) -> bool:
    return task.state is not TaskState.DONE or written_at(context, task.id + RESULT) is not None
