"""What an agent's prompt is made from. Long texts are named by their digests, and read when the prompt is written."""

from reconciler.config.compiled import Argv, Ceiling, Scope
from reconciler.config.terms import Target
from reconciler.config.values import Value
from reconciler.people.model.dealings import Note
from reconciler.sandbox.model import SandboxSpec
from reconciler.tasks.model.attempt import ExecutorKind
from reconciler.tasks.model.task import TaskRole


class Upstream(Value, frozen=True, kw_only=True):
    """A task whose report another receives."""

    task: str
    report_digest: str | None = None
    """Only for one whose change waits for a person, since that has no file of its report yet."""
    earlier_summaries: tuple[str, ...] = ()
    """A report is the last attempt's, which may say no more than that a conflict was resolved."""
    elsewhere: str = ""
    """Where its work is, in words, if that is in another repository."""


class Assignment(Value, frozen=True, kw_only=True):
    """What a task asks for, with the files and the reports that go with that."""

    task: str
    text_digest: str | None
    """None for a task that runs `command`."""
    command: Argv = ()
    placeholders: dict[str, str] | None = None
    """None if the text is taken exactly as it was written."""
    context_files: tuple[str, ...] = ()
    after: tuple[Upstream, ...] = ()
    waivers: dict[str, str] = {}
    verify: tuple[Argv, ...] = ()


class Workplace(Value, frozen=True, kw_only=True):
    """The clone that an agent works in."""

    target: Target
    scope: Scope
    setup: tuple[Argv, ...] = ()
    instructions: str = ""
    """The file with the project's standing rules."""
    instructions_digest: str | None = None


class PlanLimits(Value, frozen=True, kw_only=True):
    """What the tasks that an agent writes are held to."""

    ceiling: Ceiling
    teams: tuple[str, ...]
    """Those of the ceiling's that may write a change, which its reviewer may not."""
    tokens_left: int | None


class UnderReview(Value, frozen=True, kw_only=True):
    """What a reviewer is shown of the change that it judges."""

    assignment: Assignment
    notes: tuple[Note, ...]
    summary: str
    evidence: str
    commit: str


class Brief(Value, frozen=True, kw_only=True):
    assignment: Assignment
    role: TaskRole
    agent: str
    executor: ExecutorKind
    sandbox: SandboxSpec
    workplace: Workplace | None
    values: dict[str, str] = {}
    """The values that its run was given, which the guards have yet to see."""
    knows_task: bool = False
    """The agent goes on with a session in which it has had the assignment."""
    notes: tuple[Note, ...] = ()
    errand_digest: str | None = None
    feedback_digest: str | None = None
    disclosed_exam_digest: str | None = None
    refused_hosts: tuple[str, ...] = ()
    """Those that the attempt before was refused."""
    plan_limits: PlanLimits | None = None
    examined: Assignment | None = None
    """An examiner gets what the author was told, and nothing of what the author has done."""
    reviewed: UnderReview | None = None

    @property
    def task(self) -> str:
        return self.assignment.task

    @property
    def attempt(self) -> int:
        return self.sandbox.attempt

    @property
    def scope(self) -> Scope | None:
        return self.workplace and self.workplace.scope

    @property
    def is_outside(self) -> bool:
        """Whether an outside worker does it, which gets no variables and no working directory from us."""
        return not self.executor.starts_process
