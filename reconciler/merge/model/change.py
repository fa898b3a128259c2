"""A change: what a task with a scope does to the repository, and the evidence for letting it land.

It has its task's id. It is a `draft` from the task's first admission, so that it is on record before its clone exists
and every ending removes that clone. After a report it makes its way to the target, and it is a draft again if it is
sent back. When the task has an outcome the change is `closed`, and is kept in the task.

The change owns its snapshot and its evidence, and hands the last steps to other records: a `Landing` moves the target,
and a `PullRequest` is opened and watched. Its place in the merge queue is its `QueueEntry`.
"""

from enum import StrEnum

from reconciler.checks.model.evidence import (
    FINDINGS_RULE,
    NOT_LOOKED_FOR,
    TEST_GONE,
    CheckRun,
    Clearance,
    Comparison,
    Diffstat,
    Finding,
    SignOff,
    Stage,
    TestEvidence,
    Violation,
    failure_among,
    failure_with_targets_tests,
    flakiness,
)
from reconciler.checks.model.exam import ExamResult
from reconciler.config.compiled import EvidenceLevel
from reconciler.config.values import Value
from reconciler.core.machine import StateMachine, When
from reconciler.core.record import LiveRecords, Record, initial
from reconciler.merge.model.queue import MergeQueue, QueueEntry
from reconciler.tasks.model.report import Failure


class ChangeState(StrEnum):
    DRAFT = "draft"
    AWAITING_EXAM = "awaiting_exam"
    """Its examiner is still at work. No snapshot is taken until then, since every clone can read the objects of one."""
    CHECKING = "checking"
    """The scope guard looks at its files."""
    IN_LINE = "in_line"
    INTEGRATING = "integrating"
    """Its work is being merged onto the target, or onto the change ahead of it."""
    STACKED = "stacked"
    """Its commit is on the queue's stack, and waits for a run of the checks or for the changes ahead of it."""
    VERIFYING = "verifying"
    SUSPECT = "suspect"
    """Its checks have failed, and it is not yet known whose fault that is."""
    REVIEWING = "reviewing"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_DEPENDENCY = "awaiting_dependency"
    """It lacks nothing but that the change on which it was made should land."""
    LANDING = "landing"
    """A `Landing` has the say: its own, or that of the last change of its batch."""
    PUBLISHING = "publishing"
    """Its branch is pushed, and then its `PullRequest` is opened."""
    AWAITING_MERGE = "awaiting_merge"
    BLOCKED = "blocked"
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


class Suspicion(Value, frozen=True, kw_only=True):
    """A failure that will cost an attempt, unless the target fails by itself."""

    stage: Stage | None
    """What to run on the target. None if the target could be no excuse."""
    failure: Failure
    feedback: str = ""


class OnBranch(Value, frozen=True, kw_only=True):
    branch: str
    commit: str


class Footing(Value, frozen=True, kw_only=True):
    """A dependency's change that has not landed, and on top of which a change is made and checked."""

    task: str
    commit: str
    tree: str
    """The tree of that commit. When the change has another one, it has been revised or has moved."""


class Requirements(Value, frozen=True, kw_only=True):
    """What its task's terms demand of it besides the scope guard."""

    verify: bool = False
    review: bool = False
    replaces_verify: bool = False
    """The task's own `verify` stands in for the repository's."""
    keeps_tests: bool = True
    """It is held to the target's tests. A revert is not, unless a person has edited it."""


def passed_the_guard(change: "Change", _: LiveRecords) -> bool:
    """Only a commit that the scope guard has passed goes further."""
    return bool(change.merge_sha and change.comparison and not change.comparison.violations)


def has_all_evidence(change: "Change", _: LiveRecords) -> bool:
    """A change leaves only with its checks, its review and its approval for that very tree."""
    return change.missing_evidence is None


def has_the_turn(change: "Change", records: LiveRecords) -> bool:
    """A change moves the target only in its turn: first on the stack, or with all ahead of it in its batch."""
    queue = records.get(MergeQueue, change.queue)
    if queue is None or change.id not in queue.stack:
        return False
    return all(records.need(Change, name).is_batched for name in queue.stack[: queue.stack.index(change.id)])


def _is_covered_if_batched(change: "Change", records: LiveRecords) -> bool:
    """A change lands untested only with its review and approval, and inside a batch that has passed."""
    if change.entry.cover is None:
        return True  # It gets a `Landing`, whose table has the conditions.
    last = records.get(Change, change.entry.cover.task)
    batch = last.entry.batch if last and last.missing_evidence is None else None
    return bool(batch and change.merge_sha in batch.commits) and change.missing_sign_off is None


_S = ChangeState
_ALTERED = Finding(
    rule="pushed_since_checks",
    text="somebody else has pushed to its pull request since, and our checks and figures leave that out",
)

