"""Runs `setup` in an agent's clone."""

from pathlib import Path

from reconciler.executors.check_commands import run_command
from reconciler.model.task import TaskView, terms_of
from reconciler.workspace.context import Context


class CheckFailed(Exception):
    """The message names the command and how it ended."""


def run_setup(context: Context, task: TaskView, folder: Path, log: str) -> None:
    """In the agent's own clone. Raises CheckFailed."""
    for command in terms_of(task).setup:
        if failure := run_command(context, task, "setup", task.filled(command), folder, log)[0].failure:
            raise CheckFailed(failure)
