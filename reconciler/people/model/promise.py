"""Follow-ups that somebody has promised."""

from enum import StrEnum

from reconciler.config.compiled import TaskFile
from reconciler.config.values import Value
from reconciler.core.effects import Effect, Query
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial


class PromisedTask(Value, frozen=True, kw_only=True):
    """A task file, frozen when the promise was made."""

    assignment: TaskFile
    team: str


class PromiseState(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"


class Promise(Record, frozen=True, kw_only=True):
    """Its id is a number. The prompt hook reads these from the ledger by itself, so their stored names are fixed."""

    machine = StateMachine(
        {
            PromiseState.OPEN: (PromiseState.RESOLVED,),
            PromiseState.RESOLVED: (),
        },
        final=(PromiseState.RESOLVED,),
    )

    state: PromiseState = initial(PromiseState.OPEN)
    description: str
    by: str
    task: str | None = None
    due_at: float | None = None
    overdue: bool = False
    """People have been told that it is due."""
    sequel: PromisedTask | None = None
    """Dispatched when the task is done, which keeps the promise."""

    @property
    def position(self) -> int:
        return int(self.id)


class Registry(Record, frozen=True, kw_only=True):
    """There is one, from the first promise on."""

    last_id: int = 0
    revision: int = 0
    """Rises whenever the open promises change."""
    foreign: str | None = None
    """The signature of the last pending-actions.json that was not ours."""
    backup: str = ""
    """The name that it is kept under."""


class ForeignView(Query[str | None], frozen=True, kw_only=True):
    """The signature of pending-actions.json, if another program wrote it."""


class WriteView(Effect[bool], frozen=True, kw_only=True):
    """Keep pending-actions.json true. That is never finished."""

    registry: Registry
    promises: tuple[Promise, ...]