ON_THE_STACK = (_S.INTEGRATING, _S.STACKED, _S.VERIFYING, _S.SUSPECT, _S.LANDING)
"""A change in any other state has left its queue's stack."""


class Change(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            _S.DRAFT: (_S.AWAITING_EXAM, _S.CHECKING, _S.SUSPECT, _S.CLOSED),
            _S.AWAITING_EXAM: (_S.CHECKING, _S.CLOSED),
            _S.CHECKING: (_S.IN_LINE, _S.BLOCKED, _S.DRAFT, _S.CLOSED),
            _S.IN_LINE: (
                _S.INTEGRATING,
                When(_S.STACKED, passed_the_guard),
                When(_S.LANDING, has_the_turn),
                _S.BLOCKED,
                _S.CLOSED,
            ),
            _S.INTEGRATING: (
                _S.STACKED,
                When(_S.VERIFYING, passed_the_guard),
                When(_S.REVIEWING, passed_the_guard),
                When(_S.AWAITING_APPROVAL, passed_the_guard),
                When(_S.AWAITING_DEPENDENCY, passed_the_guard),
                When(_S.PUBLISHING, passed_the_guard, has_all_evidence),
                _S.LANDING,  # The target holds it already, and its health probe is still to run.
                _S.IN_LINE,
                _S.BLOCKED,
                _S.DRAFT,
                _S.CLOSED,
            ),
            _S.STACKED: (
                _S.STACKED,  # Another change's run begins, and covers it.
                When(_S.VERIFYING, passed_the_guard),
                When(_S.REVIEWING, passed_the_guard),
                When(_S.AWAITING_APPROVAL, passed_the_guard),
                When(_S.LANDING, has_the_turn, passed_the_guard, _is_covered_if_batched),
                _S.IN_LINE,
                _S.BLOCKED,
                _S.DRAFT,
                _S.CLOSED,
            ),
            _S.VERIFYING: (
                _S.STACKED,
                _S.SUSPECT,
                When(_S.REVIEWING, passed_the_guard),
                When(_S.AWAITING_APPROVAL, passed_the_guard),
                When(_S.AWAITING_DEPENDENCY, passed_the_guard),
                When(_S.PUBLISHING, passed_the_guard, has_all_evidence),
                _S.IN_LINE,
                _S.BLOCKED,
                _S.DRAFT,
                _S.CLOSED,
            ),
            _S.SUSPECT: (When(_S.VERIFYING, passed_the_guard), _S.IN_LINE, _S.BLOCKED, _S.DRAFT, _S.CLOSED),
            _S.REVIEWING: (
                When(_S.AWAITING_APPROVAL, passed_the_guard),
                When(_S.AWAITING_DEPENDENCY, passed_the_guard),
                When(_S.PUBLISHING, passed_the_guard, has_all_evidence),
                _S.IN_LINE,
                _S.DRAFT,
                _S.CLOSED,
            ),
            _S.AWAITING_APPROVAL: (_S.IN_LINE, _S.CLOSED),
            _S.AWAITING_DEPENDENCY: (_S.IN_LINE, _S.CLOSED),
            _S.LANDING: (_S.IN_LINE, _S.BLOCKED, _S.CLOSED),
            _S.PUBLISHING: (_S.AWAITING_MERGE, _S.BLOCKED, _S.CLOSED),
            _S.AWAITING_MERGE: (_S.CLOSED,),
            _S.BLOCKED: (_S.IN_LINE, _S.CHECKING, _S.SUSPECT, _S.DRAFT, _S.CLOSED),
            _S.CLOSED: (),
        },
        final=(_S.CLOSED,),
        working=(_S.CHECKING, _S.INTEGRATING, _S.VERIFYING, _S.PUBLISHING),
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
    footing: Footing | None = None
    stood_on: str | None = None
    """The last task that was its footing. This stays when the footing has gone."""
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
    tests: TestEvidence | None = None
    may_mend: bool = False
    """Whether its agent is still to be told of the findings that it can mend."""
    review: SignOff | None = None
    approval: SignOff | None = None
    reviews: int = 0
    """The number in the id of its latest review."""
    rejections: int = 0

    # Its way through the queue.
    entry: QueueEntry = QueueEntry()
    suspicion: Suspicion | None = None
    lost_races: int = 0
    """How often it has gone back to its agent for a conflict with what had landed meanwhile."""
    contested: tuple[str, ...] = ()
    """The files of the latest such conflict."""

    # What has become of it.
    blocker: Blocker | None = None
    published: str | None = None
    """The newest commit of its pull request's branch that the work includes."""
    is_altered: bool = False
    """Somebody else has pushed to that branch since the checks."""
    is_pushed: bool = False
    """Its branch is on the remote, and its `PullRequest` has the say until that is open."""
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
        match self.state:
            case _S.DRAFT | _S.CLOSED:
                return None
            case _S.LANDING:
                return self.state if self.is_batched else None
            case _S.PUBLISHING:
                return None if self.is_pushed else self.state
            case _S.STACKED:
                return _S.VERIFYING if self.entry.run_begun else _S.INTEGRATING
            case _S.SUSPECT | _S.AWAITING_EXAM:
                return _S.VERIFYING
            case _:
                return self.state

    @property
    def owes_job(self) -> bool:
        return super().owes_job and not self.is_pushed

    @property
    def job_queue(self) -> str:
        return self.queue if self.requires.verify and self.state in ON_THE_STACK else ""

    @property
    def is_batched(self) -> bool:
        """Whether it was verified as part of a batch, and lands when the batch's last change does."""
        return self.state is _S.LANDING and self.entry.cover is not None

    @property
    def violations(self) -> tuple[Violation, ...]:
        return self.comparison.violations if self.comparison else ()

    @property
    def diffstat(self) -> Diffstat | None:
        return self.comparison and self.comparison.diffstat

    @property
    def rule(self) -> str:
        return self._objection or (self.clearance.rule if self.clearance else "")

    @property
    def _objection(self) -> str | None:
        """Why a person is asked after all, for what has come out since its policy cleared it."""
        clearance, tests = self.clearance, self.test_evidence
        if clearance is None or clearance.asks:
            return None
        if not clearance.trusts_own_tests and failure_with_targets_tests(self.evidence):
            return "tiered: it changes what decides its checks"
        if not clearance.hands_over and self._leak:
            return "its checks may not have seen it"
        if not clearance.trusts_own_tests and self.findings:
            return FINDINGS_RULE
        if tests or self.verification:
            return (tests or NOT_LOOKED_FOR).shortfall(clearance.min_level)
        return None

    @property
    def test_evidence(self) -> TestEvidence | None:
        """What its tests show about the candidate's very tree."""
        return self.tests if self.tests and self.comparison and self.tests.tree == self.comparison.tree else None

    @property
    def exam_result(self) -> ExamResult | None:
        return self.test_evidence and self.test_evidence.exam

    @property
    def level(self) -> EvidenceLevel:
        if not (self.requires.verify and (self.is_verified or self.entry.cover)):
            return "unchecked"
        return (self.test_evidence or NOT_LOOKED_FOR).level

    @property
    def findings(self) -> tuple[Finding, ...]:
        doubts = self.review.doubts if self.review and self.reviewer else ()
        of_tests = self.test_evidence.all_findings if self.test_evidence else ()
        return (
            *([_ALTERED] if self.is_altered else []),
            *(finding for finding in of_tests if self.requires.keeps_tests or finding.rule != TEST_GONE),
            *(self.comparison.findings if self.comparison else ()),
            *(Finding(rule="reviewer_doubt", text=f"its reviewer approved, with a doubt: {doubt}") for doubt in doubts),
        )

    @property
    def evidence(self) -> list[CheckRun]:
        """Whatever was run for the candidate's tree."""
        tree = self.comparison and self.comparison.tree
        return [check for check in self.checks if check.tree == tree]

    @property
    def _leak(self) -> str | None:
        return next((check.leak for check in self.verification if check.leak), None)

    @property
    def caveats(self) -> list[str]:
        """What whoever relies on its checks should know."""
        own = failure_with_targets_tests(self.evidence)
        graded = own and f"it passes only with its own version of {own.restored}; with the target's, {own.failure}"
        leak = self._leak and f"its checks could read the operator's checkout: {self._leak}"
        covered_by = self.entry.cover
        cover = covered_by and f"it was not tested alone, but with {covered_by.task} at {covered_by.commit[:12]}"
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
        """What it lacks besides its checks. A person's approval stands in for the mending and for a review."""
        last = _S.AWAITING_DEPENDENCY if self.footing else None
        if self.approver:
            return last
        if self.may_mend and any(finding.mendable for finding in self.findings):
            return _S.DRAFT
        if self.requires.review and not self.reviewer:
            return _S.REVIEWING
        asks = self.clearance is None or self.clearance.asks or self._objection
        return _S.AWAITING_APPROVAL if asks else last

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
            footing=self.footing,
            stood_on=self.stood_on,
            conflicts=self.conflicts,
            snapshot_tree=self.snapshot_tree,
            saved=self.saved,
            comparison=self.comparison if self.violations else None,
            reviews=self.reviews,
            published=self.published,
            earlier=(*self.earlier, *filter(None, (self.delivered and self.delivered.commit, self.revert_sha))),
        )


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
