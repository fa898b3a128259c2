"""Stands in for a task's executor while one of our own jobs for it is being ended."""

from pathlib import Path

from reconciler.model.attempt import Sighting
from reconciler.model.task import Task
from reconciler.model.task_effects import Want
from reconciler.process import claims
from reconciler.workspace.context import Site


def _job_of(site: Site, task: Task) -> Path:
    return site.job((task.stop and task.stop.job) or "")


def observe(site: Site, task: Task) -> Sighting:
    return Sighting(phase=claims.probe(_job_of(site, task)).phase)


def drive(site: Site, task: Task, want: Want) -> bool:
    return end_process(_job_of(site, task), want)


def end_process(job: Path, want: Want) -> bool:
    if want == "stop":
        claims.ask_to_stop(job)
    elif want == "kill":
        claims.kill(job)
    return want != "kill"
