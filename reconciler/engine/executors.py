"""The one seam for where work runs. Each executor is a module of this package, named as in `Attempt.executor`."""

import importlib
from typing import Protocol, cast

from reconciler.executors.claims import with_claim
from reconciler.model.attempt import AttemptStatus
from reconciler.model.queries import StatusOf
from reconciler.model.task import Task
from reconciler.model.task_effects import Drive, Want
from reconciler.workspace.context import Context
from reconciler.workspace.incoming import read_claim

_ELSEWHERE = {name: f"reconciler.integrations.{name}.executor" for name in ("cokacdir", "temporal")}
_WITHOUT_PROCESS = ("external", "cokacdir", "own_job")
"""These run no process of the attempt's, and decide for themselves what a claim means."""


class Executor(Protocol):
    """Both calls are made within a pass, so whatever is slow must go into a job."""

    def observe(self, context: Context, task: Task) -> AttemptStatus:
        """How the task's current attempt is doing. It writes nothing."""
        ...

    def drive(self, context: Context, task: Task, want: Want) -> bool:
        """Take a step toward what is wanted; the same call is made again in every pass, until it returns True.

        `run` must start an attempt at most once. `stop` returns True when the attempt has been asked to.
        """
        ...


def _name_of(task: Task) -> str:
    return "own_job" if task.stop and task.stop.job else task.attempts[-1].executor


def _executor_of(task: Task) -> Executor:
    return cast(
        Executor, importlib.import_module(_ELSEWHERE.get(_name_of(task), f"reconciler.executors.{_name_of(task)}"))
    )


def observe(context: Context, query: StatusOf) -> AttemptStatus:
    task = query.task
    seen = _executor_of(task).observe(context, task)
    # The attempt comes first: a claim that is read after its end cannot have been missed.
    return seen if _name_of(task) in _WITHOUT_PROCESS else with_claim(seen, read_claim(context, task))


def drive(context: Context, effect: Drive) -> bool:
    return _executor_of(effect.task).drive(context, effect.task, effect.want)
