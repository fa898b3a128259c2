"""A merge queue: the order in which changes get to work on one target. It lasts while any change needs it."""

from enum import StrEnum

from reconciler.model.base import LiveRecords, Record, initial
from reconciler.model.machine import StateMachine, When
from reconciler.spec.terms import Target


class QueueState(StrEnum):
    FREE = "free"
    TAKEN = "taken"


def _has_a_holder(queue: "MergeQueue", _: LiveRecords) -> bool:
    """The turn is taken by exactly one change, which no longer waits."""
    return queue.holder is not None and queue.holder not in queue.waiting


class MergeQueue(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {QueueState.FREE: (When(QueueState.TAKEN, _has_a_holder),), QueueState.TAKEN: (QueueState.FREE,)}
    )

    state: QueueState = initial(QueueState.FREE)
    holder: str | None = None
    """The change whose candidate is being merged, verified, landed or probed."""
    waiting: tuple[str, ...] = ()
    """The changes that are in line, first to last."""


def queue_id(target: Target) -> str:
    return str(target)
