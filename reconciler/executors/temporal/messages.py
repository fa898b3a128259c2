"""What travels through Temporal. It is all in Temporal's history, so no credential belongs here."""

from types import SimpleNamespace
from typing import Any, cast

from reconciler import __version__
from reconciler.guards.text import printable
from reconciler.jobs.site import Site
from reconciler.records.attempt import Failure, Sighting
from reconciler.records.task import Task
from reconciler.spec.plain import dump_settings
from reconciler.spec.work import Value, digest

GIT_TIMEOUT_S = 600
_LAPSE_NOTICED_S = 3  # A supervisor looks at the lease once a second.


class Order(Value, frozen=True, kw_only=True):
    """An attempt, with all that a worker needs for it."""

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
    prompt: str = ""
    remote: str = ""


class Tail(Value, frozen=True, kw_only=True):
    """The last part of a log."""

    start: int = 0
    """How many bytes came before it."""
    text: str = ""


class Progress(Value, frozen=True, kw_only=True):
    """A heartbeat, and in the end the result. Each replaces the one before."""

    sighting: Sighting
    worker: str = ""
    silent_s: float | None = None
    tails: tuple[Tail, Tail] = (Tail(), Tail())
    """Of the log and of the error log."""


def ended(cause: str, detail: str) -> Sighting:
    return Sighting(phase="ended", failure=Failure(cause=cause, detail=detail))


def order_for(site: Site, task: Task) -> Order:
    settings, root = site.settings, site.layout.root
    team = settings.teams.get(task.team)
    sections = SimpleNamespace(
        teams={task.team: team} if team else {}, repository=settings.repository, watchdog=settings.watchdog
    )
    # Another workspace of the same name, or this one after its state was wiped, must not find our workflows.
    unique = digest(f"{root!r} {task.attempts[-1].started_at}")[:12]
    lease_s = settings.temporal.heartbeat_timeout_seconds
    lost_after_s = lease_s + settings.watchdog.stop_grace_seconds + _LAPSE_NOTICED_S
    return Order(
        version=__version__,
        workflow_id=f"{printable(root.name)}/{task.attempt_key}/{unique}",
        queue=(team and team.task_queue) or "",
        task=task,
        settings=dump_settings(cast(Any, sections)),
        lease_s=lease_s,
        lost_after_s=lost_after_s,
        longest_s=2 * (task.work.timeout_s + GIT_TIMEOUT_S) + 4 * lost_after_s,
    )
