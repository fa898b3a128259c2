"""What travels through Temporal. It is all in Temporal's history, so no credential belongs here."""

import re
from types import SimpleNamespace
from typing import Any, cast

from reconciler import __version__
from reconciler.guards.text import printable
from reconciler.model.attempt import AttemptStatus, Failure
from reconciler.model.change_jobs import Progress as Verdict
from reconciler.model.task import Task
from reconciler.spec.compiled import Argv, Value, digest
from reconciler.spec.settings import dump_settings
from reconciler.workspace.context import Context

GIT_TIMEOUT_S = 600
_LAPSE_NOTICED_S = 3  # A supervisor looks at the lease once a second.


class Verification(Value, frozen=True, kw_only=True):
    key: str
    ref: str
    """Where the candidate is on the remote."""
    commands: tuple[Argv, ...]


class Order(Value, frozen=True, kw_only=True):
    """An attempt or a verification, with all that a worker needs for it."""

    version: str
    workflow_id: str
    queue: str
    task: Task
    settings: str
    """The sections of reconciler.yaml that take the place of the worker's own."""
    lease_s: float
    """How long the worker may go on after a heartbeat that Temporal has acknowledged."""
    lost_after_s: float
    """Temporal's heartbeat timeout. By then the lease has lapsed and the agent has been killed."""
    longest_s: float
    verification: Verification | None = None
    prompt: str = ""
    remote: str = ""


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
    """Of the log and of the error log."""
    verdict: Verdict | None = None


def ended(cause: str, detail: str) -> AttemptStatus:
    return AttemptStatus(phase="ended", failure=Failure(cause=cause, detail=detail))


def without_credentials(url: str) -> str:
    """Over HTTP the user's name is often a token. Over SSH it is needed, and no secret."""
    url = re.sub(r"^(https?://)[^/]*@", r"\1", url, flags=re.IGNORECASE)
    return re.sub(r"^(\w[\w+]*://[^/:@]*):[^/]*@", r"\1@", url)


def order_for(context: Context, task: Task, verification: Verification | None = None) -> Order:
    settings, root = context.settings, context.layout.root
    team = settings.teams.get(task.team)
    repository = SimpleNamespace(**vars(settings.repository) | {"path": ".", "remote": None, "pr_command": None})
    sections = SimpleNamespace(
        teams={task.team: team} if team else {}, repository=repository, watchdog=settings.watchdog
    )
    # Another workspace of the same name, or this one after its state was wiped, must not find our workflows.
    unique = digest(f"{root!r} {task.attempts[-1].started_at}")[:12]
    lease_s = settings.temporal.heartbeat_timeout_seconds
    lost_after_s = lease_s + settings.watchdog.stop_grace_seconds + _LAPSE_NOTICED_S
    commands = len(settings.repository.setup) + (len(verification.commands) if verification else 1)
    return Order(
        version=__version__,
        workflow_id=f"{printable(root.name)}/{verification.key if verification else task.attempt_key}/{unique}",
        queue=(settings.temporal.verify_queue if verification else team and team.task_queue) or "",
        task=task,
        settings=dump_settings(cast(Any, sections)),
        lease_s=lease_s,
        lost_after_s=lost_after_s,
        longest_s=commands * task.spec.timeout_s + 3 * GIT_TIMEOUT_S + 6 * lost_after_s,
        verification=verification,
    )
