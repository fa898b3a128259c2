"""A merge queue: the changes that are on their way onto one target, and what has been learned about its checks.

The `stack` is a chain of candidates, each a child of the one before it and the first a child of the tip. So a commit
that has passed can land exactly as it is. Changes that wait for a place on it are `in_line`, and know their own order.
"""

from reconciler.model.base import Record
from reconciler.spec.terms import Target
from reconciler.spec.values import Value


class Pass(Value, frozen=True, kw_only=True):
    """A commit of the target that has passed the repository's own commands."""

    tip: str
    """The id of the `BaselineCheck` that would check it, which stands for those commands."""
    commit: str
    at: float


class Patience(Value, frozen=True, kw_only=True):
    """How long a run of some commands may keep other changes waiting."""

    seconds: float
    measured: bool = False
    """Such a run has passed, so this is more than a guess."""


class MergeQueue(Record, frozen=True, kw_only=True):
    stack: tuple[str, ...] = ()
    """The ids of its changes, in the order in which they would land."""
    batch_size: int | None = None
    """How many changes the next run may cover, while failures keep that below `queue.batch`."""
    passes: dict[str, Pass] = {}
    """The latest, for each stage."""
    patience: dict[str, Patience] = {}
    """By the digest of the commands."""


def queue_id(target: Target) -> str:
    return str(target)
