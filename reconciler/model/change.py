"""A change: what a task with a scope does to the repository, and the evidence for letting it land.

It has its task's id. It is a `draft` from the task's first admission, so that it is on record before its clone exists
and every ending removes that clone. After a report it makes its way to the target, and it is a draft again if it is
sent back. When the task has an outcome the change is `closed`, and is kept in the task.

`landing`, `probing` and `reverting` cannot be aborted: a cancel waits for them, so that no landing is left half done.
"""

from enum import StrEnum

import msgspec

from reconciler.model.base import LiveRecords, Record, initial
from reconciler.model.evidence import (
    CheckRun,
    Clearance,
    Comparison,
    Diffstat,
    SignOff,
    Violation,
    failure_among,
    failure_with_targets_tests,
    flakiness,
)
from reconciler.model.machine import StateMachine, When
from reconciler.model.merge_queue import MergeQueue
from reconciler.spec.compiled import Scope, digest
from reconciler.spec.values import Value


class ChangeState(StrEnum):
    DRAFT = "draft"
    CHECKING = "checking"
    IN_LINE = "in_line"
    INTEGRATING = "integrating"
    VERIFYING = "verifying"
    REVIEWING = "reviewing"
    AWAITING_APPROVAL = "awaiting_approval"
    LANDING = "landing"
    BLOCKED = "blocked"
    PROBING = "probing"
    REVERTING = "reverting"
    PUBLISHING = "publishing"
    PROPOSING = "proposing"
    OPENING = "opening"
    """The forge is asked for its pull request."""
    AWAITING_MERGE = "awaiting_merge"
    ABORTING = "aborting"
    """Its task was cancelled, and the job that it was waiting for is being ended."""
    CLOSED = "closed"


class Blocker(Value, frozen=True, kw_only=True):
    """Something outside keeps the change from moving on, such as a person's edits or a remote that is down."""

    text: str
    files: dict[str, str] = {}
    """Paths with their signatures. It is worth trying again when one of them changes."""
    tries: int = 1


class OnBranch(Value, frozen=True, kw_only=True):
    branch: str
    commit: str


class Requirements(Value, frozen=True, kw_only=True):
    """What its task's terms demand of it besides the scope guard."""

    verify: bool = False
    review: bool = False


def _passed_the_guard(change: "Change", _: LiveRecords) -> bool:
    """Only a commit that the scope guard has passed goes further."""
    return bool(change.merge_sha and change.comparison and not change.comparison.violations)


def _has_all_evidence(change: "Change", _: LiveRecords) -> bool:
    """A change leaves only with its checks, its review and its approval for that very tree."""
    return change.missing_evidence is None


def _has_the_turn(change: "Change", records: LiveRecords) -> bool:
    """Only the change that holds its queue's turn works on the target."""
    queue = records.get(MergeQueue, change.queue)
    return queue is not None and queue.holder == change.id


def _failed_its_probe(change: "Change", _: LiveRecords) -> bool:
    """Only a landed change whose health probe has failed is reverted."""
    return bool(change.delivered and change.unhealthy)


_S = ChangeState
_LAND = When(_S.LANDING, _passed_the_guard, _has_all_evidence)
_PUBLISH = When(_S.PUBLISHING, _passed_the_guard, _has_all_evidence)
_ASK = When(_S.AWAITING_APPROVAL, _passed_the_guard)
_ONWARD = (When(_S.REVIEWING, _passed_the_guard), _ASK, _LAND, _PUBLISH)
_SETBACKS = (_S.BLOCKED, _S.DRAFT, _S.ABORTING, _S.CLOSED)

HOLDING_THE_TURN = (_S.INTEGRATING, _S.VERIFYING, _S.LANDING, _S.PROBING, _S.REVERTING)
"""For each target, one change at a time is in these states."""


