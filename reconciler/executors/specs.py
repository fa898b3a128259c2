"""Says what a task's current attempt is started with."""

from reconciler.agents.attempt_spec import AttemptSpec
from reconciler.model.session import session_to_resume
from reconciler.model.task import TaskRole, TaskView
from reconciler.spec.compiled import SandboxMode
from reconciler.workspace.context import Context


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
    )
