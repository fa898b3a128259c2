"""Carries out an order on a worker, as it would be done beside the reconciler."""

import asyncio
import time
from itertools import count
from pathlib import Path
from typing import Any

from reconciler import durable
from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.launch import launch_for
from reconciler.agents.status import read_status
from reconciler.checks.model.jobs import CheckEnvironment, environment_of
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.git.clone_contents import setup_failure_in
from reconciler.integrations.temporal.heartbeat import HostedOrder
from reconciler.integrations.temporal.messages import GIT_TIMEOUT_S, Verification, ended
from reconciler.integrations.temporal.model import Fetch, Push, VerifyCheckout
from reconciler.merge.model.work import work_of
from reconciler.sandbox import bubblewrap
from reconciler.tasks.controllers.preparation import attempt_spec, sandbox_of
from reconciler.tasks.handlers.activity import first_change, latest_change
from reconciler.tasks.handlers.prompt import setup_section
from reconciler.tasks.model.report import AttemptStatus, Failure

KEPT = "@kept"
"""Ends the name of a file beside a clone that holds the only copy of its work. Such a clone is never pruned."""
_PUSH_AGAIN_FOR_S = 300
_PUSH_AGAIN_AFTER_S = 5
_LAST_PUSH_TIMEOUT_S = 60


async def carry_out(hosted: HostedOrder) -> AttemptStatus:
    order, layout = hosted.order, hosted.context.layout
    if order.verification:
        return await _verify(hosted, order.verification)
    is_prompt = bool(order.attempted.spec.prompt_digest)
    if problem := bubblewrap.why_withheld(
        hosted.context, order.attempted.sandbox, sandbox_of(order.attempted), for_agent=is_prompt
    ):
        return ended(Cause.NO_SANDBOX, f"on worker {hosted.worker}: {problem}")
    if not order.attempted.spec.scope:
        return await _run_agent(hosted, layout.root)
    hosted.sighting = AttemptStatus(phase="running", waiting=f"worker {hosted.worker} makes its clone")
    environment = environment_of(order.attempted)
    fields = _fields(hosted, "fetch", _checkout_timeout_s(environment))
    fetched = await hosted.run(fetch := Fetch(**fields, work=work_of(order.attempted), environment=environment))
    if fetched.error:
        return _not_done(hosted, fetched.error)
    if fetched.value:
        return AttemptStatus(phase="ended", failure=fetch.read(fetched.value))
    seen = await _run_agent(hosted, layout.clones / hosted.key)
    hosted.sighting = replace(
        seen, phase="running", failure=None, reported=True, waiting=f"worker {hosted.worker} pushes its work"
    )
    if problem := await _push(hosted):
        (layout.clones / f"{hosted.key}{KEPT}").touch()
        detail = f"{problem}. Its work stays on worker {hosted.worker}, in {layout.clones / hosted.key}"
        if seen.failure:
            detail += f". The attempt had also failed: {seen.failure.reason}"
        return replace(seen, failure=Failure(cause=Cause.LEFT_ON_WORKER, detail=detail))
    return seen


def _fields(hosted: HostedOrder, what: str, timeout_s: float) -> dict[str, Any]:
    order, key = hosted.order, hosted.key
    return {"key": f"{key}+{what}", "timeout_s": timeout_s, "remote": order.remote, "name": key}


def _checkout_timeout_s(environment: CheckEnvironment, commands: int = 0) -> float:
    return GIT_TIMEOUT_S + (len(environment.setup) + commands) * environment.timeout_s


def _not_done(hosted: HostedOrder, error: str) -> AttemptStatus:
    if hosted.stop_reason:
        return ended(Cause.PROCESS_GONE, hosted.stop_reason)
    return ended(Cause.PREPARATION, f"on worker {hosted.worker}: {error}")


async def _verify(hosted: HostedOrder, verification: Verification) -> AttemptStatus:
    fields = _fields(
        hosted, "verify", _checkout_timeout_s(verification.check.environment, len(verification.check.commands))
    )
    result = await hosted.run(job := VerifyCheckout(**fields, check=verification.check, ref=verification.ref))
    # A command that fails because we have signalled it says nothing about the work.
    if result.error or hosted.stop_reason:
        return _not_done(hosted, result.error or "")
    hosted.verdict = job.read(result.value)
    return AttemptStatus(phase="ended")


async def _push(hosted: HostedOrder) -> str | None:
    """Whatever the attempt's ending, since unmerged work is kept. Returns why it was not pushed."""
    gives_up_at = time.monotonic() + _PUSH_AGAIN_FOR_S
    for number in count(1):
        timeout_s = _LAST_PUSH_TIMEOUT_S if hosted.stop_reason else GIT_TIMEOUT_S
        hosted.lease.release()
        job = Push(**_fields(hosted, f"push-{number}", timeout_s), work=work_of(hosted.order.attempted))
        result = await hosted.run(job, stoppable=False)
        if not result.error or hosted.stop_reason or time.monotonic() > gives_up_at:
            return result.error or result.value
        hosted.sighting = replace(hosted.sighting, waiting=f"worker {hosted.worker} tries again: {result.error}")
        await asyncio.sleep(_PUSH_AGAIN_AFTER_S)
    return None


async def _run_agent(hosted: HostedOrder, workdir: Path) -> AttemptStatus:
    context, key, task = hosted.context, hosted.key, hosted.order.attempted
    layout, spec, job = context.layout, attempt_spec(context.settings, task), context.job(key)
    paths = AttemptPaths(
        workdir=workdir,
        prompt=layout.prompt(key),
        log=layout.log(key),
        error_log=layout.error_log(key),
        result=layout.result(key),
        heartbeat=layout.heartbeat(key),
        home=layout.agent_home(task.id),
    )
    if spec.prompted:
        durable.replace(paths.prompt, (hosted.order.prompt + setup_section(setup_failure_in(workdir))).encode())
    context.launcher.launch(job, launch_for(context, task.sandbox, spec, paths))
    life_at = context.clock.now()

    async def look() -> None:
        nonlocal life_at
        seen, now = read_status(spec, paths, job, context.environment), context.clock.now()
        hosted.sighting = replace(seen, phase="running", failure=None, waiting=f"runs on worker {hosted.worker}")
        life_at = min(now, max(life_at, latest_change(paths.log, paths.error_log, paths.heartbeat, job)))
        if now - life_at > context.settings.watchdog.stale_seconds:
            life_at = await asyncio.to_thread(first_change, context, workdir, life_at) or life_at
        hosted.silent_s = max(0, now - life_at)

    await hosted.see_out(job, look)
    hosted.silent_s = None
    seen = read_status(spec, paths, job, context.environment)
    if hosted.stop_reason and seen.failure and seen.failure.cause is Cause.PROCESS_GONE:
        return replace(seen, failure=Failure(cause=Cause.PROCESS_GONE, detail=hosted.stop_reason))
    return seen
