"""Runs `setup` in an agent's clone."""

from pathlib import Path

from reconciler.agents.sandbox import why_withheld
from reconciler.executors.setup.running import Setup
from reconciler.git.clone import CheckFailed
from reconciler.model.check_jobs import CheckEnvironment, environment_of
from reconciler.model.evidence import failure_among
from reconciler.model.task import TaskView
from reconciler.workspace.context import Context


def run_setup(context: Context, task: TaskView, folder: Path, log: str) -> None:
    """In the agent's own clone. Raises CheckFailed."""
    if problem := why_withheld(context, task.sandbox, task.runs_as.settings.sandbox):
        if not (task.round.handover or task.last_attempt.executor.starts_process):
            return  # An outside worker needs no sandbox to start, and its prompt says that setup was not run.
        raise CheckFailed(problem, "")
    set_up_clone(context, environment_of(task), folder, log)


def set_up_clone(context: Context, environment: CheckEnvironment, folder: Path, log: str) -> None:
    """Raises CheckFailed."""
    done = Setup(context, environment, folder, log, for_agent=True).run()
    if failed := failure_among(done.checks):
        raise CheckFailed(failed.failure or "", done.output)
