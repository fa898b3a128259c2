"""Starts a team's program as a task would, in its sandbox and with its variables, but gives it no work."""

import os
import subprocess
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from reconciler.agents.attempt_paths import AttemptPaths
from reconciler.agents.launch import launch_for
from reconciler.config.compiled import Argv, Scope
from reconciler.process.launcher import Launch
from reconciler.sandbox.model import SandboxSpec
from reconciler.store.context import Context
from reconciler.tasks.model.attempt_spec import AttemptSpec

_TIMEOUT_S = 60


def trial_sandbox(context: Context, team: str) -> SandboxSpec:
    """The sandbox that a task with a scope would get."""
    settings = context.settings
    return SandboxSpec(
        team=team, settings=settings.teams[team], task="doctor", attempt=1, repository=settings.repository.path
    )


def trial_spec(whose: SandboxSpec, command: Argv) -> AttemptSpec:
    return AttemptSpec(
        task=whose.task,
        attempt=whose.attempt,
        timeout_s=_TIMEOUT_S,
        grace_s=0,
        agent=whose.settings.agent,
        command=command,
        model=whose.settings.model,
        args=whose.settings.args,
        prompted=True,
        trial=True,
        env=whose.settings.env,
        scope=Scope(paths=(), merge_policy="none"),
        sandbox=whose.settings.sandbox,
        writable=whose.settings.writable,
    )


@contextmanager
def trial_launch(context: Context, team_name: str, command: Argv) -> Generator[Launch]:
    """How the program would start, in an empty clone that lasts for the block. Raises Refused if it could not."""
    whose = trial_sandbox(context, team_name)
    spec = trial_spec(whose, command)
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
        yield launch_for(context, whose, spec, paths)


def start_program(context: Context, team_name: str, command: Argv) -> subprocess.CompletedProcess[str]:
    """Raises Refused if the sandbox cannot be had, and what `subprocess.run` raises."""
    with trial_launch(context, team_name, command) as launch:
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
