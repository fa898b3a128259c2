"""Stands in for a task's executor while one of our own jobs for it is being ended."""

from pathlib import Path

from reconciler.model.attempt import AttemptStatus
from reconciler.model.task import Task
from reconciler.model.task_effects import Want
from reconciler.process import claims
from reconciler.workspace.context import Context


def _job_of(context: Context, task: Task) -> Path:
    return context.job((task.stop and task.stop.job) or "")


def observe(context: Context, task: Task) -> AttemptStatus:
    return AttemptStatus(phase=claims.probe(_job_of(context, task)).phase)


def drive(context: Context, task: Task, want: Want) -> bool:
    return end_process(_job_of(context, task), want)


def end_process(job: Path, want: Want) -> bool:
    if want == "stop":
        claims.ask_to_stop(job)
    elif want == "kill":
        claims.kill(job)
    return want != "kill"
