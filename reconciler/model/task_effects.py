"""What the states of a task and its attempts ask of the outside, and owe to it."""

from typing import Any, Literal

from reconciler.model.change import OnBranch
from reconciler.model.effects import Effect, Facts, Job, Outside, Query
from reconciler.model.evidence import Violation
from reconciler.model.report import AttemptStatus, Failure, Proof, Report
from reconciler.model.task import Outcome, Task, TaskState, TaskView, change_of, terms_of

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


class Prepared(Facts, frozen=True, kw_only=True):
    base: str | None = None
    """The commit that the clone was made from."""
    conflicts: tuple[str, ...] = ()
    saved: OnBranch | None = None
    """Work of an earlier attempt that no check had seen, and that is now on the task's branch."""
    published: str | None = None
    """The commit of its pull request's branch that the clone includes."""
    overlapping: tuple[str, ...] = ()
    """Other tasks that may change the same files."""
    failure: Failure | None = None
    """Why the preparation did not work this time."""
    refusal: str | None = None
    """A guard objects, and trying again would not help."""
    landed: str | None = None
    """The target holds this task's work already, as this commit."""
    kept: str = ""
    """Where the things are that a person had in an earlier clone, in words."""


class Prepare(Job[Prepared], frozen=True, kw_only=True):
    """Make what an attempt needs: its clone and its prompt."""

    task: TaskView

    def preview(self, outside: Outside) -> Prepared:
        if not self.task.spec.scope:
            return Prepared()
        return Prepared(
            base=outside.tip(terms_of(self.task).target, change_of(self.task).target_sha),
            overlapping=outside.overlapping(self.task.id),
        )


class Gathered(Facts, frozen=True, kw_only=True):
    prepared: Prepared
    setup_failure: str = ""
    reverted_tree: str | None = None
    """A revert's tree: the clone's base with the landed commit undone, and nothing else."""


class Gather(Job[Gathered], frozen=True, kw_only=True):
    """Put the task's work into a clone, with whatever a person has added to it."""

    task: TaskView

    def preview(self, outside: Outside) -> Gathered:
        return Gathered(
            prepared=Prepared(base=outside.tip(terms_of(self.task).target, change_of(self.task).target_sha))
        )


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
    task: Task
