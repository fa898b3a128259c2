"""Reasons: why a record is where it is, as data, and the one place where that becomes a sentence.

A reason has three parts. Its *cause* is a code, and is all that other code may branch on. Its facts, such as who
rejected it or what a failed check printed, are for people alone. Its *actions* are the requests that move it on, which
each front end shows in its own way: as a command, a button or a line for the chat.

    Reason(cause=Cause.BUDGET, detail="the token budget is spent", actions=(Action(Verb.RETRY, "t", "--budget N"),))

`str(reason)` is the whole sentence for JSON and files, `reason.plain` the same for a person, and `reason.brief` leaves
the actions out, for a list that shows them apart.
"""

from enum import StrEnum, auto

from msgspec import Struct

from reconciler.config.guards.text import count
from reconciler.config.values import Value, replace


class Cause(StrEnum):
    """What ended an attempt, or a task, step, gate or run that did not end well. Scripts see these names."""

    # The agent's own failures. Each spends an attempt.
    REPORTED_FAILURE = auto()
    BAD_REPORT = auto()
    NO_REPORT = auto()
    NO_CHANGE = auto()
    BAD_PLAN = auto()
    ERROR_CRASH = auto()
    PROCESS_GONE = auto()
    TIMEOUT = auto()
    HEARTBEAT_STALE = auto()
    CONTEXT_LIMIT = auto()
    GAVE_UP = auto()
    UNFINISHED = auto()
    LOG_LIMIT = auto()
    MEMORY_LIMIT = auto()
    PROCESS_LIMIT = auto()
    DISK_LIMIT = auto()
    # What was found in its change afterwards.
    VERIFICATION = auto()
    UNPROVEN = auto()
    FINDINGS = auto()
    """Its change has findings that the agent can mend. That spends no attempt."""
    CONFLICT = auto()
    CLONE_GONE = auto()
    # Trouble around the attempt, which says nothing of the agent.
    USAGE_LIMIT = auto()
    OUTAGE = auto()
    AUTHENTICATION = auto()
    NO_PROGRAM = auto()
    NO_SANDBOX = auto()
    NO_SERVICE = auto()
    NO_REMOTE = auto()
    NO_SPACE = auto()
    RESUME_FAILED = auto()
    PREPARATION = auto()
    SETUP = auto()
    NOT_SCHEDULED = auto()
    HUNG_AFTER_REPORT = auto()
    # What no further attempt would mend.
    BUDGET = auto()
    SCOPE_EXPIRED = auto()
    UNKNOWN = auto()
    DISPLACED = auto()
    LEFT_ON_WORKER = auto()
    MALFORMED_CLAIM = auto()
    NOT_OWNER = auto()
    # People's decisions.
    CANCELLED = auto()
    REJECTED = auto()
    EDITED = auto()
    """The task was changed while its agent or its checks were at work. That spends no attempt."""
    # The other endings of a task or gate. The facts of these are whole sentences, so their names are not shown.
    SCOPE_VIOLATION = auto()
    REVIEW_REJECTED = auto()
    REFUSED = auto()
    """A guard objects to its prompt, its pins or its issue."""
    DEPENDENCY = auto()
    NO_TEAM = auto()
    QUESTION_LIMIT = auto()
    UNHEALTHY = auto()
    """The health probe has failed after its change landed."""
    REVERTED = auto()
    """A person has taken its change back, after it had landed."""
    PULL_REQUEST = auto()
    """Its pull request was closed, refused or taken over."""
    LEDGER_RESTORED = auto()
    JOB_FAILED = auto()
    """One of the reconciler's own jobs for it has failed, or its review has."""
    CHECK_FAILED = auto()
    """A gate's check."""


_UNNAMED = frozenset(list(Cause)[list(Cause).index(Cause.SCOPE_VIOLATION) :])
_PLAIN_FROM_THEIR_DETAIL = (Cause.ERROR_CRASH, Cause.NO_CHANGE, Cause.BAD_PLAN, Cause.BAD_REPORT)
"""Scripts tell failures apart by these names. For a person, the detail that follows says it better."""


class Action(Struct, frozen=True, omit_defaults=True):
    """One thing that a person can do."""

    verb: str
    """The command's name, which is one of the `Verb`s in `people/`."""
    subject: str = ""
    options: str = ""
    """As they are typed, with capitals for what the person must supply."""
    purpose: str = ""
    """What it achieves, where the verb does not say."""

    @property
    def command(self) -> str:
        return " ".join(filter(None, ("reconcile", self.verb, self.subject, self.options)))

    def __str__(self) -> str:
        return f"`{self.command}` {self.purpose}".strip()


class Reason(Value, frozen=True, kw_only=True):
    cause: Cause | None = None
    """None for ordinary progress."""
    detail: str = ""
    by: str = ""
    """Who has cancelled or rejected it."""
    silent_s: int = 0
    """How long a stalled attempt had shown no life."""
    attempts: int = 0
    """How many attempts it had spent, if that is why it has ended."""
    lead: str = ""
    """What it is about, where that is not the record itself: "step a: " in the reason of a run."""
    remarks: tuple[str, ...] = ()
    """Further facts, such as where its work is kept."""
    actions: tuple[Action, ...] = ()

    def __bool__(self) -> bool:
        """A move without a reason is bookkeeping, which nobody is shown."""
        return bool(self.cause or self.detail)

    def __str__(self) -> str:
        return self._sentence(for_scripts=True) + self._way_on()

    @property
    def plain(self) -> str:
        return self.brief + self._way_on()

    @property
    def brief(self) -> str:
        return self._sentence(for_scripts=False)

    @property
    def code(self) -> str:
        """The cause as scripts know it."""
        return f"{self.cause}_{self.silent_s}s" if self.cause is Cause.HEARTBEAT_STALE else self.cause or ""

    def noting(self, *remarks: str) -> "Reason":
        return replace(self, remarks=(*self.remarks, *remarks))

    def offering(self, *actions: Action) -> "Reason":
        return replace(self, actions=(*self.actions, *actions))

    def about(self, lead: str) -> "Reason":
        return replace(self, lead=lead + self.lead)

    def _sentence(self, *, for_scripts: bool) -> str:
        if self.cause in (Cause.CANCELLED, Cause.REJECTED, Cause.EDITED) and self.by:
            name = f"{self.cause} by {self.by}"
        elif self.cause in _UNNAMED or (self.cause in _PLAIN_FROM_THEIR_DETAIL and self.detail and not for_scripts):
            name = ""
        else:
            name = self.code
        spent = f" (after {count(self.attempts, 'attempt')})" if self.attempts else ""
        return "; ".join([self.lead + ": ".join(filter(None, (name, self.detail))) + spent, *self.remarks])

    def _way_on(self) -> str:
        return f". {'; '.join(map(str, self.actions))}" if self.actions else ""


NO_REASON = Reason()


def as_reason(given: Reason | str) -> Reason:
    """Ordinary progress has no cause and no way on, so its words are all that there is to it."""
    return given if isinstance(given, Reason) else Reason(detail=given)


def cause_in_words(cause: Cause) -> str:
    return "failed" if cause in _PLAIN_FROM_THEIR_DETAIL else cause.replace("_", " ")
