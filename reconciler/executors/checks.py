"""Runs `setup` in an agent's clone."""

from pathlib import Path

from reconciler.executors.setup.running import Setup
from reconciler.model.evidence import failure_among
from reconciler.model.task import TaskView
from reconciler.workspace.context import Context


class CheckFailed(Exception):
    """The message names the command and how it ended."""


def run_setup(context: Context, task: TaskView, folder: Path, log: str) -> None:
    """In the agent's own clone. Raises CheckFailed."""
    if failed := failure_among(Setup(context, task, folder, log, for_agent=True).run().checks):
        raise CheckFailed(failed.failure)
