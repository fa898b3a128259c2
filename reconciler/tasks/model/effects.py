"""What the states of a task and its attempts ask of the outside, and owe to it."""

from typing import Any, Literal

from reconciler.checks.model.evidence import Violation
from reconciler.config.compiled import digest
from reconciler.config.terms import Target
from reconciler.config.values import Value
from reconciler.core.effects import Effect, Query
from reconciler.core.reason import Cause, Reason
from reconciler.merge.model.change import OnBranch
from reconciler.tasks.model.preparation import ScopeCopy
from reconciler.tasks.model.report import AttemptStatus, Failure, Proof, Report
from reconciler.tasks.model.task import Outcome, Task, TaskState
from reconciler.tasks.model.view import TaskView

Want = Literal["run", "stop", "kill", "unschedule"]


class TeamLocked(Query[bool], frozen=True, kw_only=True):
    """Whether another program holds the lock file of the team with this name."""


class StatusOf(Query[AttemptStatus], frozen=True, kw_only=True):
    """How the task's current attempt is doing."""

    task: TaskView


class FilesChanged(Query[bool], frozen=True, kw_only=True):
    """Whether any of the task's files has changed after `since`. The walk for this is done outside the lock."""

    default_answer = False

    task: TaskView
    since: float


class Drive(Effect[bool], frozen=True, kw_only=True):
    """Have the task's executor bring its attempt closer to what is wanted."""

    task: TaskView
    want: Want


class LogDeath(Effect[None], frozen=True, kw_only=True):
    line: dict[str, Any]


class CloseOut(Effect[None], frozen=True, kw_only=True):
    """Write the files that announce an outcome: the report, the collector result, and the markers last."""

    task_id: str
    team: str | None
    outcome: Outcome
    local_time: str
    """When it ended, in the workspace's time zone."""
    report: Report
    proof: Proof
    relay_hints: tuple[str, ...]
    task: TaskView | None = None
    """Set if the task is ours. Of somebody else's task, no file is moved or replaced."""
    dispatch: str | None = None
    """What tells this dispatch of our task from another of the same id, should the ledger be lost."""

    @property
    def violations(self) -> tuple[Violation, ...]:
        return self.task.change.violations if self.task and self.task.change else ()

    @property
    def markers(self) -> tuple[str, ...]:
        """Their suffixes, in the order in which they are written."""
        if self.outcome.state is TaskState.ESCALATED:
            return (".scope-violation.json", ".escalate") if self.violations else (".escalate",)
        return (".done",) if self.outcome.state is TaskState.DONE else ()


class Uncopied(Query[tuple[Task, ...]], frozen=True, kw_only=True):
    """The queued tasks whose scope has no copy in `memory/capabilities/`."""

    default_answer = ()


class CopyScope(Effect[None], frozen=True, kw_only=True):
    copy: ScopeCopy


SELF_KEY = "the report vouches for itself with the worker's own key (self_key_used)"


class Claim(Value, frozen=True, kw_only=True):
    report: Report
    name: str
    """The name of its file."""
    bare: bool = False
    """Whether the claim is a `.done` that says nothing more."""
    fresh: bool = False
    """Whether the file has only just been written."""
    unfinished: bool = False
    """Whether the file breaks off in the middle, so that its writer may still be at it."""

    @property
    def objection(self) -> Failure | None:
        """Why no executor can take it."""
        if self.report.malformed:
            return Failure(cause=Cause.MALFORMED_CLAIM, detail=f"{self.name} {self.report.malformed}")
        return Failure(cause=Cause.NOT_OWNER, detail=SELF_KEY) if self.report.self_key_used else None


class ClaimOn(Query[Claim | None], frozen=True, kw_only=True):
    """The claim on the task's current attempt."""

    task: TaskView


class LooseClaims(Query[str], frozen=True, kw_only=True):
    """Empty if the task with this id has no claim in the events folder, else a value that changes when they do."""

    default_answer = ""


class LateClaims(Query[tuple[Task, ...]], frozen=True, kw_only=True):
    """The tasks that have a claim in the events folder and no attempt for it."""

    default_answer = ()


class TakeClaims(Effect[bool], frozen=True, kw_only=True):
    """Move the task's claims to `incoming/`."""

    task: TaskView


def dispatch_id(task_id: str, dispatched_at: float) -> str:
    """Tells a task from one of the same id in another workspace, or in an earlier life of this one."""
    return digest(f"{task_id} {dispatched_at!r}")[:16]


class Closeout(Value, frozen=True, kw_only=True):
    number: int
    state: TaskState
    reason: Reason
    at: float
    dispatch: str | None = None
    """Release 0.1 wrote none."""
    delivered: OnBranch | None = None
    saved: OnBranch | None = None
    merge_sha: str | None = None
    """Its own commit, if it has delivered one. A revert needs that."""
    message: str = ""


class LastCloseout(Query[Closeout | None], frozen=True, kw_only=True):
    """What our own collector result says of the task with this id."""


REVERTED = "reverted"
"""The ending that pruning remembers of a task that was done and then taken back."""


class Remains(Value, frozen=True, kw_only=True):
    """What is left of a task that has no record."""

    pruned: bool = False
    ending: str | None = None
    """The outcome of a pruned task, or `REVERTED`. Earlier releases remembered none."""
    has_marker: bool = False
    """There is a `.done` with its id, as another program's task leaves one."""


class RemainsOf(Query[Remains], frozen=True, kw_only=True):
    """What is left of the task with this id."""

    default_answer = Remains()


class Landings(Value, frozen=True, kw_only=True):
    """What a target's history says."""

    commits: dict[str, str] = {}
    """The newest commit of each task."""
    reverted: frozenset[str] = frozenset()
    """The commits that a revert takes back, if that revert still stands."""


class LandingsOn(Query[Landings], frozen=True, kw_only=True):
    """What has landed on a target since a time, and what has been reverted there, by us or with `git revert`."""

    default_answer = Landings()

    target: Target
    since: int


class FolderMissing(Query[bool], frozen=True, kw_only=True):
    """Whether there is no folder at the key, which is a path from reconciler.yaml."""

    default_answer = False


class TextOnTarget(Query[str], frozen=True, kw_only=True):
    """A text file as the target has it, by what is known here. Raises Refused if it cannot be used."""

    default_answer = ""

    target: Target
    path: str


class LocalBranchLacks(Query[bool], frozen=True, kw_only=True):
    """Whether the local branch of the target's name exists, and does not hold the commit that is the key."""

    default_answer = False

    target: Target
