"""Attempts that run on this machine, under a supervisor."""

from msgspec.structs import replace

from reconciler.agents.attempt_spec import AttemptPaths, AttemptSpec, attempt_spec
from reconciler.agents.environment import without_our_secrets
from reconciler.agents.launch import build_launch, located
from reconciler.agents.status import read_status
from reconciler.executors.activity import latest_life, workdir_of
from reconciler.executors.own_job import end_process
from reconciler.model.attempt import AttemptStatus
from reconciler.model.task import Task
from reconciler.model.task_effects import Want
from reconciler.process.launcher import Launch
from reconciler.workspace.context import Context


def drive(context: Context, task: Task, want: Want) -> bool:
    job = context.job(task.attempt_key)
    if want != "run":
        return end_process(job, want)
    if context.launcher.wanted(job):
        context.launcher.launch(job, _launch(context, task))
    return False


def _launch(context: Context, task: Task) -> Launch:
    spec, mounts = attempt_spec(context, task), None
    if not task.spec.command:
        spec = replace(spec, command=located(spec.command, context.layout.root))
    if spec.sandbox != "off":
        from reconciler.agents import sandbox

        mounts = sandbox.workspace_mounts(context, task.team) if sandbox.is_on(spec.sandbox) else None
    return build_launch(spec, _paths(context, task), without_our_secrets(context), mounts)


def observe(context: Context, task: Task) -> AttemptStatus:
    # From the record alone: the team may have been changed or removed since the attempt began.
    spec = AttemptSpec(
        task=task.id,
        attempt=task.attempt,
        timeout_s=task.spec.timeout_s,
        grace_s=context.settings.watchdog.stop_grace_seconds,
        agent=task.attempts[-1].agent if task.spec.prompt_digest else "command",
        prompted=bool(task.spec.prompt_digest),
        reviews=bool(task.parent),
    )
    environment = {} if spec.agent == "command" else context.environment
    seen = read_status(spec, _paths(context, task), context.job(task.attempt_key), environment)
    return replace(seen, life_at=latest_life(context, task)) if seen.phase in ("running", "lost") else seen


def _paths(context: Context, task: Task) -> AttemptPaths:
    layout, key = context.layout, task.attempt_key
    return AttemptPaths(
        workdir=workdir_of(context, task),
        prompt=layout.prompt(key),
        log=layout.log(key),
        error_log=layout.error_log(key),
        result=layout.result(key),
        heartbeat=layout.heartbeat(key),
    )
