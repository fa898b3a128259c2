"""Attempts that run on Temporal workers.

A pass never talks to Temporal, nor imports its library. It leaves orders in files and reads what was last seen of them,
and one background job, the relay, does the talking for all of them.
"""

import importlib.util
import time

import msgspec

from reconciler import durable
from reconciler.config.values import replace
from reconciler.core.effects import ResultOf
from reconciler.errors import Refused, how_to_install
from reconciler.integrations.temporal.messages import order_for
from reconciler.integrations.temporal.model import TemporalRelay
from reconciler.integrations.temporal.spool import Seen, Spool
from reconciler.store.context import Context
from reconciler.store.jobs import advance_job, result_of
from reconciler.tasks.model.effects import Want
from reconciler.tasks.model.report import AttemptStatus
from reconciler.tasks.model.view import TaskView

INSTALL_HINT = how_to_install("temporal")
_CHECK_RELAY_EVERY_S = 0.2


def is_installed() -> bool:
    return importlib.util.find_spec("temporalio") is not None


def observe(context: Context, task: TaskView) -> AttemptStatus:
    seen = Spool(context.layout, task.attempt_key).read()
    if seen is None:
        waiting = f"waits for Temporal at {context.settings.temporal.address}"
        return AttemptStatus(
            phase="absent", waiting=waiting if is_installed() else f"Temporal needs an extra: {INSTALL_HINT}"
        )
    # Only silence that the worker has witnessed counts, so neither an outage nor the worker's clock makes a stall.
    return (
        seen.sighting if seen.silent_s is None else replace(seen.sighting, life_at=context.clock.now() - seen.silent_s)
    )


def drive(context: Context, task: TaskView, want: Want) -> bool:
    spool = Spool(context.layout, task.attempt_key)
    # The relay removes an order after it has written the ending, so the order is looked for first.
    if not spool.has("order"):
        if spool.read():
            return True
        if want != "run":
            spool.close(Seen(sighting=AttemptStatus(phase="ended")))
            return True
        if not is_installed():
            return False
        spool.mark("order", msgspec.json.encode(order_for(context, task)))
    if want != "run":
        spool.mark("stop")
    _keep_relay_running(context)
    return want == "stop"


def _keep_relay_running(context: Context) -> None:
    if time.monotonic() < context.memo.get(TemporalRelay, 0):
        return
    current = context.layout.remote / "relay"
    key = current.read_text() if current.exists() else ""
    if not key or advance_job(context, TemporalRelay(key=key)) == "ended":
        result = result_of(context, ResultOf(key=key)) if key else None
        key = f"temporal@relay-{time.time_ns()}"
        durable.replace(current, key.encode())
        if result and result.error and not result.lost:
            raise Refused(f"the relay to Temporal failed: {result.error}")
        advance_job(context, TemporalRelay(key=key))
    context.memo[TemporalRelay] = time.monotonic() + _CHECK_RELAY_EVERY_S
