"""What the states between a report and a landed commit owe to the outside, and ask of it."""

from typing import Any, Literal

from msgspec.structs import replace

from reconciler.model.attempt import Failure
from reconciler.model.change import Blocker, Diffstat, Patch
from reconciler.model.effects import Effect, Job, Query
from reconciler.model.task import Task
from reconciler.spec.compiled import Argv, Scope, Value

_SIMULATED = "(simulated)"


def patch_of(task: Task) -> Patch:
    return task.patch or Patch()


def scope_of(task: Task) -> Scope:
    if task.spec.scope is None:
        raise ValueError(f"{task.id} has no scope")
    return task.spec.scope


class Progress(Value, frozen=True, kw_only=True):
    """The answer of each job here: the patch as it now stands, and at most one reason why it cannot go on."""

    patch: Patch
    failure: Failure | None = None
    """The work is at fault."""
    feedback: str = ""
    refusal: str | None = None
    """A person must look."""
    obstacle: Blocker | None = None


class PatchJob(Job, frozen=True, kw_only=True):
    task: Task

    def _simulated(self, **fields: Any) -> Progress:
        return Progress(patch=replace(patch_of(self.task), **fields))

    def rehearse(self) -> Progress:
        return self._simulated()


class Snapshot(PatchJob, frozen=True, kw_only=True):
    """Take the clone's files as the task's work, and check them against its scope."""

    handler = "git.snapshot:check"

    def rehearse(self) -> Progress:
        scope = scope_of(self.task)
        if not scope.paths:
            return self._simulated(diffstat=Diffstat())
        rule, asks = f"merge_policy {scope.merge_policy}", scope.merge_policy == "manual"
        names = dict.fromkeys(("tree", "work", "branch", "tip", "candidate"), _SIMULATED)
        return self._simulated(diffstat=Diffstat(files=1, added=1), rule=rule, asks=asks, **names)


class Integrate(PatchJob, frozen=True, kw_only=True):
    """Merge the work onto the tip, and check what that would change."""

    handler = "git.snapshot:integrate"

    def rehearse(self) -> Progress:
        return self._simulated(candidate=_SIMULATED)


class Verify(PatchJob, frozen=True, kw_only=True):
    handler = "executors.checks:verify"
    patience_s = 2
    commands: tuple[Argv, ...]


class Land(PatchJob, frozen=True, kw_only=True):
    """Answers with no `commit` if the tip has moved."""

    handler = "git.landing:land"

    def rehearse(self) -> Progress:
        return self._simulated(commit=_SIMULATED)


class Probe(PatchJob, frozen=True, kw_only=True):
    handler = "executors.checks:probe"
    patience_s = 2


class Revert(PatchJob, frozen=True, kw_only=True):
    handler = "git.landing:revert"


class Publish(PatchJob, frozen=True, kw_only=True):
    handler = "git.pull_requests:publish"


class Propose(PatchJob, frozen=True, kw_only=True):
    handler = "git.pull_requests:propose"


class LookForMerge(PatchJob, frozen=True, kw_only=True):
    handler = "git.pull_requests:look_for_merge"
    patience_s = 2

    def rehearse(self) -> Progress:
        return self._simulated(commit=_SIMULATED)


class Shelve(PatchJob, frozen=True, kw_only=True):
    """Keep unmerged work on the task's branch, and remove its clone."""

    handler = "git.cleanup:shelve"

    def rehearse(self) -> Progress:
        return self._simulated(workdir=None)


class Uncopied(Query[tuple[Task, ...]], frozen=True, kw_only=True):
    """The queued tasks whose scope has no copy in `memory/capabilities/`."""

    handler = "workspace.capabilities:uncopied"
    default_answer = ()


class CopyScope(Effect, frozen=True, kw_only=True):
    handler = "workspace.capabilities:copy_scope"
    task: Task


class InTrash(Query[tuple[str, ...]], frozen=True, kw_only=True):
    """The names of large clones that are still to be removed."""

    handler = "workspace.lookups:in_trash"
    default_answer = ()


class EmptyTrash(Job, frozen=True, kw_only=True):
    handler = "git.cleanup:empty_trash"
    patience_s = 0
    background = True
    name: str


class BlockerChanged(Query[bool], frozen=True, kw_only=True):
    handler = "git.lookups:blocker_changed"
    obstacle: Blocker


class ReviewVerdict(Value, frozen=True, kw_only=True):
    verdict: Literal["approve", "reject"] | None
    text: str = ""


class ReviewVerdictOf(Query[ReviewVerdict], frozen=True, kw_only=True):
    """What a finished review says in its own words."""

    handler = "git.lookups:review_verdict_of"
    default_answer = ReviewVerdict(verdict="approve")
    review: Task
