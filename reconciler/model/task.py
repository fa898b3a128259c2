"""A task: one piece of work for one team, through all its attempts."""

from msgspec import field

from reconciler.guards.text import one_line
from reconciler.model.attempt import Attempt, Proof, Report, Stop
from reconciler.model.base import Record
from reconciler.model.change import Patch
from reconciler.model.task_machine import TASK
from reconciler.model.usage import NOTHING, Usage
from reconciler.spec.compiled import TaskSpec
from reconciler.spec.placeholders import fill


class Task(Record, frozen=True, kw_only=True):
    machine = TASK
    folder = "tasks"

    team: str
    spec: TaskSpec = field(name="work")
    budget: str
    """The id of the budget that it spends."""
    run: str | None = None
    pipeline: str | None = None
    parent: str | None = None
    """The task whose change this one reviews. A review writes no marker and sends no notice."""
    position: int = 0
    after: tuple[str, ...] = ()
    """Tasks that must be done first, and whose reports it receives."""
    values: dict[str, str] = {}
    """What its placeholders stand for."""
    opened_at: float = 0
    """When it was dispatched or last retried; `ttl_hours` counts from here."""

    attempts: tuple[Attempt, ...] = ()
    failures: int = 0
    """Attempts spent since it was opened."""
    not_before: float = 0
    feedback: str | None = None
    """The digest of what the next attempt is told about the last."""
    stop: Stop | None = None
    cancelled_by: str | None = None
    report: Report | None = None
    proof: Proof | None = None
    message: str | None = None
    """The digest of the agent's final message."""
    patch: Patch | None = None

    outcome: str | None = None
    verdict: str = ""
    """Why it has that outcome."""
    closed_at: float = 0
    closeouts: int = 0
    """How often it has been closed out before; only `retry` makes it more than none."""
    settled: bool = False
    """Everything that follows from its outcome has been committed."""
    dismissed: bool = False
    """A person has seen its escalation and wants no more of it."""

    @property
    def attempt(self) -> int:
        return len(self.attempts)

    @property
    def title(self) -> str:
        return one_line(fill(self.spec.title, self.values), 100)

    @property
    def attempt_key(self) -> str:
        return f"{self.id}@{self.attempt}"

    @property
    def usage(self) -> Usage:
        total = NOTHING
        for attempt in self.attempts:
            total = total.plus(attempt.usage)
        return total

    @property
    def scope_expires_at(self) -> float | None:
        hours = self.spec.scope and self.spec.scope.ttl_hours
        return self.opened_at + hours * 3600 if hours else None
