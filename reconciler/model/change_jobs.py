"""The jobs that work on a change, and what each finds.

A job reports facts: a tree, a conflict, an exit code, files that are in the way. What follows from them is for the
controllers in `controllers/merge/` to decide. Each job is safe to run again after it was killed, except `Propose`.
"""

from typing import Literal, TypeVar

from reconciler.model.change import Blocker, OnBranch, branch_of, candidate_sha
from reconciler.model.effects import SIMULATED, Facts, Job, Outside, Query
from reconciler.model.evidence import CheckRun, Clearance, Comparison, Diffstat, Stage, Violation
from reconciler.model.merge_queue import Batch
from reconciler.model.task import Task, TaskView, change_of, clearance_for, scope_of
from reconciler.spec.compiled import Argv
from reconciler.spec.values import Value, replace

T = TypeVar("T")


class ChangeJob(Job[T], frozen=True, kw_only=True):
    task: TaskView

    @property
    def simulated_commit(self) -> str:
        return f"{SIMULATED} {self.key}"


class Snapshotted(Facts, frozen=True, kw_only=True):
    comparison: Comparison | None = None
    """With the base. None if the task's files were not found."""
    saved: OnBranch | None = None
    """None if nothing was changed."""
    unresolved: tuple[str, ...] = ()
    """Files that still hold conflict markers."""
    blocker: Blocker | None = None


class Snapshot(ChangeJob[Snapshotted], frozen=True, kw_only=True):
    """Take the clone's files as the task's work, compare them with the base, and save them on the task's branch."""

    def preview(self, outside: Outside) -> Snapshotted:
        if not scope_of(self.task).paths:
            return Snapshotted(comparison=Comparison(tree=self.key, diffstat=Diffstat()))
        saved = OnBranch(branch=branch_of(self.task.id), commit=self.simulated_commit)
        return Snapshotted(comparison=Comparison(tree=self.key, diffstat=Diffstat(files=1, added=1)), saved=saved)


class Integrated(Facts, frozen=True, kw_only=True):
    target_sha: str
    holds_candidate: bool = False
    """The change is on the target: as `merge_sha` if that is given, and otherwise as its candidate.

    An earlier landing got further than it could say, or the ledger has been restored from before it.
    """
    conflicts: tuple[str, ...] = ()
    comparison: Comparison | None = None
    merge_sha: str | None = None
    """None if the merge changes nothing, or breaks a rule."""
    clashes: bool = False
    """Whether the work merges onto the tip, but not onto the changes ahead of it."""
    behind: dict[str, "Integrated"] = {}
    """The changes that were stacked on it, in order, by their keys."""


class Integrate(ChangeJob[Integrated], frozen=True, kw_only=True):
    """Merge the work onto the target's tip, and compare the result with that tip."""

    onto: str | None = None
    """A candidate that takes the tip's place."""
    behind: tuple[TaskView, ...] = ()

    def preview(self, outside: Outside) -> Integrated:
        tip, change = self.onto or outside.tip(self.task), change_of(self.task)
        comparison = change.comparison
        if comparison and tip != change.target_sha:
            comparison = replace(comparison, tree=self.key)
        return Integrated(target_sha=tip, comparison=comparison, merge_sha=self.simulated_commit)


class Checked(Facts, frozen=True, kw_only=True):
    checks: tuple[CheckRun, ...] = ()
    """They stop at the first that fails."""
    output: str = ""
    """The end of what that one printed."""
    ran_s: float = 0
    blocker: Blocker | None = None
    names_its_task: bool = False
    """Nothing was run for the batch, since its checks read which task they are for."""


class CheckSpec(Value, frozen=True, kw_only=True):
    """What to check and how. The job's task says only where: in which repository, and in whose sandbox."""

    commit: str
    stage: Stage
    commands: tuple[Argv, ...]
    """They follow `setup`, and have their placeholders filled."""
    flaky_retries: int = 0
    """How often a failure is tried again."""
    target: str | None = None
    """Where the checkout shows the target branch. The default is the commit itself."""
    tree: str | None = None
    """The tree that the scope guard has seen. A commit with another tree is refused."""
    afresh: bool = False
    """`setup` really runs, since whether it passes is part of the question."""
    base: str | None = None
    """The commit without the change. With one, the change is also checked against the tests that the base has."""
    prove: bool = False
    batch: Batch | None = None
    is_stacked: bool = False
    """The commit stands on other changes that have not landed."""

    @property
    def is_for_a_batch(self) -> bool:
        return bool(self.batch and self.batch.commits)


class CheckJob(ChangeJob[Checked], frozen=True, kw_only=True):
    patience_s = 2

    check: CheckSpec

    def preview(self, outside: Outside) -> Checked:
        passed = CheckRun(stage=self.check.stage, tree=self.check.tree or self.key, command=SIMULATED, exit_code=0)
        proof = replace(passed, variant="tests_alone", exit_code=1, failure=SIMULATED)
        return Checked(checks=(passed, proof) if self.check.prove else (passed,))


class Verify(CheckJob, frozen=True, kw_only=True):
    """Run `setup` and `verify`, which a Temporal worker may do for us."""


class Probe(CheckJob, frozen=True, kw_only=True):
    """Run `setup` and `health_probe` on the commit that has landed."""


class Trial(ChangeJob[Checked], frozen=True, kw_only=True):
    """Run `setup` and `verify` on the target's tip. No record owes it: `doctor --trial` starts it, and waits."""


