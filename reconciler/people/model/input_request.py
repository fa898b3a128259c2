"""What waits for a person: an input request, which asks one thing, an open failure, and a ticket that is held back."""

from enum import StrEnum

from reconciler.config.compiled import digest
from reconciler.config.values import Value
from reconciler.core.effects import Query
from reconciler.core.machine import StateMachine, When
from reconciler.core.reason import Reason
from reconciler.core.record import LiveRecords, Record, initial
from reconciler.pipelines.model.run import Gate
from reconciler.tasks.model.usage import NOTHING, Usage
from reconciler.tasks.model.view import TaskView


class RequestState(StrEnum):
    OPEN = "open"
    ANSWERED = "answered"
    WITHDRAWN = "withdrawn"


class RequestKind(StrEnum):
    APPROVAL = "approval"
    ESCALATION = "escalation"
    QUESTION = "question"


class Answer(Value, frozen=True, kw_only=True):
    by: str
    approved: bool
    """An escalation cannot be approved, so False dismisses it."""
    action: str = ""
    """What they did instead of a plain yes or no, such as "Sent back"."""


class Posted(Value, frozen=True, kw_only=True):
    chat: str
    message_id: int


def _has_an_answer(request: "InputRequest", _: LiveRecords) -> bool:
    """An answer says who gave it."""
    return request.answer is not None


class InputRequest(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            RequestState.OPEN: (When(RequestState.ANSWERED, _has_an_answer), RequestState.WITHDRAWN),
            RequestState.ANSWERED: (),
            RequestState.WITHDRAWN: (),
        },
        final=(RequestState.ANSWERED, RequestState.WITHDRAWN),
    )

    state: RequestState = initial(RequestState.OPEN)
    asks_for: RequestKind
    subject: str
    """The id of the gate or task."""
    text: str
    asked_at: float
    """When people were last told or reminded of it."""
    posts: tuple[Posted, ...] = ()
    """The chat messages that show it."""
    answer: Answer | None = None


def approval_fingerprint(asking: Gate | TaskView) -> str:
    """A short name for exactly what is being asked: this gate at this time, or this snapshot."""
    tree = (asking.change and asking.change.snapshot_tree) if isinstance(asking, TaskView) else ""
    return digest(f"{asking.key}{tree}")[:16]


class SignedApproval(Value, frozen=True, kw_only=True):
    by: str
    at: float
    problem: str | None = None


class ApprovalFile(Query[SignedApproval | None], frozen=True, kw_only=True):
    """`<key>.approved` in the gates folder."""


class OpenFailure(Record, frozen=True, kw_only=True):
    """A failure that needs a person. It has the id of its task or gate, and stays live when that is archived.

    It holds all that a list shows, so `status` reads no archive, and a hundred failures cost a pass next to nothing.
    """

    title: str
    team: str = ""
    repository: str | None = None
    run: str | None = None
    ending: str
    """The state in which its subject ended."""
    failure: Reason
    evidence: tuple[str, ...] = ()
    fingerprint: str
    """The fingerprint of that ending. After a retry that fails again, there is another."""
    usage: Usage = NOTHING


class HeldTicket(Value, frozen=True, kw_only=True):
    id: str
    """The id that its task would have."""
    file: str
    reason: str

    def __str__(self) -> str:
        return f"{self.id} ({self.file}): {self.reason}"


class HeldTickets(Record, frozen=True, kw_only=True):
    """What the latest dispatch of one folder could not take. Its id is the digest of the folder's path."""

    tickets: tuple[HeldTicket, ...]
