"""Attempts that run on this machine, under a supervisor."""

import msgspec

from reconciler.agents.attempt_spec import AttemptPaths, AttemptSpec
from reconciler.agents.launch import launch_for, located, mounts_for, write_tool_rules
from reconciler.agents.status import read_status
from reconciler.config.compiled import SandboxMode
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.errors import Refused
from reconciler.process import claims
from reconciler.process.launcher import Launch
from reconciler.store.context import Context
from reconciler.tasks.controllers.services import may_mend_services
from reconciler.tasks.handlers.activity import latest_change, shared_heartbeat
from reconciler.tasks.model.effects import Want
from reconciler.tasks.model.report import AttemptStatus, Failure
from reconciler.tasks.model.session import session_to_resume
from reconciler.tasks.model.task import TaskRole, TaskView


def drive(context: Context, task: TaskView, want: Want) -> bool:
    job = context.job(task.attempt_key)
    if want == "stop":
        claims.ask_to_stop(job)
    elif want == "kill":
        claims.kill(job)
    elif want == "run" and context.launcher.wanted(job):
        launch = msgspec.structs.replace(_launch(context, task), presence=(str(context.layout.root), task.id))
        context.launcher.launch(job, launch)
    return want in ("stop", "unschedule")


def sandbox_failure(context: Context, task: TaskView) -> Failure | None:
    """Asked before the clone is made, since `setup` needs the sandbox too."""
    spec = _spec(context, task)
    if spec.sandbox == "off" and spec.agent != "codex":
        return None
    from reconciler.agents import own_sandbox
    from reconciler.sandbox import bubblewrap
    from reconciler.sandbox.environment import allowed_environment

    if problem := bubblewrap.why_withheld(context, task.sandbox, spec.sandbox, for_agent=spec.prompted):
        return Failure(cause=Cause.NO_SANDBOX, detail=problem)
    # Where ours can be had, so can an agent's own.
    env = allowed_environment(context, ("CODEX_HOME", *spec.env))
    if bubblewrap.why_unavailable() and (problem := own_sandbox.why_broken(spec, env)):
        return Failure(cause=Cause.NO_SANDBOX, detail=f"{problem}. `reconcile doctor` gives the fix")
    return None


def prepare_launch(context: Context, task: TaskView) -> Failure | None:
    """The slow parts of a launch. The clone must be in its place, since the hook's rules name its real path."""
    spec = _spec(context, task)
    try:
        write_tool_rules(spec, _paths(context, task), mounts_for(context, task.sandbox, spec))
    except Refused as refusal:
        return Failure(cause=Cause.NO_SANDBOX, detail=str(refusal))
    return None


def _spec(context: Context, task: TaskView) -> AttemptSpec:
    spec = attempt_spec(context, task)
    return spec if task.spec.command else replace(spec, command=located(spec.command, context.layout.root))


def _launch(context: Context, task: TaskView) -> Launch:
    return launch_for(context, task.sandbox, _spec(context, task), _paths(context, task))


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
        sandbox=sandbox_of(task),
    )
    environment = {} if spec.agent == "command" else context.environment
    paths, job = _paths(context, task), context.job(task.attempt_key)
    seen = read_status(spec, paths, job, environment)
    if seen.phase not in ("running", "lost"):
        return seen
    own = paths.log, paths.error_log, paths.heartbeat, job
    return replace(seen, life_at=latest_change(*own, shared_heartbeat(context, task)))


def _paths(context: Context, task: TaskView) -> AttemptPaths:
    layout, key = context.layout, task.attempt_key
    return AttemptPaths(
        workdir=context.layout.workdir(task),
        prompt=layout.prompt(key),
        log=layout.log(key),
        error_log=layout.error_log(key),
        result=layout.result(key),
        heartbeat=layout.heartbeat(key),
        home=layout.agent_home(task.id),
    )


def sandbox_of(task: TaskView) -> SandboxMode:
    """Work without a scope runs unconfined, except that a strict team's agent never holds the keys."""
    mode = task.runs_as.settings.sandbox
    return mode if task.spec.scope or (task.spec.prompt_digest and mode == "strict") else "off"


def attempt_spec(context: Context, task: TaskView) -> AttemptSpec:
    spec, attempt = task.spec, task.last_attempt
    team = attempt.settings
    return AttemptSpec(
        task=task.id,
        attempt=task.attempt,
        timeout_s=spec.timeout_s,
        grace_s=context.settings.watchdog.stop_grace_seconds,
        stale_s=context.settings.watchdog.stale_seconds,
        agent=attempt.agent if spec.prompt_digest else "command",
        command=task.filled(spec.command) or team.command or (),
        model=team.model,
        args=team.args if spec.prompt_digest else (),
        prompted=bool(spec.prompt_digest),
        resumes=session_to_resume(task.attempts),
        reviews=task.role is TaskRole.REVIEWER,
        plans=spec.spawns is not None,
        env=team.env,
        scope=spec.scope,
        sandbox=sandbox_of(task),
        writable=team.writable,
        resources=team.resources,
        allowance=attempt.allowance,
        mends_services=may_mend_services(task, task.change and task.change.saved),
    )
