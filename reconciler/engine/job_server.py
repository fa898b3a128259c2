"""Runs our own jobs. Each is a fork of one server, so that only the first pays for starting Python and importing."""

import contextlib
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from reconciler.errors import Refused
from reconciler.guards.secrets import redact
from reconciler.guards.text import printable
from reconciler.model.effects import EffectResult, Job
from reconciler.process import supervisor
from reconciler.spec.settings import restore_settings
from reconciler.workspace.context import Context, resolve
from reconciler.workspace.jobs import Order, answer_path


def main() -> None:
    supervisor.serve(_body_of)


def _body_of(launch: dict[str, Any]) -> Callable[[], None]:
    order = msgspec.json.decode(launch["order"], type=Order)
    kind: Any = resolve(order.kind)
    if not kind.background:
        with contextlib.suppress(ImportError):  # The job meets it again, and answers with it.
            resolve(kind.handler)
    return lambda: _run(order, kind)


def _run(order: Order, kind: Any) -> None:
    job: Job = msgspec.json.decode(order.job, type=kind)
    context = Context(Path(os.fsdecode(order.root)), restore_settings(order.settings))
    try:
        answer = msgspec.json.encode(EffectResult(value=context.handle(job)))
    except Exception as error:
        expected = isinstance(error, Refused)
        if not expected:
            print(redact(traceback.format_exc()), file=sys.stderr)
        text = str(error) if expected else f"{type(error).__name__}: {error}"
        answer = msgspec.json.encode(EffectResult(error=printable(redact(text))))
    answer_path(context, job.key).write_bytes(answer)
