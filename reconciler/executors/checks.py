"""Runs `setup` in an agent's clone."""

from pathlib import Path

from reconciler.executors.setup.running import Setup
from reconciler.git.clone import CheckFailed
from reconciler.model.evidence import failure_among
from reconciler.model.task import TaskView
from reconciler.workspace.context import Context


def run_setup(context: Context, task: TaskView, folder: Path, log: str) -> None:
    """In the agent's own clone. Raises CheckFailed."""
    done = Setup(context, task, folder, log, for_agent=True).run()
    if failed := failure_among(done.checks):
        raise CheckFailed(failed.failure or "", done.output)
