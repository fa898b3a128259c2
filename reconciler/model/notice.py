"""What people should hear about, and how far it has got."""

from reconciler.model.base import Record
from reconciler.model.machine import StateMachine
from reconciler.model.messaging import Message, Poll, Send
from reconciler.spec.compiled import Value


class Notice(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            "pending": {"queue": "queued", "deliver": "delivered"},
            "queued": {"mark": "marking", "deliver": "delivered"},
            "marking": {"deliver": "delivered"},
            "delivered": {},
        },
        final=("delivered",),
    )

    topic: str
    """completion, failure, timeout, death, escalation, quarantine, approval, budget, usage_limit, problem..."""
    subject: str
    text: str
    channels: tuple[str, ...] = ()
    """Those that have yet to take it."""
    sent: bool = False
    """At least one has."""
    ask: str | None = None
    """The id of the question that it puts. Once that is answered, the notice is not worth sending."""


class Posted(Value, frozen=True, kw_only=True):
    chat: str
    message_id: int


class InputRequest(Record, frozen=True, kw_only=True):
    """An approval or escalation that waits for a person. Its id is the fingerprint of what is asked."""

    subject: str
    asked_at: float
    text: str = ""
    approval: bool = True
    tree: str | None = None
    posts: tuple[Posted, ...] = ()
    """The chat messages that show it."""
    answer: str | None = None
    """Set when it was decided in the chat."""


class Link(Record, frozen=True, kw_only=True):
    """Our dealings with a remote service, one call at a time."""

    machine = StateMachine({"working": {"fail": "failing"}, "failing": {"recover": "working"}})

    failures: int = 0
    """In a row."""
    rested_at: float = 0
    rest_s: float = 0
    """The next call comes this long after `rested_at`."""
    failed_with: str | None = None
    """The set-up of the call that failed last. With another one, there is no reason to wait."""


class Channel(Link, frozen=True, kw_only=True):
    """A way out: `telegram` or `apprise`."""

    call: Send | None = None
    errands: tuple[Message, ...] = ()
    """Replies and edits, which are no notices."""
    bundles: int = 0
    """How many messages in a row have held several notices."""
    moved: dict[str, str] = {}
    """The new id of a chat that has migrated, by its configured one."""


class Listener(Link, frozen=True, kw_only=True):
    """The way in: presses and commands from Telegram."""

    call: Poll | None = None
    offset: int | None = None
    heard_at: float = 0
    heard_with: str = ""
    """The set-up that the offset belongs to."""


class Digest(Record, frozen=True, kw_only=True):
    """There is one, while a daily digest is wanted."""

    machine = StateMachine({"waiting": {"gather": "gathering"}, "gathering": {"rest": "waiting"}})

    covered_to: float


KINDS = (Notice, InputRequest, Channel, Listener, Digest)
