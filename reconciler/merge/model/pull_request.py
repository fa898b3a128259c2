"""A task's pull request: what is known of it, and its life from being opened until it is merged or closed.

The task keeps what is known, since that must outlast a revision, a retry and the archive. The record `PullRequest` has
the task's id, and lives while somebody may still merge it. It goes on through a revision, so that a merge in the middle
of one is seen.
"""

from enum import StrEnum
from typing import Literal

from reconciler.config.guards.text import count, one_line
from reconciler.config.values import Value, replace
from reconciler.core.machine import StateMachine, When
from reconciler.core.record import LiveRecords, Record, initial

OpenState = Literal["open", "merged", "closed"]


class OnForge(Value, frozen=True, kw_only=True):
    """An issue or a pull request. Its number means nothing once the settings name another repository."""

    forge: str
    number: int


class FromIssue(OnForge, frozen=True, kw_only=True):
    url: str
    label: str


class CiState(Value, frozen=True, kw_only=True):
    """What the forge's checks say of a pull request's newest commit, by their names."""

    passed: int = 0
    failed: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    cancelled: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    """Those of the failed ones that fail on the target too."""

    @property
    def is_green(self) -> bool:
        """No result yet is not a pass."""
        return bool(self.passed) and not (self.failed or self.pending or self.cancelled)

    def in_words(self, target: str) -> str:
        if self.failed:
            excuse = f" ({_listed(self.excused)} fails on {target} too)" if self.excused else ""
            return f"CI is red: {_listed(self.failed)} failed{excuse}"
        if self.pending:
            return f"CI is pending: {_listed(self.pending)}"
        if self.cancelled:
            return f"CI did not finish: {_listed(self.cancelled)} was cancelled"
        return f"CI is green ({count(self.passed, 'check')})" if self.passed else "CI is pending: no result yet"


def _listed(names: tuple[str, ...]) -> str:
    return one_line(", ".join(names), 200)


def unheard_in_words(logins: tuple[str, ...]) -> str:
    return (
        f"comments by {_listed(logins)} do not reach its agent. Reply to a finding to send it, or add the login to "
        "forge.trusted_bots (a person's to forge.trusted)"
    )


class Held(Value, frozen=True, kw_only=True):
    """Feedback that asks for a round when none can be had. It goes with the round that a person grants."""

    keys: tuple[str, ...]
    why: str
    feedback: str | None = None
    """The digest of what the agent is to be told of failed checks and conflicts."""


class RoundReport(Value, frozen=True, kw_only=True):
    """What a round has come to, for one comment on the pull request."""

    key: str
    said: str = ""
    """By its agent."""
    commit: str | None = None
    """None if nothing was pushed."""
    paths: tuple[str, ...] = ()
    ending: str | None = None
    """The outcome of its task, if the round ended with that."""
    is_overtaken: bool = False
    """The pull request was merged without its work."""
    is_withheld: bool = False
    """Somebody has asked for it, and it could not begin."""


class PullRequestInfo(Value, frozen=True, kw_only=True):
    branch: str
    """On the remote."""
    pushed: str
    """The commit that we pushed last."""
    state: OpenState | None = None
    """None while the branch is pushed, and no pull request has been opened for it."""
    url: str | None = None
    on_forge: OnForge | None = None
    revised: bool = False
    """Its branch holds more than our one commit."""
    lacks_revision: bool = False
    """The task's latest work came too late to be part of its merge."""
    rounds: int = 0
    """How often the forge's feedback has gone back to the agent."""
    seen: tuple[str, ...] = ()
    """The keys of the feedback that has been dealt with."""
    held: Held | None = None

    # Where it stands, for `status`.
    news: str = "its pull request is open"
    """What we last did to it."""
    ci: CiState | None = None
    """None if no check has ever been seen on it."""
    is_dropped: bool = False
    """The forge's merge queue has let go of it, and nothing was pushed since."""
    comments: tuple[str, ...] = ()
    """The beginnings of the latest trusted comments that wait for its next round."""
    unheard: tuple[str, ...] = ()
    """Who has commented on it, and is not trusted."""

    # What we owe to its page.
    summary: str = ""
    """What the agent said of the work that was pushed last. An answer that changed nothing is no part of it."""
    in_round: bool = False
    """It has gone back to its agent, and there is no report of that yet."""
    reports: tuple[RoundReport, ...] = ()
    """Those that have yet to be posted."""
    described: str = ""
    """The digest of our part of its description."""
    asked: str = ""
    """The fingerprint of the agent's last question that was posted."""

    @property
    def looks_ready(self) -> bool:
        """Whether nothing that we know of speaks against merging it."""
        return (self.ci is None or self.ci.is_green) and not (self.held or self.is_dropped)

    def sent_to_agent(self) -> "PullRequestInfo":
        """As it is when a round begins, which takes along all that was waiting for one."""
        seen = tuple(dict.fromkeys((*self.seen, *(self.held.keys if self.held else ()))))
        return replace(self, seen=seen, held=None, comments=(), in_round=self.state == "open")


class PullRequestState(StrEnum):
    NEW = "new"
    PROPOSING = "proposing"
    """`pr_command` is running."""
    OPENING = "opening"
    """The forge is asked for the pull request."""
    LOOKING = "looking"
    RESTING = "resting"
    MERGED = "merged"
    """Its task is on its way to `done`."""


def _names_a_commit(pull_request: "PullRequest", _: LiveRecords) -> bool:
    """A merge is known by its commit."""
    return pull_request.merged_as is not None


_S = PullRequestState


class PullRequest(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            _S.NEW: (_S.PROPOSING, _S.OPENING, _S.LOOKING),
            _S.PROPOSING: (_S.OPENING, _S.LOOKING),
            _S.OPENING: (_S.LOOKING,),
            _S.LOOKING: (_S.RESTING, When(_S.MERGED, _names_a_commit)),
            _S.RESTING: (_S.LOOKING,),
            _S.MERGED: (),
        },
        working=(_S.PROPOSING, _S.LOOKING),
    )

    state: PullRequestState = initial(_S.NEW)
    repository: str = ""
    """That of its task, which may be in the archive by now."""
    head: str | None = None
    tip: str | None = None
    """Its branch and the target, as git last saw them."""
    conflicts: tuple[str, ...] = ()
    """Between those two."""
    merged_as: str | None = None
    """The forge may name it before git has seen it."""

    @property
    def subject_id(self) -> tuple[str, str]:
        return "task", self.id

    @property
    def shown_state(self) -> str | None:
        return _S.PROPOSING if self.state in (_S.PROPOSING, _S.OPENING) else None