class ProbedFirst(Facts, frozen=True, kw_only=True):
    target_failure: CheckRun | None = None
    mended: bool = False
    """The probe fails on the target, and passes on the candidate."""
    blocker: Blocker | None = None


class ProbeFirst(ChangeJob[ProbedFirst], frozen=True, kw_only=True):
    """Run the health probe on the candidate's parent and, if it fails there, on the candidate."""

    patience_s = 2

    check: CheckSpec
    """The probe of the candidate."""
    parent: str

    def preview(self, outside: Outside) -> ProbedFirst:
        return ProbedFirst()


class LastOutputAt(Query[float], frozen=True, kw_only=True):
    """When the job with this key last printed anything."""

    default_answer = 0


class TargetMoved(Facts, frozen=True, kw_only=True):
    commit: str | None = None
    """Our commit, if it is on the target now."""
    conflicts: bool = False
    blocker: Blocker | None = None


class Land(ChangeJob[TargetMoved], frozen=True, kw_only=True):
    """Move the target to the candidate, unless its tip has moved."""

    def preview(self, outside: Outside) -> TargetMoved:
        outside.move_tip(self.task, self.simulated_commit)
        return TargetMoved(commit=SIMULATED)


class Revert(ChangeJob[TargetMoved], frozen=True, kw_only=True):
    """Land a commit that undoes the change."""

    def preview(self, outside: Outside) -> TargetMoved:
        outside.move_tip(self.task, self.simulated_commit)
        return TargetMoved(commit=SIMULATED)


class Published(Facts, frozen=True, kw_only=True):
    saved: OnBranch
    branch: str
    """On the remote."""
    found: Literal["ours", "complete", "theirs", "gone"] = "ours"
    """What that holds now: our new commit, all of the work already, commits that the work lacks, or nothing."""
    head: str | None = None


class Publish(ChangeJob[Published], frozen=True, kw_only=True):
    """Push the candidate as the task's branch, or on top of what its pull request holds."""

    def preview(self, outside: Outside) -> Published:
        change = change_of(self.task)
        branch = change.saved.branch if change.saved else branch_of(self.task.id)
        saved = OnBranch(branch=branch, commit=candidate_sha(change))
        return Published(saved=saved, branch=branch, head=saved.commit)


class Propose(ChangeJob[str | None], frozen=True, kw_only=True):
    """Run `pr_command`, and give the pull request's address if it printed one."""


class Looked(Facts, frozen=True, kw_only=True):
    head: str | None
    """None if the branch has gone."""
    tip: str
    merged_as: str | None = None
    conflicts: tuple[str, ...] = ()


class LookForMerge(ChangeJob[Looked], frozen=True, kw_only=True):
    """Find the commit with which the pull request's work has reached the target."""

    patience_s = 2

    last_head: str | None = None
    """Its branch as it was last seen, with whatever people had added."""
    is_merged: bool = False
    """The forge says so."""

    def preview(self, outside: Outside) -> Looked:
        return Looked(head=SIMULATED, tip=SIMULATED, merged_as=SIMULATED if outside.people_agree else None)


class Shelved(Facts, frozen=True, kw_only=True):
    saved: OnBranch | None = None
    unsaved: Violation | None = None
    """Work that no branch can hold, for whose sake the clone stays."""
    edits: str = ""
    """Where edits are kept that a person made after the checks, and that are no part of what was delivered."""
    kept: str = ""
    """Where other things are that were in its clones, such as a person's stashes, in words."""


class Shelve(ChangeJob[Shelved], frozen=True, kw_only=True):
    """Remove the clone, once the task's branch is as it should stay."""

    salvage: bool = False
    """Save the clone's files first, since no check has."""
    keep: str | None = None
    """The commit that the branch is to hold."""
    drop_branch: bool = False

    def preview(self, outside: Outside) -> Shelved:
        return Shelved()


class Trim(ChangeJob[None], frozen=True, kw_only=True):
    """Take the dependencies out of the clone of a change that is past its snapshot. Nothing waits for its answer."""

    patience_s = 2


class InTrash(Query[tuple[str, ...]], frozen=True, kw_only=True):
    """The names of large clones that are still to be removed."""

    default_answer = ()


class EmptyTrash(Job[None], frozen=True, kw_only=True):
    patience_s = 0
    background = True

    name: str


class DropSetupCopies(Job[None], frozen=True, kw_only=True):
    """Remove the copies of what `setup` has left, to make room on the disk."""

    patience_s = 2


class BlockerChanged(Query[bool], frozen=True, kw_only=True):
    blocker: Blocker


class ReviewVerdict(Value, frozen=True, kw_only=True):
    verdict: Literal["approve", "reject"] | None
    text: str = ""


class ReviewVerdictOf(Query[ReviewVerdict], frozen=True, kw_only=True):
    """What a finished review says in its own words."""

    default_answer = ReviewVerdict(verdict="approve")

    review: Task


def approver_trailer(task: TaskView, comparison: Comparison | None, clearance: Clearance | None = None) -> str:
    """Who lets a commit of this change land, as its message says. A job has no `clearance` yet, so it is foreseen."""
    if approver := change_of(task).approver:
        return approver
    policy = scope_of(task).merge_policy
    asks = comparison and (comparison.violations or (clearance or clearance_for(task, comparison)).asks)
    return "nobody" if asks else f"policy:{policy}"
