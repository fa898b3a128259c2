"""A merge queue: the changes that are on their way onto one target, and what has been learned about its checks.

The `stack` is a chain of candidates, each a child of the one before it and the first a child of the tip. So a commit
that has passed can land exactly as it is. Changes that wait for a place on it are `in_line`, and know their own order.
"""

from reconciler.config.terms import Target
from reconciler.config.values import Value
from reconciler.core.record import Record


class Batch(Value, frozen=True, kw_only=True):
    """The changes just ahead of one, which its run covers or its landing takes along."""

    base: str
    """The parent of the first."""
    commits: tuple[str, ...]


class Cover(Value, frozen=True, kw_only=True):
    """The later commit whose run stood for one that was not tested alone."""

    task: str
    commit: str


class QueueEntry(Value, frozen=True, kw_only=True):
    """A change's place in its queue."""

    place: int = 0
    """The number of the commit with which it lined up. The lowest goes first."""
    lined_up_at: float = 0
    onto: str | None = None
    """The candidate ahead that it is merged onto. None for the tip."""
    clashes_with: str | None = None
    """Another change, which keeps this one off the stack for as long as it is there itself."""
    run_begun: bool = False
    """Whether a run of the checks has begun for it since it lined up, its own or a shared one."""
    batch: Batch | None = None
    cover: Cover | None = None
    setbacks: int = 0
    """How often it has lost its turn, to a target that moved or for a run that took too long."""


class Pass(Value, frozen=True, kw_only=True):
    """A commit of the target that has passed the repository's own commands."""

    tip: str
    """The id of the `BaselineCheck` that would check it, which stands for those commands."""
    commit: str
    at: float


class MergeQueue(Record, frozen=True, kw_only=True):
    stack: tuple[str, ...] = ()
    """The ids of its changes, in the order in which they would land."""
    batch_size: int | None = None
    """How many changes the next run may cover, while failures keep that below `queue.batch`."""
    passes: dict[str, Pass] = {}
    """The latest, for each stage."""
    allowed_s: dict[str, float] = {}
    """How long each command may keep other changes waiting, by its digest. Only those that have passed are here."""


def queue_id(target: Target) -> str:
    return str(target)
