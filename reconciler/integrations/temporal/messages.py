"""What travels through Temporal. It is all in Temporal's history, so no credential belongs here."""

import re

from reconciler import __version__
from reconciler.checks.model.jobs import Checked, CheckSpec
from reconciler.config.compiled import digest
from reconciler.config.guards.text import printable
from reconciler.config.settings import WatchdogSettings
from reconciler.config.terms import Target
from reconciler.config.values import Value, replace
from reconciler.core.reason import Cause
from reconciler.sandbox.model import SandboxSpec
from reconciler.store.context import Context
from reconciler.tasks.model.report import AttemptStatus, Failure
from reconciler.tasks.model.view import TaskView

GIT_TIMEOUT_S = 600
_LAPSE_NOTICED_S = 3  # A supervisor looks at the lease once a second.


class Verification(Value, frozen=True, kw_only=True):
    key: str
    check: CheckSpec
    ref: str
    """Where the candidate is on the remote."""


class OrderHeading(Value, frozen=True, kw_only=True):
    """What following an order takes. Every release writes these alike, so an upgrade loses sight of no attempt."""

    version: str
    workflow_id: str
    queue: str
    lease_s: float
    """How long the worker may go on after a heartbeat that Temporal has acknowledged."""
    lost_after_s: float
    """Temporal's heartbeat timeout. By then the lease has lapsed and the agent has been killed."""


class Order(OrderHeading, frozen=True, kw_only=True):
    """An attempt or a verification, with all that a worker needs for it."""

    task: TaskView | None = None
    """The task whose attempt it is. A verification has none."""
    watchdog: WatchdogSettings
    """These settings take the place of the worker's own."""
    reuse_setup: bool = True
    """So does this."""
    longest_s: float
    verification: Verification | None = None
    source: Target | None = None
    """Where the files are, as we know it. `remote` takes its place before the order is sent."""
    prompt: str = ""
    remote: str = ""

    @property
    def sandbox(self) -> SandboxSpec:
        return self.verification.check.environment.sandbox if self.verification else self.attempted.sandbox

    @property
    def attempted(self) -> TaskView:
        if self.task is None:
            raise ValueError("a verification is no attempt")
        return self.task


class Tail(Value, frozen=True, kw_only=True):
    """The last part of a log."""

    start: int = 0
    """How many bytes came before it."""
    text: str = ""


class Progress(Value, frozen=True, kw_only=True):
    """A heartbeat, and in the end the result. Each replaces the one before."""

    sighting: AttemptStatus
    worker: str = ""
    silent_s: float | None = None
    tails: tuple[Tail, Tail] = (Tail(), Tail())
    """The ends of the log and of the error log."""
    verdict: Checked | None = None


def ended(cause: Cause, detail: str) -> AttemptStatus:
    return AttemptStatus(phase="ended", failure=Failure(cause=cause, detail=detail))


def without_credentials(url: str) -> str:
    """Over HTTP the user's name is often a token. Over SSH it is needed, and no secret."""
    url = re.sub(r"^(https?://)[^/]*@", r"\1", url, flags=re.IGNORECASE)
    return re.sub(r"^(\w[\w+]*://[^/:@]*):[^/]*@", r"\1@", url)


def _for_a_worker(task: TaskView) -> TaskView:
    """Our path means nothing there, and the remote or `pr_command` may hold a credential."""
    if task.terms is None:
        return task
    target = Target(repository=".", branch=task.terms.target.branch)
    change = task.change and replace(task.change, queue="")
    return replace(task, terms=replace(task.terms, target=target, pr_command=None), change=change)


def order_for(context: Context, task: TaskView) -> Order:
    """The order for a task's current attempt."""
    commands, queue = len(task.terms.setup if task.terms else ()) + 1, task.last_attempt.settings.task_queue
    order = new_order(
        context.about(task.spec.repository), task.attempt_key, task.began_at, queue, commands * task.spec.timeout_s
    )
    return replace(order, task=_for_a_worker(task), source=task.terms and task.terms.target)


def new_order(context: Context, key: str, mark: float | str, queue: str | None, commands_s: float) -> Order:
    settings, root = context.settings, context.layout.root
    # Another workspace of the same name, or this one after its state was wiped, must not find our workflows.
    unique = digest(f"{root!r} {mark}")[:12]
    lease_s = settings.temporal.heartbeat_timeout_seconds
    lost_after_s = lease_s + settings.watchdog.stop_grace_seconds + _LAPSE_NOTICED_S
    return Order(
        version=__version__,
        workflow_id=f"{printable(root.name)}/{key}/{unique}",
        queue=queue or "",
        watchdog=settings.watchdog,
        reuse_setup=settings.repository.reuse_setup,
        lease_s=lease_s,
        lost_after_s=lost_after_s,
        longest_s=commands_s + 3 * GIT_TIMEOUT_S + 6 * lost_after_s,
    )
