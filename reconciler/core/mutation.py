"""One change to one record, and the moves that people are shown for a list of them."""

from collections.abc import Iterable

from msgspec import Struct, field

from reconciler.core.reason import NO_REASON, Reason
from reconciler.core.record import Record


class Move(Struct, frozen=True):
    """One change of state, as people and scripts are told it."""

    kind: str
    subject: str
    source: str | None = field(name="from")
    target: str = field(name="to")
    reason: Reason


class Mutation(Struct, frozen=True):
    """Without `before`, the record is new or comes back from the archive. Without `after`, it is archived."""

    before: Record | None
    after: Record | None
    reason: Reason = NO_REASON
    """Empty for bookkeeping, which nobody is shown."""


def moves_of(mutations: Iterable[Mutation]) -> list[Move]:
    """A task, its attempts and its change appear as one subject, with one state at a time.

    One of them hands over to the next within a pass, so a move comes from the last state that any of them showed.
    """
    moves: list[Move] = []
    left: dict[tuple[str, str], str] = {}
    for mutation in mutations:
        before, after = mutation.before, mutation.after
        if before and (state := before.shown_state):
            left[before.subject_id] = state
        if after and mutation.reason and (state := after.shown_state):
            moves.append(Move(*after.subject_id, left.get(after.subject_id), str(state), mutation.reason))
    return moves
