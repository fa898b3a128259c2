"""Attempts that run on this machine, under a supervisor."""

import msgspec

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.launch import launch_for, located, write_tool_rules
from reconciler.agents.status import read_status
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.errors import Refused
from reconciler.process import claims
from reconciler.process.launcher import Launch
from reconciler.store.context import Context
from reconciler.tasks.controllers.preparation import local_launch, sandbox_of
from reconciler.tasks.handlers.activity import latest_change, shared_heartbeat
from reconciler.tasks.model.attempt import attempt_id
from reconciler.tasks.model.attempt_spec import AttemptSpec
from reconciler.tasks.model.effects import Want
from reconciler.tasks.model.preparation import LocalLaunch
from reconciler.tasks.model.report import AttemptStatus, Failure
from reconciler.tasks.model.session import session_to_resume
from reconciler.tasks.model.task import TaskRole
from reconciler.tasks.model.view import TaskView


def drive(context: Context, task: TaskView, want: Want) -> bool:
    job = context.job(task.attempt_key)
    if want == "stop":
        claims.ask_to_stop(job)
    elif want == "kill":
        claims.kill(job)
    elif want == "run" and context.launcher.wanted(job):
        launch = msgspec.structs.replace(
            _launch(context, local_launch(context.settings, task)), presence=(str(context.layout.root), task.id)
        )
        context.launcher.launch(job, launch)
    return want in ("stop", "unschedule")


def sandbox_failure(context: Context, local: LocalLaunch) -> Failure | None:
    """Asked before the clone is made, since `setup` needs the sandbox too."""
    spec = _located(context, local.attempt)
    if spec.sandbox == "off" and spec.agent != "codex":
        return None
    from reconciler.agents import own_sandbox
    from reconciler.sandbox import bubblewrap
    from reconciler.sandbox.environment import allowed_environment

    if problem := bubblewrap.why_withheld(context, local.sandbox, spec.sandbox, for_agent=spec.prompted):
        return Failure(cause=Cause.NO_SANDBOX, detail=problem)
    # Where ours can be had, so can an agent's own.
    env = allowed_environment(context, ("CODEX_HOME", *spec.env))
    if bubblewrap.why_unavailable() and (problem := own_sandbox.why_broken(spec, env)):
        return Failure(cause=Cause.NO_SANDBOX, detail=f"{problem}. `reconcile doctor` gives the fix")
    return None


def prepare_launch(context: Context, local: LocalLaunch) -> Failure | None:
    """The slow parts of a launch. The clone must be in its place, since the hook's rules name its real path."""
    from reconciler.sandbox import bubblewrap

    spec = local.attempt
    try:
        writable = map(context.layout.resolve, spec.writable)
        write_tool_rules(spec, _paths(context, spec), writable, sandboxed=bubblewrap.is_on(spec.sandbox))
    except Refused as refusal:
        return Failure(cause=Cause.NO_SANDBOX, detail=str(refusal))
    return None


def _located(context: Context, spec: AttemptSpec) -> AttemptSpec:
    """A team's command is found from the workspace. A step's own is left to be found from where it runs."""
    return replace(spec, command=located(spec.command, context.layout.root)) if spec.prompted else spec


def _launch(context: Context, local: LocalLaunch) -> Launch:
    return launch_for(context, local.sandbox, _located(context, local.attempt), _paths(context, local.attempt))


def observe(context: Context, task: TaskView) -> AttemptStatus:
    # Only what reading needs, since this is done for every running attempt in every pass.
    spec = AttemptSpec(
        task=task.id,
        attempt=task.attempt,
        timeout_s=task.spec.timeout_s,
        grace_s=context.settings.watchdog.stop_grace_seconds,
        agent=task.last_attempt.agent if task.spec.prompt_digest else "command",
        prompted=bool(task.spec.prompt_digest),
        command=task.last_attempt.settings.command or (),
        resumes=session_to_resume(task.attempts),
        reviews=task.role is TaskRole.REVIEWER,
        scope=task.spec.scope,
        sandbox=sandbox_of(task),
    )
    environment = {} if spec.agent == "command" else context.environment
    paths, job = _paths(context, spec), context.job(task.attempt_key)
    seen = read_status(spec, paths, job, environment)
    if seen.phase not in ("running", "lost"):
        return seen
    own = paths.log, paths.error_log, paths.heartbeat, job
    return replace(seen, life_at=latest_change(*own, shared_heartbeat(context, task)))


def _paths(context: Context, spec: AttemptSpec) -> AttemptPaths:
    layout, key = context.layout, attempt_id(spec.task, spec.attempt)
    return AttemptPaths(
        workdir=layout.workdir_for(spec.task, spec.scope),
        prompt=layout.prompt(key),
        log=layout.log(key),
        error_log=layout.error_log(key),
        result=layout.result(key),
        heartbeat=layout.heartbeat(key),
        home=layout.agent_home(spec.task),
    )
