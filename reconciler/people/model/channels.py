"""The channels through which notices go out and decisions come in, the daily digest, and typed commands."""

from enum import StrEnum

from reconciler.config.compiled import TaskFile
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial
from reconciler.people.model.messaging import Message, Poll, Send


class LinkState(StrEnum):
    WORKING = "working"
    FAILING = "failing"


class Link(Record, frozen=True, kw_only=True):
    """Our dealings with a remote service, one call at a time."""

    machine = StateMachine(
        {
            LinkState.WORKING: (LinkState.FAILING,),
            LinkState.FAILING: (LinkState.WORKING,),
        }
    )

    state: LinkState = initial(LinkState.WORKING)
    failures: int = 0
    """In a row."""
    rested_at: float = 0
    rest_s: float = 0
    """The next call comes this long after `rested_at`."""
    failed_with: str | None = None
    """The set-up of the call that failed last. With another one, there is no reason to wait."""


class Channel(Link, frozen=True, kw_only=True):
    """A way out: `telegram` or `apprise`."""

    errands: tuple[Message, ...] = ()
    """Replies and edits, which are no notices."""
    bundles: int = 0
    """How many messages in a row have held several notices."""
    refusals: int = 0
    """How many calls in a row may have failed for what their message said."""
    moved: dict[str, str] = {}
    """The new id of a chat that has migrated, by its configured one."""


class Listener(Link, frozen=True, kw_only=True):
    """The way in: presses and commands from Telegram."""

    offset: int | None = None
    heard_at: float = 0
    heard_with: str = ""
    """The set-up that the offset belongs to."""
    stopped: bool = False
    """Another program reads this bot. We poll no more until `resume`, or until the set-up changes."""


class Sending(Record, frozen=True, kw_only=True):
    """The call that a channel is making. It has the channel's id, and lasts until the call has an outcome."""

    job: Send


class Polling(Record, frozen=True, kw_only=True):
    """The same for the listener."""

    job: Poll


class DigestState(StrEnum):
    WAITING = "waiting"
    GATHERING = "gathering"


class Digest(Record, frozen=True, kw_only=True):
    """There is one, while a daily digest is wanted."""

    machine = StateMachine(
        {
            DigestState.WAITING: (DigestState.GATHERING,),
            DigestState.GATHERING: (DigestState.WAITING,),
        }
    )

    state: DigestState = initial(DigestState.WAITING)
    covered_to: float


class ChatCommand(Record, frozen=True, kw_only=True):
    """A typed command whose answer takes a job. It remembers where the answer goes."""

    chat: str
    thread: int | None = None


class AskedDigest(ChatCommand, frozen=True, kw_only=True):
    """A `/digest`, until its report has been made."""


class DraftState(StrEnum):
    READING = "reading"
    OFFERED = "offered"


class DraftTicket(ChatCommand, frozen=True, kw_only=True):
    """A `/new`, from when it is typed until an approver starts or discards it."""

    machine = StateMachine({DraftState.READING: (DraftState.OFFERED,), DraftState.OFFERED: ()})

    state: DraftState = initial(DraftState.READING)
    text: str
    task_file: TaskFile | None = None
    """What was offered, and so exactly what a confirmation dispatches."""
