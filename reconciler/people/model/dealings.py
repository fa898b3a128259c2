"""What a task keeps of its dealings with people: what they were asked, what they said, and what they took over.

All of it lives in the task and not in its change, since it must outlast a rejection, a retry and the archive.
"""

from enum import StrEnum, auto
from typing import Literal

from reconciler.config.guards.text import one_line
from reconciler.config.values import Value

ASKING_HINTS = ("blocked", "needs_decision")
"""With one of these, an agent that has changed nothing is asking a question."""
HOLDING_HINTS = (*ASKING_HINTS, "needs_review", "critical_finding")
"""With one of these, its change waits for a person."""


class Verb(StrEnum):
    """The commands that a person can be pointed to."""

    APPROVE = auto()
    REJECT = auto()
    REVISE = auto()
    ANSWER = auto()
    EDIT = auto()
    RETRY = auto()
    DISMISS = auto()
    CANCEL = auto()
    TAKE = auto()
    SUBMIT = auto()
    RESOLVE = auto()
    REVERT = auto()
    RESUME = auto()
    # These only look.
    SHOW = auto()
    DIFF = auto()
    DOCTOR = auto()
    AUDIT = auto()


CHECKS_ONLY = "--checks-only"
"""The option of `retry` that starts no agent. Front ends tell such an action from a plain retry by it."""


class Question(Value, frozen=True, kw_only=True):
    text: str
    options: tuple[str, ...] = ()


NoteKind = Literal["answer", "revision", "rejection", "retry", "comment", "note", "rewrite"]


class Note(Value, frozen=True, kw_only=True):
    """Something that a person has said to the agent. Every later attempt is told all of it."""

    kind: NoteKind
    by: str
    at: float
    after_attempt: int
    text_digest: str | None = None
    """The digest of a stored text. A rejection needs no words, and a rewrite has none: they are the task's new text."""
    question: Question | None = None
    """What it answers."""
    from_approver: bool = True
    """An approver's words are an instruction. Anybody else's have passed the guards, and are information."""


class Flag(Value, frozen=True, kw_only=True):
    """An agent's own warning about its work. It stays when a later attempt, such as one for a conflict, omits it."""

    hints: tuple[str, ...]
    summary: str
    attempt: int

    def __str__(self) -> str:
        said = f": {one_line(self.summary, 160)}" if self.summary else ""
        return f"its agent reported {', '.join(self.hints)}{said}"


class SentBack(Value, frozen=True, kw_only=True):
    """The version that a person last looked at, and did not take."""

    by: str
    commit: str | None
    needs_approval: bool = True
    """False for a pull request, where the rework reaches them by itself."""


HandoverKind = Literal["take", "submit", "checks", "widen", "catch_up", "restore"]


class Handover(Value, frozen=True, kw_only=True):
    """The work goes on with no agent. Its kind says who gets it if the checks fail.

    After `submit` the task is escalated with its clone in place, after `widen` it goes to its agent, and after
    `checks` it fails. `catch_up` takes in what people have pushed to its pull request, and a failure goes to its agent.
    So does one after `restore`, which goes back to the change as it was before its agent tried to mend the findings.
    """

    kind: HandoverKind
    by: str
    commit: str | None = None
    """The work to restore."""
    own_clone: bool = False
    """The clone was made for a person, and no agent has been in its `.git`."""


class Widening(Value, frozen=True, kw_only=True):
    by: str
    at: float
    paths: tuple[str, ...]


class Resolution(Value, frozen=True, kw_only=True):
    """The task was done some other way."""

    by: str
    commit: str | None = None


class Reversal(Value, frozen=True, kw_only=True):
    """Links a landed task and the task that takes it back. Each names the other, and the other's commit."""

    task: str
    commit: str
    by: str
