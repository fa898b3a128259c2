"""A pull request that is open, and the looking for its work on the target. It has its change's id."""

from enum import StrEnum

from reconciler.model.base import Record, initial
from reconciler.model.machine import StateMachine


class PullRequestState(StrEnum):
    LOOKING = "looking"
    RESTING = "resting"


class PullRequest(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {PullRequestState.LOOKING: (PullRequestState.RESTING,), PullRequestState.RESTING: (PullRequestState.LOOKING,)}
    )

    state: PullRequestState = initial(PullRequestState.LOOKING)
