"""One order on a worker: keeps its lease, tells Temporal how it is doing, and hears when it must stop."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from reconciler.checks.model.jobs import Checked
from reconciler.config.compiled import digest
from reconciler.config.values import replace
from reconciler.core.effects import EffectResult, Job, ResultOf
from reconciler.core.jobs import RESTARTS_MAX
from reconciler.core.reason import Cause
from reconciler.errors import Refused
from reconciler.integrations.temporal.connection import TROUBLES
from reconciler.integrations.temporal.lease import Lease
from reconciler.integrations.temporal.logs import LogTail, Scrubber
from reconciler.integrations.temporal.messages import Order, Progress, ended
from reconciler.process import claims
from reconciler.process.linux import boot_time
from reconciler.store.context import Context
from reconciler.store.jobs import advance_job, result_of
from reconciler.tasks.model.attempt import attempt_id
from reconciler.tasks.model.report import AttemptStatus

MARK = "@worker-"
"""In the name of every file that a worker makes for an order."""

# Together with the agent's last message, the tails in a result fit Temporal's 2 MiB even if they do not compress.
_RESULT_TAIL_BYTES = (1024 * 1024, 256 * 1024)
_HEARTBEAT_TAIL_BYTES = 64 * 1024
_LOOK_EVERY_S = 0.4
_HEARTBEAT_EVERY_S = 2
_HEARTBEATS_PER_S = 25  # Of one worker. Each is a write to Temporal's database.
_PAUSE_PER_WAIT = 10  # A server that answers slowly is asked less often.


class HostedOrder:
    def __init__(self, context: Context, order: Order, worker: str, crowd: Callable[[], int]) -> None:
        """`crowd` says how many orders the worker has."""
        self.context, self.order, self.worker, self._crowd = context, order, worker, crowd
        self.key = f"{attempt_id(order.sandbox.task, order.sandbox.attempt)}{MARK}{digest(order.workflow_id)[:12]}"
        self.lease = Lease(context.layout, self.key)
        self.scrubber = Scrubber(context.environment, order.sandbox.settings.env)
        self.sighting = AttemptStatus(phase="running", waiting=f"starts on worker {worker}")
        self.silent_s: float | None = None
        self.verdict: Checked | None = None
        self._stop_reason: str | None = None
        logs = context.layout.log(self.key), context.layout.error_log(self.key)
        self._logs = [LogTail(path, self.scrubber, size) for path, size in zip(logs, _RESULT_TAIL_BYTES, strict=True)]

    @property
    def stop_reason(self) -> str | None:
        if self.lease.lapsed:
            self._stop(f"worker {self.worker} lost contact with Temporal, and ended it")
        return self._stop_reason

    def _stop(self, reason: str) -> None:
        self._stop_reason = self._stop_reason or reason

    async def host(self, work: Callable[["HostedOrder"], Awaitable[AttemptStatus]]) -> Progress:
        """Call it within the activity. However that is cancelled, it returns only when nothing of the work runs."""
        hosted = asyncio.create_task(self._host(work))
        while not hosted.done():
            try:
                await asyncio.wait([hosted])
            except asyncio.CancelledError:
                leaving = activity.is_worker_shutdown()
                self._stop(f"worker {self.worker} was shut down" if leaving else "it was cancelled in Temporal")
        return hosted.result()

    async def _host(self, work: Callable[["HostedOrder"], Awaitable[AttemptStatus]]) -> Progress:
        # The order may have been given up on its way here, so nothing starts before Temporal has confirmed it.
        gives_up_at = boot_time() + self.order.lease_s
        while not (await self._heartbeat(await self._progress()) or self.stop_reason) and boot_time() < gives_up_at:
            await asyncio.sleep(_LOOK_EVERY_S)
        if self.stop_reason or not self.lease.granted:
            self.sighting = ended(
                Cause.PROCESS_GONE, self.stop_reason or f"worker {self.worker} could not reach Temporal"
            )
        else:
            beating = asyncio.create_task(self._keep_beating())
            try:
                self.sighting = await work(self)
            except (Refused, OSError) as error:
                self.sighting = ended(Cause.PREPARATION, f"on worker {self.worker}: {error}")
            finally:
                beating.cancel()
                self.lease.revoke()
        result = await self._progress()
        # The library gives up on a result sooner than Temporal gives up on us, so wait out an outage here.
        gives_up_at = boot_time() + self.order.lost_after_s
        while not (await self._heartbeat(result) or activity.is_worker_shutdown()) and boot_time() < gives_up_at:
            await asyncio.sleep(_LOOK_EVERY_S)
        return result

    async def _keep_beating(self) -> None:
        """News goes out at once. Without any, a heartbeat still renews the lease and brings a cancellation."""
        longest_s = self.order.lease_s / 3
        every_s = min(_HEARTBEAT_EVERY_S, longest_s, self.context.settings.watchdog.stale_seconds / 2)
        told: object = None
        due_at = waited_s = 0.0
        while True:
            pause_s = max(_LOOK_EVERY_S, self._crowd() / _HEARTBEATS_PER_S, _PAUSE_PER_WAIT * waited_s)
            await asyncio.sleep(min(pause_s, max(0, longest_s - waited_s)))
            await self._read_logs()
            news, began = (replace(self.sighting, ran_s=0), [log.end for log in self._logs]), boot_time()
            answered = (news != told or began >= due_at) and await self._heartbeat(await self._progress())
            waited_s = boot_time() - began if answered else 0
            if answered:
                told, due_at = news, began + every_s

    async def _read_logs(self) -> None:
        for log in self._logs:
            if log.has_more():
                await asyncio.to_thread(log.read, to_the_end=self.sighting.phase == "ended")

    async def _progress(self) -> Progress:
        over = self.sighting.phase == "ended"
        if over:
            await self._read_logs()
        log, error_log = (each.tail(None if over else _HEARTBEAT_TAIL_BYTES) for each in self._logs)
        return Progress(
            sighting=self.scrubber.value(self.sighting),
            verdict=self.verdict and self.scrubber.value(self.verdict),
            worker=self.worker,
            silent_s=None if over else self.silent_s,
            tails=(log, error_log),
        )

    async def _heartbeat(self, progress: Progress) -> bool:
        """Returns whether Temporal answered."""
        details, sent_at = msgspec.to_builtins(progress), boot_time()
        # The library's own heartbeat only keeps it from timing the activity out: it never says if one has arrived.
        activity.heartbeat(details)
        handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
        try:
            await handle.heartbeat(details, rpc_timeout=timedelta(seconds=self.order.lease_s / 2))
        except AsyncActivityCancelledError:
            self._stop("it was cancelled in Temporal")
        except TROUBLES as error:
            given_up = isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND
            if given_up:
                self._stop("Temporal has given it up")
            return given_up
        self.lease.extend(sent_at + self.order.lease_s)
        return True

    async def run(self, job: Job[Any], *, stoppable: bool = True) -> EffectResult:
        """A job that was killed, or whose git was, is done again under a new key, as beside the reconciler."""
        result = await self._run_once(job, stoppable)
        for number in range(RESTARTS_MAX):
            if not result.lost or self.stop_reason:
                break
            result = await self._run_once(replace(job, key=f"{job.key}-again-{number}"), stoppable)
        return result

    async def _run_once(self, job: Job[Any], stoppable: bool) -> EffectResult:
        advance_job(self.context, job)
        await self.see_out(self.context.job(job.key), stoppable=stoppable)
        return result_of(self.context, ResultOf(key=job.key)) or EffectResult(error="gave no answer")

    async def see_out(
        self, job: Path, look: Callable[[], Awaitable[object]] | None = None, *, stoppable: bool = True
    ) -> None:
        """Wait until nothing of a job that has been launched is left, and end it if the order must stop."""
        pause_s = 0.02
        while (phase := claims.probe(job).phase) != "ended":
            if phase == "lost":
                claims.kill(job)
            elif stoppable and self.stop_reason:
                claims.ask_to_stop(job)  # Its supervisor gives it the grace period, and then kills it.
            elif phase == "absent" and self.context.launcher.wanted(job):
                raise Refused("no supervisor could be started; is the disk full, or the process limit reached?")
            if look and phase == "running":
                try:
                    await look()
                except Exception:
                    self._stop("its worker failed")
                    await self.see_out(job)
                    raise
            await asyncio.sleep(pause_s)
            pause_s = min(1.5 * pause_s, max(_LOOK_EVERY_S, self._crowd() / 100))
