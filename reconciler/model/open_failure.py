"""A failure that no person has dismissed yet."""

from reconciler.model.base import Record
from reconciler.model.reason import Reason


class OpenFailure(Record, frozen=True, kw_only=True):
    """A failure that needs a person. It has the id of its task or gate, and stays live when that is archived.

    It holds all that a list shows, so `status` reads no archive, and a hundred failures cost a pass next to nothing.
    """

    title: str
    team: str = ""
    run: str | None = None
    ending: str
    """The state in which its subject ended."""
    failure: Reason
    evidence: tuple[str, ...] = ()
    fingerprint: str
    """Of that ending. After a retry that fails again, there is another."""
