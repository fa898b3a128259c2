"""All that a machine needs to know to run one attempt, with no workspace at hand."""

from pathlib import Path

from msgspec import Struct

from reconciler.model.session import Session, session_to_resume
from reconciler.model.task import TaskRole, TaskView
from reconciler.spec.compiled import Argv, Scope
from reconciler.spec.settings import Resources, SandboxMode
from reconciler.spec.values import Value
from reconciler.workspace.context import Context


class AttemptSpec(Value, frozen=True, kw_only=True):
    """What an attempt's agent is started with.

    It holds no secret and no path of the workspace, so it can be sent to another machine.
    """

    task: str
    attempt: int
    timeout_s: float
    grace_s: float
    stale_s: float = 600
    agent: str = "command"
    """The dialect. A `run` step is a plain command, whatever its team."""
    command: Argv = ()
    """Empty for the dialect's own executable."""
    model: str | None = None
    args: Argv = ()
    prompted: bool = False
    resumes: Session | None = None
    trial: bool = False
    """The program is only to show that it starts."""
    reviews: bool = False
    """Whether the agent judges another task's change."""
    plans: bool = False
    """Whether the agent writes task files."""
    env: tuple[str, ...] = ()
    """The names of the team's variables."""
    scope: Scope | None = None
    sandbox: SandboxMode = "off"
    writable: tuple[str, ...] = ()
    resources: Resources | None = None
    allowance: int | None = None
    """The tokens after which a strict sandbox's gateway refuses requests."""


class AttemptPaths(Struct, frozen=True, kw_only=True):
    """Where one attempt's files are on the machine that runs it."""

    workdir: Path
    prompt: Path
    log: Path
    error_log: Path
    result: Path
    heartbeat: Path
    """In the same folder as `result`. The agent may write that folder, so it must hold none of the others."""
    home: Path | None = None
    """What a strict sandbox has for a home folder."""

    @property
    def exchange(self) -> Path:
        return self.result.parent

    @property
    def planned_tasks(self) -> Path:
        return self.exchange / "tasks"

    @property
    def tool_rules(self) -> Path:
        return self.prompt.with_suffix(".scope.json")

    @property
    def egress_journal(self) -> Path:
        return self.log.with_suffix(".egress")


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
