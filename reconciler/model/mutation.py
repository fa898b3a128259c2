"""One move of one record, as planned and as the ledger tells it."""

from msgspec import Struct, field

from reconciler.model.base import Record


class Action(Struct, frozen=True):
    kind: str
    subject: str
    source: str | None = field(name="from")
    target: str = field(name="to")
    reason: str


class Mutation(Struct, frozen=True):
    """Without `before`, the record is new or comes back from the archive. Without `after`, it is retired."""

    before: Record | None
    trigger: str | None
    after: Record | None
    reason: str = ""

    @property
    def action(self) -> Action | None:
        """What a person is shown. Bookkeeping has no reason, and is left out."""
        if self.after is None or not self.reason:
            return None
        return Action(self.after.kind, self.after.id, self.before and self.before.state, self.after.state, self.reason)
