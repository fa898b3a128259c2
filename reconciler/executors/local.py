"""Attempts that run on this machine, under a supervisor."""

from msgspec.structs import replace

from reconciler.agents.attempt_spec import Brief, Places, brief_of
from reconciler.agents.environment import without_our_secrets
from reconciler.agents.launch import build_launch, located
from reconciler.agents.status import sight
from reconciler.executors.activity import latest_life, workdir_of
from reconciler.executors.own_job import end_process
from reconciler.model.attempt import Sighting
from reconciler.model.task import Task
from reconciler.model.task_effects import Want
from reconciler.process.launcher import Launch
from reconciler.workspace.context import Site


def drive(site: Site, task: Task, want: Want) -> bool:
    job = site.job(task.attempt_key)
    if want != "run":
        return end_process(job, want)
    if site.launcher.wanted(job):
        site.launcher.launch(job, _launch(site, task))
    return False


def _launch(site: Site, task: Task) -> Launch:
    brief, walls = brief_of(site, task), None
    if not task.work.command:
        brief = replace(brief, command=located(brief.command, site.layout.root))
    if brief.sandbox != "off":
        from reconciler.agents import sandbox

        walls = sandbox.workspace_walls(site, task.team) if sandbox.is_on(brief.sandbox) else None
    return build_launch(brief, _places(site, task), without_our_secrets(site), walls)


def observe(site: Site, task: Task) -> Sighting:
    # From the record alone: the team may have been changed or removed since the attempt began.
    brief = Brief(
        task=task.id,
        attempt=task.attempt,
        timeout_s=task.work.timeout_s,
        grace_s=site.settings.watchdog.stop_grace_seconds,
        agent=task.attempts[-1].agent if task.work.prompt else "command",
        prompted=bool(task.work.prompt),
        reviews=bool(task.parent),
    )
    environment = {} if brief.agent == "command" else site.environment
    seen = sight(brief, _places(site, task), site.job(task.attempt_key), environment)
    return replace(seen, life_at=latest_life(site, task)) if seen.phase in ("running", "lost") else seen


def _places(site: Site, task: Task) -> Places:
    layout, key = site.layout, task.attempt_key
    return Places(
        workdir=workdir_of(site, task),
        prompt=layout.prompt(key),
        log=layout.log(key),
        error_log=layout.error_log(key),
        result=layout.result(key),
        heartbeat=layout.heartbeat(key),
    )
