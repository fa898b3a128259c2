"""Starts a team's program as a task would, in its sandbox and with its variables, but gives it no work."""

import os
import subprocess
import tempfile
from pathlib import Path

from reconciler.agents.attempt_spec import AttemptPaths, attempt_spec
from reconciler.agents.launch import launch_for
from reconciler.model.attempt import Attempt, ExecutorKind
from reconciler.model.task import TaskView
from reconciler.spec.compiled import Argv, Scope, TaskSpec
from reconciler.spec.terms import present_terms
from reconciler.spec.values import replace
from reconciler.workspace.context import Context

_TIMEOUT_S = 60


def stand_in(context: Context, team_name: str) -> TaskView:
    """A task with a scope, on its first attempt. It is never recorded."""
    team, name = context.settings.teams[team_name], "doctor"
    spec = TaskSpec(timeout_s=_TIMEOUT_S, prompt_digest="none", scope=Scope(paths=(), merge_policy="none"))
    attempt = Attempt(
        id=f"{name}@1",
        task=name,
        number=1,
        team=team_name,
        settings=team,
        executor=ExecutorKind.LOCAL,
        agent=team.agent,
        started_at=0,
    )
    terms = present_terms(context.settings)
    return TaskView(id=name, team=team_name, spec=spec, terms=terms, budget=name, attempts=(attempt,))


def start_program(context: Context, team_name: str, command: Argv) -> subprocess.CompletedProcess[str]:
    """Raises Refused if the sandbox cannot be had, and what `subprocess.run` raises."""
    task = stand_in(context, team_name)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(os.path.realpath(name))
        paths = AttemptPaths(
            workdir=folder / "clone",
            prompt=folder / "prompt",
            log=folder / "log",
            error_log=folder / "errors",
            result=folder / "exchange/result.json",
            heartbeat=folder / "exchange/heartbeat",
        )
        paths.workdir.mkdir()
        paths.exchange.mkdir()
        launch = launch_for(context, task, replace(attempt_spec(context, task), command=command, trial=True), paths)
        return subprocess.run(
            launch.argv,
            cwd=launch.cwd,
            env=launch.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
