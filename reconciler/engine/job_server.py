"""Runs our own jobs. Each is a fork of one server, so that only the first pays for starting Python and importing."""

import contextlib
import errno
import gc
import importlib
import os
import select
import sys
import time
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from reconciler.checks.model.jobs import CheckJob
from reconciler.config.guards.globs import first_match
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import printable
from reconciler.core.effects import Job
from reconciler.core.record import FORMAT
from reconciler.engine.handlers import handle, handler_of, job_named
from reconciler.errors import DiskFull, Interrupted, Refused, RemoteFailed, describe_error
from reconciler.merge.model.jobs import Integrate, Snapshot
from reconciler.process import supervisor
from reconciler.store.context import Context
from reconciler.store.disk import ran_out_of_room
from reconciler.store.jobs import JobAnswer, JobOrder, answer_path
from reconciler.tasks.model.preparation import Prepare

_ROOM_AWAITED_S = 10
_IMPORTED_LATE = ("agents.own_sandbox", "agents.tool_rules", "sandbox.strict.confinement", "sandbox.strict.outcome")
"""The handlers import these only when they need them, which keeps them out of an idle tick."""


def serve() -> None:
    gc.set_threshold(150_000)  # A search for garbage in a fork would copy every page that it shares with the server.
    # If no launch is waiting yet, `Launcher.get_ready` has started this server ahead of a task's jobs.
    if not select.select([sys.stdin], [], [], 0)[0]:
        with contextlib.suppress(ImportError):
            _get_ready(Prepare)
    supervisor.serve(_body_of)


def _body_of(launch: dict[str, Any]) -> Callable[[], None]:
    order = msgspec.json.decode(launch["order"], type=JobOrder)
    kind = job_named(order.kind)
    if not kind.background:
        with contextlib.suppress(ImportError):  # The job meets it again, and answers with it.
            _get_ready(kind)
            if issubclass(kind, Snapshot | Integrate):
                first_match(order.settings.repository.test_paths, "")  # Each would expand their braces again.
    return lambda: _run(order, kind)


@cache
def _get_ready(kind: type[Job[Any]]) -> None:
    """Do once what each job of this kind would otherwise do for itself."""
    handler_of(kind)
    msgspec.json.Decoder(kind)  # The types keep what this has worked out about them.
    if issubclass(kind, Prepare | CheckJob):
        for name in _IMPORTED_LATE:
            importlib.import_module(f"reconciler.{name}")
    gc.freeze()


def _run(order: JobOrder, kind: type[Job[Any]]) -> None:
    job = msgspec.json.decode(order.job, type=kind)
    context = Context(Path(os.fsdecode(order.root)), order.settings)
    try:
        answer = JobAnswer(format=FORMAT, value=handle(context, job))
    except Interrupted as error:
        answer = JobAnswer(format=FORMAT, error=str(error), lost=True)
    except Exception as error:
        text = printable(redact(describe_error(error)))
        disk_full = isinstance(error, DiskFull) or ran_out_of_room(context, text)
        answer = JobAnswer(format=FORMAT, error=text, disk_full=disk_full, no_remote=isinstance(error, RemoteFailed))
        if not (isinstance(error, Refused) or answer.disk_full):
            print(redact(traceback.format_exc()), file=sys.stderr)
    _leave_answer(answer_path(context, job.key), answer)


def _leave_answer(path: Path, answer: JobAnswer) -> None:
    """Waits a while for room on a full disk, since other jobs are making some and the work is done already."""
    deadline = time.monotonic() + _ROOM_AWAITED_S
    while True:
        try:
            path.write_bytes(msgspec.json.encode(answer))
        except OSError as error:
            if error.errno != errno.ENOSPC or time.monotonic() > deadline:
                raise
            time.sleep(0.2)
        else:
            return
