"""The one seam for where work runs: which module serves each kind of executor."""

from functools import cache
from typing import Protocol

from reconciler.integrations.external.claims import with_claim
from reconciler.integrations.external.incoming import read_claim
from reconciler.store.context import Context
from reconciler.tasks.model.attempt import ExecutorKind
from reconciler.tasks.model.effects import Drive, StatusOf, Want
from reconciler.tasks.model.report import AttemptStatus
from reconciler.tasks.model.view import TaskView


class Executor(Protocol):
    """Both calls are made within a pass, so whatever is slow must go into a job."""

    def observe(self, context: Context, task: TaskView) -> AttemptStatus:
        """How the task's current attempt is doing. It writes nothing."""
        ...

    def drive(self, context: Context, task: TaskView, want: Want) -> bool:
        """Take a step toward what is wanted; the same call is made again in every pass, until it returns True.

        `run` must start an attempt at most once. `stop` returns True when the attempt has been asked to.
        """
        ...


@cache
def _executor(kind: ExecutorKind) -> Executor:
    match kind:
        case ExecutorKind.LOCAL:
            from reconciler.tasks.handlers import local

            return local
        case ExecutorKind.EXTERNAL:
            from reconciler.integrations.external import executor as external

            return external
        case ExecutorKind.COKACDIR:
            from reconciler.integrations.cokacdir import executor as bots

            return bots
        case ExecutorKind.TEMPORAL:
            from reconciler.integrations.temporal import executor as workers

            return workers


def observe(context: Context, query: StatusOf) -> AttemptStatus:
    task, kind = query.task, query.task.last_attempt.executor
    seen = _executor(kind).observe(context, task)
    # An executor without a process has only claims to go by, and reads them itself. For the others the attempt comes
    # first: a claim that is read after its end cannot have been missed.
    return with_claim(seen, read_claim(context, task)) if kind.starts_process else seen


def drive(context: Context, effect: Drive) -> bool:
    return _executor(effect.task.last_attempt.executor).drive(context, effect.task, effect.want)
