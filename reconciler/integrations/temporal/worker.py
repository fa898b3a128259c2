"""A Temporal worker that takes the reconciler's orders."""

import asyncio
import contextlib
import os
import shutil
import signal
import socket
import time
from collections.abc import Callable
from typing import Any

import msgspec
from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from reconciler import __version__
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.errors import Refused
from reconciler.integrations.temporal import workflow
from reconciler.integrations.temporal.activity import KEPT, carry_out
from reconciler.integrations.temporal.connection import TROUBLES, connect, describe_trouble
from reconciler.integrations.temporal.heartbeat import MARK, HostedOrder
from reconciler.integrations.temporal.lease import LeasedLauncher
from reconciler.integrations.temporal.messages import Order, Progress, ended
from reconciler.process import claims
from reconciler.store.context import Context

_PRUNE_EVERY_S = 3600


class Serving:
    def __init__(
        self, context: Context, queue: str, *, slots: int, remote: str | None, tell: Callable[[str], None]
    ) -> None:
        self._context, self._queue, self._slots, self._remote, self._tell = context, queue, slots, remote, tell
        self._name = f"{os.getpid()}@{socket.gethostname()}"  # As Temporal names it.
        self._hosted = 0
        context.launcher = LeasedLauncher(context.layout)

    async def serve(self) -> None:
        """Until SIGINT or SIGTERM, which stop the attempts and report them."""
        context, temporal = self._context, self._context.settings.temporal
        client = await connect(context, persistent=True)
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=temporal.namespace))
        worker = Worker(
            client,
            task_queue=self._queue,
            workflows=[workflow.AttemptWorkflow],
            activities=[self._take],
            max_concurrent_activities=self._slots,
            max_cached_workflows=0,  # A cached workflow would wait for this worker after its death.
            disable_eager_activity_execution=True,
        )
        leave = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, leave.set)
        async with worker:
            self._tell(f"Worker {self._name} serves the queue {self._queue} at {temporal.address}.")
            while not leave.is_set():
                await asyncio.to_thread(self._clear_up)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(leave.wait(), _PRUNE_EVERY_S)

    @activity.defn(name=workflow.NAME)
    async def _take(self, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("version") != __version__:
            detail = f"worker {self._name} has version {__version__}, and the reconciler {given.get('version')}"
            return msgspec.to_builtins(Progress(sighting=ended(Cause.PREPARATION, detail), worker=self._name))
        order = msgspec.convert(given, Order)
        order = msgspec.structs.replace(order, remote=self._remote or order.remote)
        self._tell(f"{order.workflow_id}: started")
        hosted = HostedOrder(self._context_for(order), order, self._name, lambda: self._hosted)
        self._hosted += 1
        try:
            result = await hosted.host(carry_out)
        except Exception as error:  # Its message and its causes would go into Temporal's history as they are.
            message = hosted.scrubber.text(f"{type(error).__name__}: {error}")
            raise ApplicationError(message) from None
        finally:
            self._hosted -= 1
            self._context.launcher.wait(0)
        failure = result.sighting.failure
        self._tell(f"{order.workflow_id}: " + (f"{failure.cause}: {failure.detail}" if failure else "finished"))
        return msgspec.to_builtins(result)

    def _context_for(self, order: Order) -> Context:
        """Our folder, environment and connection, with the reconciler's word on how the work is done."""
        ours = self._context.settings
        repository = replace(ours.repository, reuse_setup=order.reuse_setup)
        context = Context(self._context.layout.root, replace(ours, watchdog=order.watchdog, repository=repository))
        context.launcher = self._context.launcher
        return context

    def _clear_up(self) -> None:
        """End what a worker that died with its supervisors has left running, and remove old files."""
        layout = self._context.layout
        for job in layout.jobs.glob(f"*{MARK}*"):
            if claims.probe(job).phase == "lost":
                claims.kill(job)
        kept_from = time.time() - self._context.settings.limits.retention_days * 86400
        for folder in (layout.jobs, layout.logs, layout.prompts, layout.exchange, layout.clones, layout.remote):
            for path in folder.glob(f"*{MARK}*"):
                with contextlib.suppress(OSError):
                    clone = str(path).removesuffix(KEPT)
                    is_kept = os.path.exists(clone) and os.path.exists(clone + KEPT)
                    if path.lstat().st_ctime < kept_from and not is_kept:
                        shutil.rmtree(path) if path.is_dir() else path.unlink()


def serve(context: Context, queue: str, *, slots: int, remote: str | None, tell: Callable[[str], None]) -> None:
    try:
        asyncio.run(Serving(context, queue, slots=slots, remote=remote, tell=tell).serve())
    except TROUBLES as error:
        fix = "Start it, or correct --address, --namespace or `temporal` in reconciler.yaml"
        raise Refused(f"{describe_trouble(context, error)}. {fix}") from None
    finally:
        context.close()
