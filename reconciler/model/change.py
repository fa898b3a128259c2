"""A change: what a task with a scope does to the repository, and the evidence for letting it land.

It has its task's id. It is a `draft` from the task's first admission, so that it is on record before its clone exists
and every ending removes that clone. After a report it makes its way to the target, and it is a draft again if it is
sent back. When the task has an outcome the change is `closed`, and is kept in the task.

`landing` and `reverting` cannot be aborted: a cancel waits for their answers, so that no landing is left half done.
"""

from enum import StrEnum

from reconciler.model.base import LiveRecords, Record, initial
from reconciler.model.evidence import (
    CheckRun,
    Clearance,
    Comparison,
    Diffstat,
    SignOff,
    Stage,
    Violation,
    failure_among,
    failure_with_targets_tests,
    flakiness,
)
from reconciler.model.machine import StateMachine, When
from reconciler.model.merge_queue import MergeQueue
from reconciler.model.report import Failure
from reconciler.spec.values import Value


class ChangeState(StrEnum):
    DRAFT = "draft"
    CHECKING = "checking"
    IN_LINE = "in_line"
    INTEGRATING = "integrating"
    UNTESTED = "untested"
    """The change is on its queue's stack, and no run has begun for it."""
    VERIFYING = "verifying"
    STACKED = "stacked"
    """The change is on the stack, and has passed or shares another change's run."""
    SUSPECT = "suspect"
    """Its checks have failed, and it is not yet known whose fault that is."""
    REVIEWING = "reviewing"
    AWAITING_APPROVAL = "awaiting_approval"
    PROBING_FIRST = "probing_first"
    """The health probe runs on the target, so that it is not reverted for what was wrong before."""
    LANDING = "landing"
    BATCHED = "batched"
    """The change was verified as part of a batch, and lands when the batch's last change does."""
    BLOCKED = "blocked"
    PROBING = "probing"
    REVERTING = "reverting"
    PUBLISHING = "publishing"
    PROPOSING = "proposing"
    OPENING = "opening"
    """The forge is asked for its pull request."""
    AWAITING_MERGE = "awaiting_merge"
    CLOSED = "closed"


class Blocker(Value, frozen=True, kw_only=True):
    """Something outside keeps the change from moving on, such as a person's edits or a remote that is down."""

    text: str
    files: dict[str, str] = {}
    """Paths with their signatures. It is worth trying again when one of them changes."""
    tries: int = 1
    tip: str | None = None
    """The id of the `BaselineCheck` that says when the target passes again."""
    log: str = ""
    """The key of the job whose log shows the target's failure."""


class Batch(Value, frozen=True, kw_only=True):
    """The changes just ahead of one, which its run covers or its landing takes along."""

    base: str
    """The parent of the first."""
    commits: tuple[str, ...]


class Cover(Value, frozen=True, kw_only=True):
    """The later commit whose run stood for one that was not tested alone."""

    task: str
    commit: str


class Suspicion(Value, frozen=True, kw_only=True):
    """A failure that will cost an attempt, unless the target fails by itself."""

    stage: Stage | None
    """What to run on the target. None if the target could be no excuse."""
    failure: Failure
    feedback: str = ""


class OnBranch(Value, frozen=True, kw_only=True):
    branch: str
    commit: str


class Requirements(Value, frozen=True, kw_only=True):
    """What its task's terms demand of it besides the scope guard."""

    verify: bool = False
    review: bool = False
    replaces_verify: bool = False
    """The task's own `verify` stands in for the repository's."""


def _passed_the_guard(change: "Change", _: LiveRecords) -> bool:
    """Only a commit that the scope guard has passed goes further."""
    return bool(change.merge_sha and change.comparison and not change.comparison.violations)


def _has_all_evidence(change: "Change", _: LiveRecords) -> bool:
    """A change leaves only with its checks, its review and its approval for that very tree."""
    return change.missing_evidence is None


def _has_the_turn(change: "Change", records: LiveRecords) -> bool:
    """A change moves the target only in its turn: first on the stack, or with all ahead of it riding along."""
    queue = records.get(MergeQueue, change.queue)
    if queue is None or change.id not in queue.stack:
        return False
    ahead = [records.need(Change, name) for name in queue.stack[: queue.stack.index(change.id)]]
    return all(other.state is ChangeState.BATCHED and other.cover for other in ahead)


def _is_covered(change: "Change", records: LiveRecords) -> bool:
    """A change lands untested only with its review and approval, and inside a batch that has passed."""
    cover = change.cover and records.get(Change, change.cover.task)
    passed = cover and cover.missing_evidence is None and cover.batch and change.merge_sha in cover.batch.commits
    return bool(passed) and change.missing_sign_off is None


def _failed_its_probe(change: "Change", _: LiveRecords) -> bool:
    """Only a landed change whose health probe has failed is reverted."""
    return bool(change.delivered and change.unhealthy)


_S = ChangeState
_LAND = When(_S.LANDING, _has_the_turn, _passed_the_guard, _has_all_evidence)
_PUBLISH = When(_S.PUBLISHING, _passed_the_guard, _has_all_evidence)
_ASK = When(_S.AWAITING_APPROVAL, _passed_the_guard)
_VERIFY = When(_S.VERIFYING, _passed_the_guard)
_ONWARD = (When(_S.REVIEWING, _passed_the_guard), _ASK, _S.IN_LINE)
_RIDE = When(_S.BATCHED, _has_the_turn, _passed_the_guard, _is_covered)
_FROM_THE_STACK = (_VERIFY, *_ONWARD, _S.PROBING_FIRST, _LAND, _S.BLOCKED, _S.CLOSED)
_SETBACKS = (_S.BLOCKED, _S.DRAFT, _S.CLOSED)

