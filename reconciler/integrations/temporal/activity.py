"""Carries out an order on a worker, as it would be done beside the reconciler."""

import asyncio
import time
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from reconciler import durable
from reconciler.agents import sandbox
from reconciler.agents.attempt_spec import Places, brief_of
from reconciler.agents.environment import without_our_secrets
from reconciler.agents.launch import build_launch
from reconciler.agents.status import sight
from reconciler.executors.activity import first_change, latest_change
from reconciler.integrations.temporal.checkouts import Fetch, Push, Verify
from reconciler.integrations.temporal.heartbeat import Hosting
from reconciler.integrations.temporal.messages import GIT_TIMEOUT_S, Verification, ended
from reconciler.model.attempt import Failure, Sighting
from reconciler.model.change_jobs import Progress as Verdict

_PUSH_AGAIN_FOR_S = 300
_PUSH_AGAIN_AFTER_S = 5
_LAST_PUSH_TIMEOUT_S = 60


async def carry_out(hosting: Hosting) -> Sighting:
    order, layout = hosting.order, hosting.site.layout
    if order.verification:
        return await _verify(hosting, order.verification)
    if not order.task.work.scope:
        return await _run_agent(hosting, layout.root)
    sandbox.is_on(hosting.site.settings.teams[order.task.team].sandbox)  # Refuses before anything is fetched.
    hosting.sighting = Sighting(phase="running", waiting=f"worker {hosting.worker} makes its clone")
    fetched = await hosting.run(Fetch(**_fields(hosting, "fetch", _checkout_timeout_s(hosting))))
    if fetched.error:
        return _not_done(hosting, fetched.error)
    if fetched.value:
        return Sighting(phase="ended", failure=fetched.read(Failure))
    seen = await _run_agent(hosting, layout.clones / hosting.key)
    hosting.sighting = replace(
        seen, phase="running", failure=None, reported=True, waiting=f"worker {hosting.worker} pushes its work"
    )
    if (problem := await _push(hosting)) and not seen.failure:
        detail = f"{problem}. Its work stays on worker {hosting.worker}, in {layout.clones / hosting.key}"
        return replace(seen, failure=Failure(cause="left_on_worker", detail=detail))
    return seen


def _fields(hosting: Hosting, what: str, timeout_s: float) -> dict[str, Any]:
    order, key = hosting.order, hosting.key
    return {"key": f"{key}+{what}", "timeout_s": timeout_s, "task": order.task, "remote": order.remote, "name": key}


def _checkout_timeout_s(hosting: Hosting, commands: int = 0) -> float:
    return GIT_TIMEOUT_S + (len(hosting.site.settings.repository.setup) + commands) * hosting.order.task.work.timeout_s


def _not_done(hosting: Hosting, error: str) -> Sighting:
    if hosting.stop_reason:
        return ended("process_gone", hosting.stop_reason)
    return ended("preparation", f"on worker {hosting.worker}: {error}")


async def _verify(hosting: Hosting, verification: Verification) -> Sighting:
    fields = _fields(hosting, "verify", _checkout_timeout_s(hosting, len(verification.commands)))
    receipt = await hosting.run(Verify(**fields, ref=verification.ref, commands=verification.commands))
    # A command that fails because we have signalled it says nothing about the work.
    if receipt.error or hosting.stop_reason:
        return _not_done(hosting, receipt.error or "")
    hosting.verdict = receipt.read(Verdict)
    return Sighting(phase="ended")


async def _push(hosting: Hosting) -> str | None:
    """Whatever the attempt's ending, since unmerged work is kept. Returns why it was not pushed."""
    gives_up_at = time.monotonic() + _PUSH_AGAIN_FOR_S
    for number in count(1):
        timeout_s = _LAST_PUSH_TIMEOUT_S if hosting.stop_reason else GIT_TIMEOUT_S
        hosting.lease.release()
        receipt = await hosting.run(Push(**_fields(hosting, f"push-{number}", timeout_s)), stoppable=False)
        if not receipt.error or hosting.stop_reason or time.monotonic() > gives_up_at:
            return receipt.error or receipt.value
        hosting.sighting = replace(hosting.sighting, waiting=f"worker {hosting.worker} tries again: {receipt.error}")
        await asyncio.sleep(_PUSH_AGAIN_AFTER_S)
    return None


async def _run_agent(hosting: Hosting, workdir: Path) -> Sighting:
    site, key, task = hosting.site, hosting.key, hosting.order.task
    layout, brief, job = site.layout, brief_of(site, task), site.job(key)
    places = Places(
        workdir=workdir,
        prompt=layout.prompt(key),
        log=layout.log(key),
        error_log=layout.error_log(key),
        result=layout.result(key),
        heartbeat=layout.heartbeat(key),
    )
    if brief.prompted:
        durable.replace(places.prompt, hosting.order.prompt.encode())
    walls = sandbox.workspace_walls(site, task.team) if sandbox.is_on(brief.sandbox) else None
    site.launcher.launch(job, build_launch(brief, places, without_our_secrets(site), walls))
    life_at = site.clock.now()

    async def look() -> None:
        nonlocal life_at
        seen, now = sight(brief, places, job, site.environment), site.clock.now()
        hosting.sighting = replace(seen, phase="running", failure=None, waiting=f"runs on worker {hosting.worker}")
        life_at = min(now, max(life_at, latest_change(places.log, places.error_log, places.heartbeat)))
        if now - life_at > site.settings.watchdog.stale_seconds:
            life_at = await asyncio.to_thread(first_change, site, workdir, life_at) or life_at
        hosting.silent_s = max(0, now - life_at)

    await hosting.see_out(job, look)
    hosting.silent_s = None
    seen = sight(brief, places, job, site.environment)
    if hosting.stop_reason and seen.failure and seen.failure.cause == "process_gone":
        return replace(seen, failure=Failure(cause="process_gone", detail=hosting.stop_reason))
    return seen
