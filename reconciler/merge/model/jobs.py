"""The jobs that work on a change, and what each finds.

A job reports facts: a tree, a conflict, an exit code, files that are in the way. What follows from them is for the
controllers to decide. Each job is safe to run again after it was killed, except `Propose`.
"""

from typing import Literal, TypeVar

from reconciler.checks.model.evidence import Comparison, Diffstat, Violation
from reconciler.config.compiled import Argv
from reconciler.config.terms import Target
from reconciler.config.values import Value, replace
from reconciler.core.effects import SIMULATED, Facts, Job, Outside, Query
from reconciler.merge.model.change import Blocker, OnBranch, branch_of, candidate_sha
from reconciler.merge.model.work import Work
from reconciler.tasks.model.task import Task

T = TypeVar("T")


class ChangeJob(Job[T], frozen=True, kw_only=True):
    work: Work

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
        if not self.work.scope.paths:
            return Snapshotted(comparison=Comparison(tree=self.key, diffstat=Diffstat()))
        saved = OnBranch(branch=branch_of(self.work.id), commit=self.simulated_commit)
        return Snapshotted(
            comparison=Comparison(tree=self.key, diffstat=Diffstat(files=1, added=1), may_hold_a_test=True), saved=saved
        )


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
    behind: dict[str, Work] = {}
    """The changes to stack on it, in order, by their keys."""

    def preview(self, outside: Outside) -> Integrated:
        tip, change = self.onto or outside.tip(self.work.terms.target, self.work.change.target_sha), self.work.change
        comparison = change.comparison
        if comparison and tip != change.target_sha:
            comparison = replace(comparison, tree=self.key)
        return Integrated(target_sha=tip, comparison=comparison, merge_sha=self.simulated_commit)


class TargetMoved(Facts, frozen=True, kw_only=True):
    commit: str | None = None
    """Our commit, if it is on the target now."""
    conflicts: bool = False
    blocker: Blocker | None = None


class Land(ChangeJob[TargetMoved], frozen=True, kw_only=True):
    """Move the target to the candidate, unless its tip has moved."""

    def preview(self, outside: Outside) -> TargetMoved:
        outside.move_tip(self.work.terms.target, self.simulated_commit)
        return TargetMoved(commit=SIMULATED)


class Revert(ChangeJob[TargetMoved], frozen=True, kw_only=True):
    """Land a commit that undoes the change."""

    def preview(self, outside: Outside) -> TargetMoved:
        outside.move_tip(self.work.terms.target, self.simulated_commit)
        return TargetMoved(commit=SIMULATED)


class Published(Facts, frozen=True, kw_only=True):
    saved: OnBranch
    branch: str
    """On the remote."""
    found: Literal["ours", "complete", "theirs", "gone", "merged"] = "ours"
    """What that holds now: our new commit, all of the work already, commits that the work lacks, nothing, or an earlier
    version that has been merged."""
    head: str | None = None
    changed: tuple[str, ...] = ()
    """The first few paths in which a revision differs from what its pull request held."""


class Publish(ChangeJob[Published], frozen=True, kw_only=True):
    """Push the candidate as the task's branch, or on top of what its pull request holds."""

    def preview(self, outside: Outside) -> Published:
        change = self.work.change
        branch = change.saved.branch if change.saved else branch_of(self.work.id)
        saved = OnBranch(branch=branch, commit=candidate_sha(change))
        return Published(saved=saved, branch=branch, head=saved.commit)


class Propose(Job[str | None], frozen=True, kw_only=True):
    """Run `pr_command`, and give the pull request's address if it printed one."""

    task: str
    target: Target
    command: Argv


class Looked(Facts, frozen=True, kw_only=True):
    head: str | None
    """None if the branch has gone."""
    tip: str
    merged_as: str | None = None
    conflicts: tuple[str, ...] = ()
    altered: str | None = None
    """The commit that we pushed last, if somebody else has pushed after it."""
    missed: str | None = None
    """The commit that we pushed last, if the merge was of an earlier version."""


class LookForMerge(ChangeJob[Looked], frozen=True, kw_only=True):
    """Find the commit with which the pull request's work has reached the target."""

    patience_s = 2

    last_head: str | None = None
    """Its branch as it was last seen, with whatever people had added."""
    merged_as: str | None = None
    """As the forge has named it."""
    task_has_ended: bool = False

    def preview(self, outside: Outside) -> Looked:
        return Looked(head=SIMULATED, tip=SIMULATED, merged_as=SIMULATED if outside.people_agree else self.merged_as)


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


class BlockerChanged(Query[bool], frozen=True, kw_only=True):
    blocker: Blocker


class ReviewVerdict(Value, frozen=True, kw_only=True):
    verdict: Literal["approve", "reject"] | None
    text: str = ""
    doubts: tuple[str, ...] = ()


class ReviewVerdictOf(Query[ReviewVerdict], frozen=True, kw_only=True):
    """What a finished review says in its own words."""

    default_answer = ReviewVerdict(verdict="approve")

    review: Task
