"""A task's pull request: what is known of it, and its life from being opened until it is merged or closed.

The task keeps what is known, since that must outlast a revision, a retry and the archive. The record `PullRequest` has
the task's id, and lives while somebody may still merge it. It goes on through a revision, so that a merge in the middle
of one is seen.
"""

from enum import StrEnum
from typing import Literal

from reconciler.config.values import Value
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
    rounds: int = 0
    """How often the forge's feedback has gone back to the agent."""
    seen: tuple[str, ...] = ()
    """The keys of the feedback that has been dealt with."""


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
