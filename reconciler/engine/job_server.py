"""Runs our own jobs. Each is a fork of one server, so that only the first pays for starting Python and importing."""

import contextlib
import errno
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from reconciler.engine.handlers import handle, handler_of, job_named
from reconciler.errors import DiskFull, Interrupted, Refused, describe_error
from reconciler.guards.secrets import redact
from reconciler.guards.text import printable
from reconciler.model.effects import EffectResult, Job
from reconciler.process import supervisor
from reconciler.workspace.context import Context
from reconciler.workspace.jobs import JobOrder, answer_path


def serve() -> None:
    supervisor.serve(_body_of)


def _body_of(launch: dict[str, Any]) -> Callable[[], None]:
    order = msgspec.json.decode(launch["order"], type=JobOrder)
    kind = job_named(order.kind)
    if not kind.background:
        with contextlib.suppress(ImportError):  # The job meets it again, and answers with it.
            handler_of(kind)
    return lambda: _run(order, kind)


def _run(order: JobOrder, kind: type[Job[Any]]) -> None:
    job = msgspec.json.decode(order.job, type=kind)
    context = Context(Path(os.fsdecode(order.root)), order.settings)
    try:
        result = EffectResult(value=handle(context, job))
    except Interrupted as error:
        result = EffectResult(error=str(error), lost=True)
    except Exception as error:
        text = printable(redact(describe_error(error)))
        result = EffectResult(error=text, disk_full=_lacked_room(error))
        if not (isinstance(error, Refused) or result.disk_full):
            print(redact(traceback.format_exc()), file=sys.stderr)
    answer_path(context, job.key).write_bytes(msgspec.json.encode(result))


def _lacked_room(error: Exception) -> bool:
    """Git and tar say so only in their messages, which our errors quote."""
    return isinstance(error, DiskFull) or os.strerror(errno.ENOSPC) in str(error)
