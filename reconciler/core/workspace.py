"""Records about the workspace as a whole."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from reconciler.config.values import Value
from reconciler.core.effects import Job, Outside, Query
from reconciler.core.machine import StateMachine
from reconciler.core.reason import Reason
from reconciler.core.record import Record, initial


class Rest(Value, frozen=True, kw_only=True):
    until: float
    reason: Reason
    tries: int = 0
    """How often in a row the team has met an outage. It is 0 at a usage limit."""


class UsageWindow(Value, frozen=True, kw_only=True):
    """How much of what a subscription allows in some hours or days is used."""

    name: str
    used_percent: float
    resets_at: float
    is_for_model: bool = False
    """Whether it limits only the model that was asked, and not all of the subscription."""


_WINDOWS_MAX = 8
_SAME_RESET_S = 600


def newest_windows(readings: Iterable[UsageWindow]) -> tuple[UsageWindow, ...]:
    """One for each name. Readings come in any order, but use only grows until the reset, whose time may waver."""
    newest: dict[str, UsageWindow] = {}
    for reading in readings:
        known = newest.setdefault(reading.name, reading)
        later_s = reading.resets_at - known.resets_at
        if later_s > _SAME_RESET_S or (later_s >= -_SAME_RESET_S and reading.used_percent > known.used_percent):
            newest[reading.name] = reading
    return tuple(newest.values())[:_WINDOWS_MAX]


class StandingApproval(Value, frozen=True, kw_only=True):
    """An `each_version` approval."""

    version: str
    by: str


class Crowding(Value, frozen=True, kw_only=True):
    """The disk has filled up while tasks were at work, so fewer of them work at once for a while."""

    clones_max: int
    since: float


Hold = Literal["settings", "disk"]


class LowDisk(Query[str | None], frozen=True, kw_only=True):
    """In words, which disk has too little room for more work."""

    was_low: bool = False


class AtWork(Query[int | None], frozen=True, kw_only=True):
    """The pid of the supervisor of an attempt at the task with this id, whether or not the ledger knows of it."""


class WorkspaceState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"


class Workspace(Record, frozen=True, kw_only=True):
    """There is one. Its `created_at` is the time of the first tick."""

    machine = StateMachine(
        {
            WorkspaceState.ACTIVE: (WorkspaceState.PAUSED,),
            WorkspaceState.PAUSED: (WorkspaceState.ACTIVE,),
        }
    )
    folder = "workspace"

    state: WorkspaceState = initial(WorkspaceState.ACTIVE)
    first_release: str = ""
    """The version that made it. Those before 0.3 noted none."""
    last_run: dict[str, int] = {}
    """The highest number given to a run, by pipeline."""
    approvals: dict[str, StandingApproval] = {}
    """By `<pipeline>/<gate>`."""
    resting: dict[str, Rest] = {}
    """Teams at their usage limit, or in an outage."""
    windows: dict[str, tuple[UsageWindow, ...]] = {}
    """What agents have last said of their subscriptions, under the keys that `tasks/controllers/windows.py` makes."""
    busy_elsewhere: dict[str, str] = {}
    """The teams that another program has at work, each with how we know. An integration keeps this current."""
    unpriced: tuple[str, ...] = ()
    """Teams whose agents have reported tokens and no cost."""
    told_of_unpriced: tuple[str, ...] = ()
    """Those of them that wait under `daily_usd`, as people have been told."""
    crowding: Crowding | None = None
    holds: dict[Hold, str] = {}
    """What keeps new work from starting, each with its cause."""
    recent: tuple[str, ...] = ()
    """The runs and dispatched tasks that ended last."""
    clock_offset: float = 0
    """The time of day minus the uptime. It changes when the clock jumps, or the machine sleeps or restarts."""
    steady_since: float = 0
    """When that last happened. Silence before it counts against nobody."""


class Problem(Record, frozen=True, kw_only=True):
    """Something keeps a record from moving. It lasts until that record moves."""

    subject_kind: str
    subject: str
    subject_key: str

    @property
    def what(self) -> str:
        """Its subject, as a person would name it."""
        return "work with the forge" if self.subject_kind == "forge_link" else f"{self.subject_kind} {self.subject}"


class SweepState(StrEnum):
    SWEEPING = "sweeping"
    RESTING = "resting"


class Sweep(Record, frozen=True, kw_only=True):
    """There is one, from the time when the workspace is older than its retention."""

    machine = StateMachine(
        {
            SweepState.SWEEPING: (SweepState.RESTING,),
            SweepState.RESTING: (SweepState.SWEEPING,),
        }
    )

    state: SweepState = initial(SweepState.SWEEPING)
    before: float


class Pruned(Value, frozen=True, kw_only=True):
    runs: int = 0
    tasks: int = 0
    files: int = 0
    bytes: int = 0
    kept: tuple[str, ...] = ()
    """What is old enough and stays, each with why."""


class Prune(Job[Pruned], frozen=True, kw_only=True):
    """Remove what ended before a time."""

    patience_s = 0
    background = True
    before: float
    dry_run: bool = False

    def preview(self, outside: Outside) -> Pruned:
        return Pruned()