ON_THE_STACK = (
    *(_S.INTEGRATING, _S.UNTESTED, _S.VERIFYING, _S.STACKED, _S.SUSPECT),
    *(_S.PROBING_FIRST, _S.LANDING, _S.BATCHED, _S.PROBING, _S.REVERTING),
)
"""A change in any other state has left its queue's stack."""


class Change(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            _S.DRAFT: (_S.CHECKING, _S.SUSPECT, _S.CLOSED),
            _S.CHECKING: (_S.IN_LINE, _S.BLOCKED, _S.DRAFT, _S.CLOSED),
            _S.IN_LINE: (
                _S.INTEGRATING,
                When(_S.UNTESTED, _passed_the_guard),
                _LAND,
                When(_S.REVERTING, _has_the_turn, _failed_its_probe),
                _S.BLOCKED,
                _S.CLOSED,
            ),
            _S.INTEGRATING: (_S.UNTESTED, _VERIFY, *_ONWARD, _PUBLISH, _S.PROBING, *_SETBACKS),
            _S.UNTESTED: (_S.STACKED, *_FROM_THE_STACK),
            _S.VERIFYING: (_S.STACKED, _S.SUSPECT, *_ONWARD, _PUBLISH, *_SETBACKS),
            _S.STACKED: (_RIDE, *_FROM_THE_STACK),
            _S.SUSPECT: (_VERIFY, _S.IN_LINE, _S.BLOCKED, _S.DRAFT, _S.CLOSED),
            _S.REVIEWING: (_S.IN_LINE, _ASK, _PUBLISH, _S.DRAFT, _S.CLOSED),
            _S.AWAITING_APPROVAL: (_S.IN_LINE, _S.CLOSED),
            _S.PROBING_FIRST: (_LAND, _S.BLOCKED, _S.CLOSED),
            _S.LANDING: (_S.IN_LINE, _S.PROBING, _S.BLOCKED, _S.CLOSED),
            _S.BATCHED: (_S.IN_LINE, _S.BLOCKED, _S.CLOSED),
            _S.BLOCKED: (_S.IN_LINE, _S.CHECKING, _S.SUSPECT, _S.DRAFT, _S.CLOSED),
            _S.PROBING: (When(_S.REVERTING, _failed_its_probe), _S.CLOSED),
            _S.REVERTING: (_S.BLOCKED, _S.CLOSED),
            _S.PUBLISHING: (_S.PROPOSING, _S.OPENING, _S.AWAITING_MERGE, _S.BLOCKED, _S.CLOSED),
            _S.PROPOSING: (_S.OPENING, _S.AWAITING_MERGE, _S.CLOSED),
            _S.OPENING: (_S.AWAITING_MERGE, _S.CLOSED),
            _S.AWAITING_MERGE: (_S.CLOSED,),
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

    # Its way through the queue.
    place: int = 0
    """The number of the commit with which it lined up. The lowest goes first."""
    lined_up_at: float = 0
    onto: str | None = None
    """The candidate ahead that it is merged onto. None for the tip."""
    clashes_with: str | None = None
    """Another change, which keeps this one off the stack for as long as it is there itself."""
    batch: Batch | None = None
    cover: Cover | None = None
    suspicion: Suspicion | None = None
    setbacks: int = 0
    """How often it has lost its turn, to a target that moved or for a run that took too long."""
    lost_races: int = 0
    """How often it has gone back to its agent for a conflict with what had landed meanwhile."""
    contested: tuple[str, ...] = ()
    """The files of the latest such conflict."""

    # What has become of it.
    blocker: Blocker | None = None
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
        leak = self._leak and f"its checks could read the operator's checkout: {self._leak}"
        cover = self.cover and f"it was not tested alone, but with {self.cover.task} at {self.cover.commit[:12]}"
        replaced = self.requires.replaces_verify and "its task's own verify ran in place of the repository's"
        return [caveat for caveat in (flakiness(self.evidence), graded, leak, cover, replaced) if caveat]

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
    def is_verified(self) -> bool:
        """Its very tree has passed, or nothing is asked of it."""
        runs = self.verification
        return not self.requires.verify or (bool(runs) and not any(check.failure for check in runs))

    @property
    def missing_evidence(self) -> ChangeState | None:
        """The state in which it gets the first thing that it lacks."""
        return self.missing_sign_off if self.is_verified else _S.VERIFYING

    @property
    def missing_sign_off(self) -> ChangeState | None:
        """A person's approval stands in for a review."""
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
        """The change for a retry.

        The work and what the guard found stay, and whatever was granted must be earned again.
        """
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
    _S.CLOSED: None,
    _S.UNTESTED: _S.INTEGRATING,
    **dict.fromkeys((_S.STACKED, _S.SUSPECT, _S.PROBING_FIRST), _S.VERIFYING),
    _S.BATCHED: _S.LANDING,
}


def branch_of(task_id: str) -> str:
    # An id may end in a way that git keeps for itself.
    return f"reconcile/{task_id}{'_' if task_id.endswith(('.', '.lock')) else ''}"


def candidate_sha(change: Change) -> str:
    if change.merge_sha is None:
        raise ValueError(f"{change.id} has no candidate")
    return change.merge_sha


def delivered_sha(change: Change) -> str:
    if change.delivered is None:
        raise ValueError(f"{change.id} has not landed")
    return change.delivered.commit
