"""What delivering notices asks of the outside, and what comes back."""

from collections.abc import Collection

from reconciler.checks.model.wording import ChangeEvidence
from reconciler.config.compiled import TaskFile
from reconciler.config.values import Value, replace
from reconciler.core.effects import SIMULATED, Effect, Facts, Job, Outside, Query
from reconciler.core.reason import NO_REASON, Reason
from reconciler.people.model.dealings import Reversal
from reconciler.tasks.model.usage import NOTHING, Usage

CALL_TIMEOUT_S = 10
LISTEN_S = 300


class Button(Value, frozen=True, kw_only=True):
    label: str
    data: str


class Message(Value, frozen=True, kw_only=True):
    text: str
    chat: str = ""
    thread: int | None = None
    """The topic, in a forum group."""
    ask: str | None = None
    """The input request that it shows."""
    buttons: bool = False
    """Approve and Reject."""
    keyboard: tuple[Button, ...] = ()
    """Other buttons, one to a row."""
    replaces: int | None = None
    """The message to edit."""
    diff_of: str | None = None
    """The task whose diff goes under the text. It is read as the message is sent, so the ledger never holds it."""


class RepliedTo(Value, frozen=True, kw_only=True):
    message_id: int
    ours: bool = False
    """Our bot has sent it."""
    ask: str | None = None
    """The input request that its buttons are for."""


class Update(Value, frozen=True, kw_only=True):
    """A press of a button, a typed command, or a reply."""

    user_id: int
    user_name: str
    text: str
    """The button's data, or what was typed."""
    at: float
    press: str | None = None
    """The id to answer a press under."""
    chat: str | None = None
    thread: int | None = None
    message_id: int | None = None
    reply_to: RepliedTo | None = None
    held_a_secret: bool = False
    """Whether a secret has been taken out of the text."""


class CallOutcome(Value, frozen=True, kw_only=True):
    """How a call went. One that reached only some of its services is done, and has an error."""

    done: bool = False
    error: str | None = None
    permanent: bool = False
    """Trying again will not help until somebody acts."""
    blames_message: bool = False
    """The service may take another message, though it did not take this one."""
    has_other_reader: bool = False
    """Another program reads the bot's updates."""
    is_rejected: bool = False
    """The service will never take this very call, as when its message or its chat is gone."""
    code: int | None = None
    retry_after_s: float | None = None
    moved_to: str | None = None
    setup: str | None = None
    """What `SetUp` was for the process that called; empty if it had no secret."""
    message_id: int | None = None
    updates: tuple[Update, ...] = ()
    offset: int | None = None


class Send(Job[CallOutcome], frozen=True, kw_only=True):
    """Its outcome is neither done nor failed, if an older script has announced one of the markers meanwhile."""

    patience_s = 3
    timeout_s: float = 3 * CALL_TIMEOUT_S
    channel: str
    message: Message
    notices: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    substitute: str = ""
    """What to say in its place, if the service refuses the message once more."""

    def preview(self, outside: Outside) -> CallOutcome:
        return CallOutcome(done=True)


class Poll(Job[CallOutcome], frozen=True, kw_only=True):
    """Answer the last presses, then read updates."""

    patience_s = 3
    timeout_s: float = 2 * LISTEN_S
    long: bool = False
    """Stay until there is an update, or LISTEN_S is over."""
    offset: int | None = None
    offset_setup: str = ""
    answers: dict[str, str] = {}


class LongPoll(Poll, frozen=True, kw_only=True):
    patience_s = 0
    background = True


class AwaitedPoll(LongPoll, frozen=True, kw_only=True):
    """While an approval waits, a tick stays long enough to hear of a press that has just been made."""

    patience_s = 1


class SetUp(Query[str], frozen=True, kw_only=True):
    """A digest of the channel's settings and secret; empty if this process does not have the secret."""

    default_answer = ""


class Notified(Query[bool], frozen=True, kw_only=True):
    """Whether `<key>.done.notified` exists."""


class MarkNotified(Effect[None], frozen=True, kw_only=True):
    task: str


class RecapItem(Value, frozen=True, kw_only=True):
    id: str
    repository: str | None = None
    title: str = ""
    state: str = ""
    at: float = 0
    reason: Reason = NO_REASON
    commit: str | None = None
    summary: str = ""
    """In its agent's words."""
    change: ChangeEvidence | None = None
    checks: str = ""
    own_checks: str = ""
    """The same, less what every landed change has passed."""
    usage: Usage = NOTHING
    reverted: Reversal | None = None


class RecapSection(Value, frozen=True, kw_only=True):
    items: tuple[RecapItem, ...] = ()
    """Landed work has the weakest evidence first. Of other work they are the latest, oldest first."""
    total: int = 0

    def without(self, ids: Collection[str]) -> "RecapSection":
        kept = tuple(item for item in self.items if item.id not in ids)
        return RecapSection(items=kept, total=self.total - len(self.items) + len(kept))


class Recap(Value, frozen=True, kw_only=True):
    """What ended in some time."""

    landed: RecapSection = RecapSection()
    failed: RecapSection = RecapSection()
    rejected: RecapSection = RecapSection()
    cancelled: RecapSection = RecapSection()
    reverts: RecapSection = RecapSection()
    """The reverts that have landed. They take work back, so they do not count among `landed`."""
    others_done: int = 0
    passed_by_all: tuple[str, ...] = ()
    """What every landed change has passed."""

    def besides(self, needing: Collection[str]) -> "Recap":
        """Without the failures that a report has listed already, among what needs a person."""
        return replace(self, failed=self.failed.without(needing))


class NewTicket(Facts, frozen=True, kw_only=True):
    task_file: TaskFile | None = None
    """None if the text is refused."""
    remarks: tuple[str, ...] = ()
    """Why it is refused, or else the validator's warnings."""


class ReadTicket(Job[NewTicket], frozen=True, kw_only=True):
    """Hold a ticket that a person has typed against the validator, as `dispatch` does with a file."""

    text: str

    def preview(self, outside: Outside) -> NewTicket:
        return NewTicket(remarks=(SIMULATED,))


class MakeRecap(Job[Recap], frozen=True, kw_only=True):
    """Look up what ended in some time."""

    since: float
    until: float
    items_max: int | None = None
    """The limit for each section."""

    def preview(self, outside: Outside) -> Recap:
        return Recap()
