"""Records about the workspace as a whole."""

from reconciler.machines.pipeline import WORKSPACE
from reconciler.records.base import Record
from reconciler.spec.work import Value


class Rest(Value, frozen=True, kw_only=True):
    until: float
    reason: str


class Standing(Value, frozen=True, kw_only=True):
    """An `each_version` approval."""

    version: str
    by: str


class Workspace(Record, frozen=True, kw_only=True):
    """There is one. Its `created_at` is the time of the first tick."""

    table = WORKSPACE
    folder = "workspace"

    last_run: dict[str, int] = {}
    """The highest number given to a run, by pipeline."""
    approvals: dict[str, Standing] = {}
    """By `<pipeline>/<gate>`."""
    resting: dict[str, Rest] = {}
    """Teams at their usage limit."""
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
