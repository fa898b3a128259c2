"""The one seam for where work runs. Each executor is a module of this package, named as in `Attempt.executor`."""

import importlib
from typing import Protocol, cast

from reconciler.jobs.site import Site
from reconciler.records.attempt import Sighting
from reconciler.records.effects import Drive, Want
from reconciler.records.questions import AttemptOf
from reconciler.records.task import Task


class Executor(Protocol):
    """Both calls are made within a pass, so whatever is slow must go into a job."""

    def observe(self, site: Site, task: Task) -> Sighting:
        """How the task's current attempt is doing. It writes nothing."""
        ...

    def drive(self, site: Site, task: Task, want: Want) -> bool:
        """Take a step toward what is wanted; the same call is made again in every pass, until it returns True.

        `run` must start an attempt at most once. `stop` returns True when the attempt has been asked to.
        """
        ...


def _executor_of(task: Task) -> Executor:
    name = "own_job" if task.stop and task.stop.job else task.attempts[-1].executor
    return cast(Executor, importlib.import_module(f"reconciler.executors.{name}"))


def observe(site: Site, question: AttemptOf) -> Sighting:
    return _executor_of(question.task).observe(site, question.task)


def drive(site: Site, effect: Drive) -> bool:
    return _executor_of(effect.task).drive(site, effect.task, effect.want)
