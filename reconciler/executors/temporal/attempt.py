"""Runs an attempt on a worker, as it would run beside the reconciler."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from reconciler.agents import sandbox
from reconciler.agents.brief import Places, brief_of
from reconciler.agents.environment import without_our_secrets
from reconciler.agents.launch import build_launch
from reconciler.agents.sighting import sight
from reconciler.executors.activity import first_change, latest_change
from reconciler.executors.temporal.hosting import Hosting
from reconciler.records.attempt import Failure, Sighting
from reconciler.store import durable


async def run_attempt(hosting: Hosting) -> Sighting:
    return await _run_agent(hosting, hosting.site.layout.root)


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
