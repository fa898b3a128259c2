"""All that a machine needs to know to run one attempt, with no workspace at hand."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from reconciler.model.task import Task
from reconciler.spec.compiled import Argv, Scope, Value
from reconciler.spec.placeholders import fill
from reconciler.workspace.context import Site

SandboxMode = Literal["auto", "required", "off"]


class Brief(Value, frozen=True, kw_only=True):
    """It holds no secret and no path of the workspace, so it can be sent to another machine."""

    task: str
    attempt: int
    timeout_s: float
    grace_s: float
    agent: str = "command"
    """The dialect. A `run` step is a plain command, whatever its team."""
    command: Argv = ()
    """Empty for the dialect's own executable."""
    model: str | None = None
    args: Argv = ()
    prompted: bool = False
    reviews: bool = False
    """It judges another task's change."""
    env: tuple[str, ...] = ()
    """The names of the team's variables."""
    scope: Scope | None = None
    sandbox: SandboxMode = "off"
    writable: tuple[str, ...] = ()


class Places(Struct, frozen=True, kw_only=True):
    """Where one attempt's files are on the machine that runs it."""

    workdir: Path
    prompt: Path
    log: Path
    error_log: Path
    result: Path
    heartbeat: Path
    """In the same folder as `result`. The agent may write that folder, so it must hold none of the others."""

    @property
    def exchange(self) -> Path:
        return self.result.parent

    @property
    def tool_rules(self) -> Path:
        return self.prompt.with_suffix(".scope.json")


def brief_of(site: Site, task: Task) -> Brief:
    work, attempt = task.work, task.attempts[-1]
    team = site.settings.teams[attempt.team]
    return Brief(
        task=task.id,
        attempt=task.attempt,
        timeout_s=work.timeout_s,
        grace_s=site.settings.watchdog.stop_grace_seconds,
        agent=attempt.agent if work.prompt else "command",
        command=tuple(fill(word, task.values) for word in work.command) or tuple(team.command or ()),
        model=team.model,
        args=tuple(team.args) if work.prompt else (),
        prompted=bool(work.prompt),
        reviews=bool(task.parent),
        env=tuple(team.env),
        scope=work.scope,
        sandbox=team.sandbox if work.scope else "off",
        writable=tuple(team.writable),
    )