class Change(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            _S.DRAFT: (_S.CHECKING, _S.CLOSED),
            _S.CHECKING: (_S.IN_LINE, _S.BLOCKED, _S.DRAFT, _S.CLOSED),
            _S.IN_LINE: (
                When(_S.INTEGRATING, _has_the_turn),
                When(_S.LANDING, _has_the_turn, *_LAND.conditions),
                When(_S.REVERTING, _has_the_turn, _failed_its_probe),
                _S.CLOSED,
            ),
            _S.INTEGRATING: (When(_S.VERIFYING, _passed_the_guard), *_ONWARD, _S.PROBING, *_SETBACKS),
            _S.VERIFYING: (*_ONWARD, *_SETBACKS),
            _S.REVIEWING: (_S.IN_LINE, _ASK, _PUBLISH, _S.DRAFT, _S.CLOSED),
            _S.AWAITING_APPROVAL: (_S.IN_LINE, _S.CLOSED),
            _S.LANDING: (_S.INTEGRATING, _S.PROBING, _S.BLOCKED, _S.CLOSED),
            _S.BLOCKED: (_S.IN_LINE, _S.CHECKING, _S.CLOSED),
            _S.PROBING: (When(_S.REVERTING, _failed_its_probe), _S.CLOSED),
            _S.REVERTING: (_S.BLOCKED, _S.CLOSED),
            _S.PUBLISHING: (_S.PROPOSING, _S.OPENING, _S.AWAITING_MERGE, _S.BLOCKED, _S.ABORTING, _S.CLOSED),
            _S.PROPOSING: (_S.OPENING, _S.AWAITING_MERGE, _S.ABORTING, _S.CLOSED),
            _S.OPENING: (_S.AWAITING_MERGE, _S.CLOSED),
            _S.AWAITING_MERGE: (_S.CLOSED,),
            _S.ABORTING: (_S.CLOSED,),
            _S.CLOSED: (),
        },
        final=(_S.CLOSED,),
    )

    state: ChangeState = initial(_S.DRAFT)
    queue: str = ""
    """The id of its target's merge queue."""
    requires: Requirements = Requirements()
    dispatched_at: float | None = None
    """When its task or run was asked for. A trailer is made from it, by which a landing is known again."""

    # The work.
    has_clone: bool = False
    """The clone exists, or may."""
    base: str | None = None
    """The commit that the clone began from."""
    conflicts: tuple[str, ...] = ()
    """Files in which the clone began with conflict markers."""
    snapshot_tree: str | None = None
    """The files as the latest attempt left them, once they have been checked."""
    saved: OnBranch | None = None
    """The latest snapshot as a commit on the task's own branch. Its parent is the base that it was made on."""

    # The candidate, and its evidence.
    target_sha: str | None = None
    merge_sha: str | None = None
    """The work merged onto `target_sha`: the commit that is checked, and that lands."""
    comparison: Comparison | None = None
    clearance: Clearance | None = None
    checks: tuple[CheckRun, ...] = ()
    review: SignOff | None = None
    approval: SignOff | None = None
    reviews: int = 0
    """The number in the id of its latest review."""
    rejections: int = 0

    # What has become of it.
    blocker: Blocker | None = None
    aborted_job: str = ""
    published: str | None = None
    """The newest commit of its pull request's branch that the work includes."""
    in_doubt: bool = False
    """A landing broke off, and nobody has looked at the target since."""
    delivered: OnBranch | None = None
    """The commit that landed. Under merge_policy none, the one that was left on the task's branch."""
    revert_sha: str | None = None
    earlier: tuple[str, ...] = ()
    """What it landed and reverted before its task was retried."""

    @property
    def subject_id(self) -> tuple[str, str]:
        return "task", self.id

    @property
    def shown_state(self) -> str | None:
        return _SHOWN_AS.get(self.state, self.state)

    @property
    def violations(self) -> tuple[Violation, ...]:
        return self.comparison.violations if self.comparison else ()

    @property
    def diffstat(self) -> Diffstat | None:
        return self.comparison and self.comparison.diffstat

    @property
    def rule(self) -> str:
        if self._may_not_grade_itself:
            return "tiered: it changes what decides its checks"
        if self._may_be_unchecked:
            return "its checks may not have seen it"
        return self.clearance.rule if self.clearance else ""

    @property
    def evidence(self) -> list[CheckRun]:
        """Whatever was run for the candidate's tree."""
        tree = self.comparison and self.comparison.tree
        return [check for check in self.checks if check.tree == tree]

    @property
    def _may_not_grade_itself(self) -> bool:
        distrusted = self.clearance and not (self.clearance.asks or self.clearance.trusts_own_tests)
        return bool(distrusted and failure_with_targets_tests(self.evidence))

    @property
    def _leak(self) -> str | None:
        return next((check.leak for check in self.verification if check.leak), None)

    @property
    def _may_be_unchecked(self) -> bool:
        return bool(self.clearance and not (self.clearance.asks or self.clearance.hands_over) and self._leak)

    @property
    def caveats(self) -> list[str]:
        """What whoever relies on its checks should know."""
        own = failure_with_targets_tests(self.evidence)
        graded = own and f"it passes only with its own version of {own.restored}; with the target's, {own.failure}"
        leak = self._leak and f"with no sandbox, its checks could read the operator's checkout: {self._leak}"
        return list(filter(None, (flakiness(self.evidence), graded, leak)))

    @property
    def approver(self) -> str | None:
        return self._signer(self.approval)

    @property
    def reviewer(self) -> str | None:
        return self._signer(self.review)

    def _signer(self, sign_off: SignOff | None) -> str | None:
        return sign_off.by if sign_off and sign_off.tree == self.snapshot_tree else None

    @property
    def verification(self) -> list[CheckRun]:
        """The runs of `verify` on the candidate's tree."""
        return [check for check in self.evidence if check.stage == "verify" and check.decides]

    @property
    def missing_evidence(self) -> ChangeState | None:
        """The state in which it gets the first thing that it lacks. A person's approval stands in for a review."""
        runs = self.verification
        if self.requires.verify and (not runs or any(check.failure for check in runs)):
            return _S.VERIFYING
        if self.approver:
            return None
        if self.requires.review and not self.reviewer:
            return _S.REVIEWING
        asks = self.clearance is None or self.clearance.asks or self._may_not_grade_itself or self._may_be_unchecked
        return _S.AWAITING_APPROVAL if asks else None

    @property
    def unhealthy(self) -> str | None:
        """How the health probe failed, if it did."""
        failed = failure_among(self.checks)
        return f"the health probe {failed.failure}" if self.delivered and failed else None

    def reopened(self) -> "Change":
        """For a retry. The work and what the guard found stay, and whatever was granted must be earned again."""
        return Change(
            id=self.id,
            state=_S.CLOSED,
            has_clone=self.has_clone,
            base=self.base,
            conflicts=self.conflicts,
            snapshot_tree=self.snapshot_tree,
            saved=self.saved,
            comparison=self.comparison if self.violations else None,
            reviews=self.reviews,
            published=self.published,
            earlier=(*self.earlier, *filter(None, (self.delivered and self.delivered.commit, self.revert_sha))),
        )


_SHOWN_AS: dict[ChangeState, str | None] = {
    _S.DRAFT: None,
    _S.OPENING: "proposing",
    _S.ABORTING: "stopping",
    _S.CLOSED: None,
}


def branch_of(task_id: str) -> str:
    # An id may end in a way that git keeps for itself.
    return f"reconcile/{task_id}{'_' if task_id.endswith(('.', '.lock')) else ''}"


def scope_hash(scope: Scope | None) -> str:
    return digest(msgspec.json.encode(scope, order="sorted").decode())


def candidate_sha(change: Change) -> str:
    if change.merge_sha is None:
        raise ValueError(f"{change.id} has no candidate")
    return change.merge_sha


def delivered_sha(change: Change) -> str:
    if change.delivered is None:
        raise ValueError(f"{change.id} has not landed")
    return change.delivered.commit
