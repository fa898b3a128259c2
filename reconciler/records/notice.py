"""Something that a person should hear about, once."""

from reconciler.machines.table import Table
from reconciler.records.base import Record


class Notice(Record, frozen=True, kw_only=True):
    table = Table({"pending": {"deliver": "delivered"}, "delivered": {}}, final=("delivered",))

    topic: str
    """completion, failure, timeout, death, escalation, quarantine, approval, budget, usage_limit, problem..."""
    subject: str
    text: str


KINDS = (Notice,)
