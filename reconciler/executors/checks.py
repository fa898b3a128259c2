"""Runs `setup` in an agent's clone."""

from pathlib import Path

from reconciler.agents.sandbox import why_withheld
from reconciler.executors.setup.running import Setup
from reconciler.git.clone import CheckFailed
from reconciler.model.evidence import failure_among
from reconciler.model.task import TaskView
from reconciler.workspace.context import Context


def run_setup(context: Context, task: TaskView, folder: Path, log: str) -> None:
    """In the agent's own clone. Raises CheckFailed."""
    if problem := why_withheld(context, task, task.runs_as.settings.sandbox):
        if not (task.round.handover or task.last_attempt.executor.starts_process):
            return  # An outside worker needs no sandbox to start, and its prompt says that setup was not run.
        raise CheckFailed(problem, "")
    done = Setup(context, task, folder, log, for_agent=True).run()
    if failed := failure_among(done.checks):
        raise CheckFailed(failed.failure or "", done.output)
