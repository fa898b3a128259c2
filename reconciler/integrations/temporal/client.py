"""Brings one order to Temporal, and what becomes of it into its spool."""

import asyncio
import contextlib
import time
import zlib
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from reconciler import __version__
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.errors import Refused
from reconciler.integrations.temporal import workflow
from reconciler.integrations.temporal.connection import CONVERTER, TROUBLES, Link, describe_trouble
from reconciler.integrations.temporal.logs import copy_tail
from reconciler.integrations.temporal.messages import (
    Order,
    OrderHeading,
    Progress,
    ended,
    order_for,
    without_credentials,
)
from reconciler.integrations.temporal.spool import Seen, Spool
from reconciler.merge.handlers.remote_attempts import remote_url
from reconciler.store.context import Context
from reconciler.store.store import Store
from reconciler.tasks.model.report import AttemptStatus, Failure
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import view_of

_PAYLOAD_BYTES_MAX = 2 * 1024 * 1024 - 4096  # Temporal's limit, less room for its own wrapping.
_CALL_TIMEOUT = timedelta(seconds=20)


class Follower:
    def __init__(self, context: Context, link: Link, spool: Spool) -> None:
        self._context, self._link, self._spool = context, link, spool
        self._seen = self._spool.read() or Seen(sighting=AttemptStatus(phase="absent"))
        self._cancelled = False
        self._closed_at: float | None = None

    @cached_property
    def _order(self) -> OrderHeading:
        return self._spool.heading()

    @property
    def sighting(self) -> AttemptStatus:
        return self._seen.sighting

    @property
    def over(self) -> bool:
        return self._seen.sighting.phase in ("ended", "unknown")

    @property
    def must_stop(self) -> bool:
        """Whether the attempt has been asked to stop, and Temporal has yet to be told."""
        return not self._cancelled and self._spool.has("stop")

    async def step(self) -> None:
        before = self._seen
        if self.must_stop and not self.over and not self._spool.has("offered"):
            self._end(AttemptStatus(phase="ended"))
        if not self.over:
            try:
                client = await self._link.client()
                async with self._link.turn:
                    await self._look(client)
            except (*TROUBLES, Refused) as error:
                self._wait(f"waits: {describe_trouble(self._context, error)}")
            except (msgspec.MsgspecError, zlib.error) as error:  # One bad attempt must not stop the rest.
                failure = Failure(
                    cause=Cause.UNKNOWN, detail=f"its order or its worker's answer cannot be read: {error}"
                )
                self._end(AttemptStatus(phase="unknown", failure=failure))
        if self.over:
            self._spool.close(self._seen)
        elif self._seen != before:
            self._spool.write(self._seen)

    def _wait(self, reason: str) -> None:
        self._seen = replace(self._seen, sighting=replace(self._seen.sighting, waiting=reason), silent_s=None)

    def _end(self, ending: AttemptStatus) -> None:
        """End an attempt that gave no result. What it is known to have spent still counts."""
        last = self._seen.sighting
        self._seen = replace(self._seen, sighting=replace(ending, usage=last.usage, ran_s=last.ran_s), silent_s=None)

    async def _look(self, client: Client) -> None:
        handle: WorkflowHandle[object, object] = client.get_workflow_handle(self._order.workflow_id)
        try:
            described = await handle.describe(rpc_timeout=_CALL_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return await self._start(client)
        self._spool.mark("accepted")
        activity = next(iter(described.raw_description.pending_activities), None)
        taken = activity is not None and activity.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        if activity and taken:
            await self._take(activity.heartbeat_details.payloads)
        elif activity is None and described.history_length > 2:
            async for event in handle.fetch_history_events(rpc_timeout=_CALL_TIMEOUT):
                await self._read(event)
        if self.over:
            return None
        if described.status != WorkflowExecutionStatus.RUNNING:
            return self._outwait(taken or self.sighting.phase != "absent")
        if not taken:
            self._wait(f"waits for a free Temporal worker on the queue {self._order.queue}")
        if self.must_stop:
            # A cancellation needs a worker to carry it out, so what no worker has taken is terminated.
            await (handle.cancel if taken else handle.terminate)(rpc_timeout=_CALL_TIMEOUT)
            self._cancelled = True
        return None

    async def _start(self, client: Client) -> None:
        if self._spool.has("accepted"):
            detail = f"Temporal no longer knows {self._order.workflow_id}, so nobody can tell how it ended"
            return self._end(AttemptStatus(phase="unknown", failure=Failure(cause=Cause.UNKNOWN, detail=detail)))
        if self.must_stop:
            return self._end(AttemptStatus(phase="ended"))
        try:
            order = await _sendable(await asyncio.to_thread(self._completed))
        except (Refused, OSError) as error:
            return self._end(ended(Cause.PREPARATION, str(error)))
        self._spool.mark("offered")
        try:
            await client.start_workflow(
                workflow.NAME,
                order,
                id=self._order.workflow_id,
                task_queue=self._order.queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                rpc_timeout=_CALL_TIMEOUT,
            )
        except WorkflowAlreadyStartedError:
            pass
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
            return self._end(ended(Cause.PREPARATION, f"Temporal refused it: {error.message}"))
        self._spool.mark("accepted")
        return self._wait(f"waits for a free Temporal worker on the queue {self._order.queue}")

    def _completed(self) -> Order:
        """The order with the parts that are too slow for a pass."""
        order = self._spool.order() if self._order.version == __version__ else self._written_anew()
        task = order.task
        if not order.queue:
            raise Refused(f"team {order.sandbox.team} no longer has a task_queue")
        if order.source:
            order = replace(order, source=None, remote=without_credentials(remote_url(self._context, order.source)))
        if task and task.spec.prompt_digest:
            order = replace(order, prompt=self._context.layout.prompt(task.attempt_key).read_text())
        return order

    def _written_anew(self) -> Order:
        """An order that an earlier release left unsent, in today's form. It gets the same workflow id."""
        task_id = self._spool.key.partition("@")[0]
        # This runs in a thread, beside other attempts' threads, so it reads the ledger by itself.
        with contextlib.closing(Store(self._context.layout)) as store:
            store.refresh()
            if (task := store.records.get(Task, task_id)) is None:
                raise Refused(f"{task_id} is no longer at work")
            return order_for(self._context, view_of(task, store.records))

    async def _read(self, event: HistoryEvent) -> None:
        if event.HasField("activity_task_completed_event_attributes"):
            await self._take(event.activity_task_completed_event_attributes.result.payloads)
        elif event.HasField("activity_task_timed_out_event_attributes"):
            failure = event.activity_task_timed_out_event_attributes.failure
            # The last heartbeat has the result too, in case the worker died between the two.
            worker = await self._take(failure.timeout_failure_info.last_heartbeat_details.payloads)
            if not self.over:
                whom = f"its worker {worker}" if worker else "the worker that took it, before it began"
                self._end(ended(Cause.PROCESS_GONE, f"Temporal lost contact with {whom}"))
        elif event.HasField("activity_task_failed_event_attributes"):
            message = event.activity_task_failed_event_attributes.failure.message
            self._end(ended(Cause.ERROR_CRASH, f"its worker failed: {message}"))
        elif event.HasField("activity_task_canceled_event_attributes"):
            self._end(ended(Cause.PROCESS_GONE, "it was cancelled in Temporal"))

    async def _take(self, payloads: Sequence[Payload]) -> str:
        """Take in a worker's word, if there is any. Returns the worker's name."""
        if not payloads:
            return ""
        progress = msgspec.convert((await CONVERTER.decode(payloads))[0], Progress)
        layout, key = self._context.layout, self._spool.key
        log, error_log = (
            copy_tail(path, copied, tail, progress.worker)
            for path, copied, tail in zip(
                (layout.log(key), layout.error_log(key)), self._seen.copied, progress.tails, strict=True
            )
        )
        self._seen = Seen(
            sighting=progress.sighting, silent_s=progress.silent_s, copied=(log, error_log), verdict=progress.verdict
        )
        return progress.worker

    def _outwait(self, taken: bool) -> None:
        """The workflow was closed over the worker's head. Its agent is sure to be gone once its lease is."""
        self._closed_at = self._closed_at or time.monotonic()
        if taken and time.monotonic() - self._closed_at < self._order.lost_after_s:
            self._wait("its workflow was ended in Temporal; waits until its worker must have stopped it")
        else:
            self._end(ended(Cause.PROCESS_GONE, "its workflow was ended in Temporal"))


async def _sendable(order: Order) -> object:
    plain = msgspec.to_builtins(order)
    size = (await CONVERTER.encode([plain]))[0].ByteSize()
    if size > _PAYLOAD_BYTES_MAX:
        raise Refused(
            f"its prompt is {size // 1024:,} KiB when compressed, and Temporal carries 2 MiB at most. "
            "Put large material in the repository, and name the file in the prompt"
        )
    return plain
