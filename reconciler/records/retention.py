"""The pruning that happens without anybody asking."""

from reconciler.machines.table import Table
from reconciler.records.base import Record
from reconciler.records.exchange import Job
from reconciler.spec.work import Value


class Sweep(Record, frozen=True, kw_only=True):
    """There is one, from the time when the workspace is older than its retention."""

    table = Table({"sweeping": {"rest": "resting", "sweep": "sweeping"}, "resting": {"sweep": "sweeping"}})

    before: float


class Pruned(Value, frozen=True, kw_only=True):
    runs: int = 0
    tasks: int = 0
    files: int = 0
    bytes: int = 0
    kept: tuple[str, ...] = ()
    """What is old enough and stays, each with why."""


class Prune(Job, frozen=True, kw_only=True):
    """Remove what ended before a time. Answers Pruned."""

    handler = "jobs.pruning:prune"
    patience_s = 0
    background = True
    before: float
    dry_run: bool = False


KINDS = (Sweep,)
