"""A task: what was asked of a team, on which terms, and how it came out.

A task does no work itself. While it is `attempting`, its `Attempt` has the say, and while it is `merging`, its
`Change`. Every ending sets an outcome and passes through `ledgered`, so closeout has one order.
People know the three as one thing with one state, which `view.py` puts together.
"""

from enum import StrEnum

from msgspec import field

from reconciler.checks.model.evidence import Comparison
from reconciler.checks.model.exam import Exam
from reconciler.config.compiled import Argv, Ceiling, Examiner, Review, Scope, TaskSpec
from reconciler.config.guards.text import one_line
from reconciler.config.placeholders import fill
from reconciler.config.settings import TeamSettings
from reconciler.config.terms import Terms
from reconciler.config.values import Value, replace
from reconciler.core.machine import StateMachine, When
from reconciler.core.reason import Cause, Reason
from reconciler.core.record import LiveRecords, Record, initial
from reconciler.merge.model.change import Change, ChangeState, branch_of
from reconciler.merge.model.landing import Landing
from reconciler.merge.model.pull_request import FromIssue, PullRequest, PullRequestInfo
from reconciler.people.model.dealings import Flag, Handover, Note, Question, Resolution, Reversal, SentBack, Widening
from reconciler.pipelines.model.plan import Plan
from reconciler.sandbox.model import SandboxSpec
from reconciler.tasks.model.attempt import Attempt, attempt_id
from reconciler.tasks.model.report import Proof, Report


class TaskState(StrEnum):
    QUEUED = "queued"
    ATTEMPTING = "attempting"
    MERGING = "merging"
    AWAITING_INPUT = "awaiting_input"
    """Its agent has asked a question."""
    CHECKING_PLAN = "checking_plan"
    """The task files that its agent has written are being held against its step's ceiling."""
    CHECKING_EXAM = "checking_exam"
    """The tests that it has written as an examiner are being tried on the commit that it began from."""
    AWAITING_APPROVAL = "awaiting_approval"
    """Its plan waits for a person. A change that waits for approval has a state of its own."""
    GATHERING = "gathering"
    """Its work is being put into a clone, to go on with no agent."""
    TAKEN = "taken"
    """A person is finishing it by hand."""
    SHELVING = "shelving"
    """Its clone is being put away."""
    LEDGERED = "ledgered"
    """Its outcome is committed, and the files that announce it are being written."""
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    ESCALATED = "escalated"
    QUARANTINED = "quarantined"


_S = TaskState
OUTCOMES = (_S.DONE, _S.FAILED, _S.CANCELLED, _S.ESCALATED, _S.QUARANTINED)


class Outcome(Value, frozen=True, kw_only=True):
    state: TaskState
    reason: Reason
    at: float
    feedback: str | None = None
    """The digest of what its last attempt would have been told, such as a test's output. A retry is told it."""
    adopted: bool = False
    """Whether the outcome was read from a collector result, which a ledger that has been lost since had written."""


class Cancellation(Value, frozen=True, kw_only=True):
    """A wish that the task should end. The controller of its present state acts on it when that is safe."""

    by: str
    after_failure: bool = False
    """Other work has failed, and takes this along: a step within the run's blast radius, or a helper's task."""
    failing: Reason | None = None
    """With this, the task ends as failed."""


class TaskRole(StrEnum):
    """What a task is there for."""

    AUTHOR = "author"
    REVIEWER = "reviewer"
    """The task judges the change of its `parent`."""
    EXAMINER = "examiner"
    """The task writes tests for what its `parent` was asked to do."""
    REVERT = "revert"
    """The task has no agent, and takes back the change that `reverts` names."""

    @property
    def is_helper(self) -> bool:
        return self in (TaskRole.REVIEWER, TaskRole.EXAMINER)


class RunsAs(Value, frozen=True, kw_only=True):
    """The team whose sandbox and variables a task's commands get, with a copy of its settings."""

    team: str
    settings: TeamSettings


class WorkAccount(Value, frozen=True, kw_only=True):
    """What one attempt's agent has said of the work that it finished."""

    summary: str
    is_reported: bool = True
    """If not, the summary is the beginning of its final message."""
    commit_message: str = ""
    is_upkeep: bool = False
    """The attempt only mended earlier work, as after a conflict, so its words do not describe the change."""


class EarlierChange(Value, frozen=True, kw_only=True):
    """A change that has passed its checks, and that stands if its agent's try at mending the findings fails."""

    commit: str
    report: Report | None
    message: str | None
    accounts: tuple[WorkAccount, ...]


class Round(Value, frozen=True, kw_only=True):
    """All that a task has gathered since it was last queued. Whatever queues it again replaces this whole.

    A person who sends the task to work begins anew, with `Round(opened_at=now)`. Anything else takes `next()`.
    """

    opened_at: float = 0
    """When a person last sent it to work; `ttl_hours` counts from here."""
    failures: int = 0
    """Attempts spent since then."""
    questions_asked: int = 0
    """Questions asked since then."""
    relayed: tuple[str, ...] = ()
    """The hints for which its coordinator has been woken before its closeout."""
    not_before: float = 0
    """The end of the pause after a failure or an outage. A recovery, or a jump of the clock, may bring it forward."""
    feedback: str | None = None
    """The digest of what the next attempt is told about the last."""
    errand: str | None = None
    """The digest of what it was sent back with, such as a log of its CI. Every attempt of the round is told that."""
    report: Report | None = None
    proof: Proof | None = None
    message: str | None = None
    """The digest of the agent's latest final message."""
    closing_question: str = ""
    """The end of that message, if it asks something."""
    question: Question | None = None
    """What it asks while it is `awaiting_input`."""
    handover: Handover | None = None
    told_of_findings: bool = False
    """Whether its agent has had its one try at mending them."""
    earlier_change: EarlierChange | None = None
    """Set until the work of that try has passed the checks."""
    edited_by: str | None = None
    """Who has changed the task since its agent was given it. What is under way is then called off."""

    def next(self) -> "Round":
        """The round of another attempt at the same work. What counts against a limit is carried over."""
        return Round(
            opened_at=self.opened_at,
            failures=self.failures,
            questions_asked=self.questions_asked,
            relayed=self.relayed,
            not_before=self.not_before,
            feedback=self.feedback,
            errand=self.errand,
            message=self.message,
            told_of_findings=self.told_of_findings,
            earlier_change=self.earlier_change,
        )


class TaskFields(Record, frozen=True, kw_only=True):
    # What was asked. Only `edit` and `retry` change these.
    team: str
    spec: TaskSpec = field(name="work")
    terms: Terms | None = None
    """Those of a task with a scope."""
    values: dict[str, str] = {}
    """What the placeholders of its run stand for."""
    budget: str
    """The id of the budget that it spends."""
    run: str | None = None
    pipeline: str | None = None
    position: int = 0
    after: tuple[str, ...] = ()
    """Tasks that must be done first, and whose reports it receives."""
    role: TaskRole = TaskRole.AUTHOR
    parent: str | None = None
    """The task that a helper serves."""
    dispatched_by: str | None = None

    # How it is going.
    round: Round = Round()
    attempts: tuple[Attempt, ...] = ()
    """Those that have ended. A view has the current one too."""
    accounts: tuple[WorkAccount, ...] = ()
    """The accounts of the attempts whose work is in its change."""
    checks_as: RunsAs | None = None
    """Set when its work goes through the checks with no new attempt, which would have brought its own copy."""
    change: Change | None = None
    """Its change while that is closed. A view has it at all times."""
    cancellation: Cancellation | None = None
    cut_off: tuple[str, ...] = ()
    """Dependants that were cancelled because it had ended badly."""

    plan: Plan | None = None
    """The latest that has passed its check, if its step spawns tasks."""

    exam: Exam | None = None
    stronger_from: int | None = None
    """The number of the attempt with which a stronger team last took it over."""
    notes: tuple[Note, ...] = ()
    edits: int = 0
    """How often a person has edited it."""
    flag: Flag | None = None
    sent_back: SentBack | None = None
    finished_by: str | None = None
    """The person who has submitted it."""
    widenings: tuple[Widening, ...] = ()
    resolution: Resolution | None = None
    reverts: Reversal | None = None
    """The landed task that this one takes back."""
    reverted: Reversal | None = None
    """The task that has taken this one back."""

    # Its dealings with a forge.
    issue: FromIssue | None = None
    named_issues: tuple[str, ...] = ()
    """Those that its task file refers to, if it is to become a pull request."""
    pull_request: PullRequestInfo | None = None

    outcome: Outcome | None = None
    closeouts: int = 0
    """How often it has been closed out before; only `retry` makes it more than none."""

    @property
    def is_helper(self) -> bool:
        """Whether it serves another task. If so its clone is thrown away, and it has no marker and no notice."""
        return self.role.is_helper

    @property
    def owner(self) -> str:
        """The task that people act on for it."""
        return self.parent or self.id

    @property
    def is_interrupted(self) -> bool:
        """Whether a person has cancelled or edited it, so that what is under way for it should stop."""
        return bool(self.cancellation or self.round.edited_by)

    @property
    def ending(self) -> Cause | None:
        """Why it has not ended well, if it has not. To close its pull request is to reject it."""
        if self.outcome is None:
            return None
        cause = self.outcome.reason.cause
        return Cause.REJECTED if cause is Cause.PULL_REQUEST and self.outcome.state is _S.FAILED else cause

    @property
    def was_merged(self) -> bool:
        """Whether it has a pull request that has been merged."""
        return self.pull_request is not None and self.pull_request.state == "merged"

    @property
    def runs_as(self) -> RunsAs:
        return self.checks_as or RunsAs(team=self.attempts[-1].team, settings=self.attempts[-1].settings)

    @property
    def sandbox(self) -> SandboxSpec:
        team, repository = self.runs_as, terms_of(self).target.repository if self.spec.scope else None
        return SandboxSpec(
            team=team.team,
            settings=team.settings,
            task=self.id,
            attempt=len(self.attempts),
            repository=repository,
            services=terms_of(self).services if self.spec.scope else {},
        )

    @property
    def placeholder_values(self) -> dict[str, str]:
        """The same for its prompt and for every command that is run for it."""
        own = {"task.id": self.id, "task.branch": branch_of(self.id), "run.id": self.run or ""}
        return {"event.task": ""} | self.values | own

    def filled(self, command: Argv) -> Argv:
        values = self.placeholder_values
        return tuple(fill(word, values) for word in command)

    @property
    def has_placeholders(self) -> bool:
        """Only a step's text has them. A task file's own is taken exactly as it was written."""
        return bool(self.run) and not self.is_planned

    def filled_text(self, text: str) -> str:
        return fill(text, self.placeholder_values) if self.has_placeholders else text

    @property
    def title(self) -> str:
        return one_line(self.filled_text(self.spec.title), 100)

    @property
    def verify_commands(self) -> tuple[Argv, ...]:
        """The operator's come first, so that no command of the task's own can prepare the checkout for them."""
        return tuple(map(self.filled, _joined(self.repository_checks, self.spec.verify or ())))

    @property
    def has_checks(self) -> bool:
        return bool(self.spec.verify or self.repository_checks)

    @property
    def repository_checks(self) -> tuple[Argv, ...]:
        """Those of its `verify_commands` that the repository's settings ask for, with their placeholders unfilled."""
        terms = terms_of(self)
        return _joined(terms.required_verify, () if self.spec.replace_verify else terms.verify)

    @property
    def review(self) -> Review | None:
        """Who judges its change: the team that it names, or else the repository's."""
        is_exempt = self.spec.skips_review or self.role is not TaskRole.AUTHOR or self.terms is None
        return self.spec.review or (None if is_exempt else terms_of(self).review)

    @property
    def examiner(self) -> Examiner | None:
        """Who writes tests for it. That takes a text to go by, files that may change, and checks to run them with."""
        is_author = self.role is TaskRole.AUTHOR and self.spec.prompt_digest and not self.spec.spawns
        if self.spec.skips_examiner or not (is_author and self.spec.scope and self.spec.scope.paths):
            return None
        return (self.spec.examiner or terms_of(self).examiner) if self.has_checks else None

    def must_prove(self, comparison: Comparison | None) -> bool:
        """Whether an unproven change goes back to its agent. The repository's rule spares what needs no proof."""
        if self.spec.prove is not None:
            return self.spec.prove
        is_exempt = self.role is not TaskRole.AUTHOR or (comparison is not None and comparison.needs_no_proof)
        return terms_of(self).prove and self.has_checks and not is_exempt

    @property
    def must_change_something(self) -> bool:
        spec = self.spec
        return bool(spec.prompt_digest and spec.scope and spec.scope.paths and not spec.allow_empty)

    @property
    def is_repeatable(self) -> bool:
        """Whether it may be run again at no cost in attempts. A command with one attempt never runs twice unasked."""
        return bool(self.spec.prompt_digest) or self.spec.attempts != 1

    @property
    def is_planned(self) -> bool:
        """Whether an agent wrote it, and not the operator."""
        return self.spec.scope is not None and self.spec.scope.ceiling is not None

    @property
    def scope_expires_at(self) -> float | None:
        hours = self.spec.scope and self.spec.scope.ttl_hours
        return self.round.opened_at + hours * 3600 if hours else None


def _joined(first: tuple[Argv, ...], then: tuple[Argv, ...]) -> tuple[Argv, ...]:
    return (*first, *(command for command in then if command not in first))


def scope_of(task: TaskFields) -> Scope:
    if task.spec.scope is None:
        raise ValueError(f"{task.id} has no scope")
    return task.spec.scope


def terms_of(task: TaskFields) -> Terms:
    if task.terms is None:
        raise ValueError(f"{task.id} has no terms for a change")
    return task.terms


def ceiling_of(task: TaskFields) -> Ceiling:
    if task.spec.spawns is None:
        raise ValueError(f"{task.id} spawns no tasks")
    return task.spec.spawns


def plan_of(task: TaskFields) -> Plan:
    if task.plan is None:
        raise ValueError(f"{task.id} has no plan")
    return task.plan


def handover_of(task: TaskFields) -> Handover:
    if task.round.handover is None:
        raise ValueError(f"nobody has taken {task.id} from its agent")
    return task.round.handover


def pull_request_of(task: TaskFields) -> PullRequestInfo:
    if task.pull_request is None:
        raise ValueError(f"{task.id} has no pull request")
    return task.pull_request


def current_attempt(task: "Task", records: LiveRecords) -> Attempt | None:
    return records.get(Attempt, attempt_id(task.id, len(task.attempts) + 1))


def examiner_at_work(task: "Task", records: LiveRecords) -> "Task | None":
    examiner = records.get(Task, task.exam.examiner) if task.exam else None
    return examiner if examiner and not examiner.final else None


def helper_of(
    task: "Task", name: str, role: TaskRole, team: str, spec: TaskSpec, base: str | None, now: float
) -> "Task":
    """A task that serves this one, on its terms and its budget, in a clone of `base`."""
    return Task(
        id=name,
        team=team,
        spec=replace(spec, repository=task.spec.repository),
        terms=task.terms,
        values=task.values,
        budget=task.budget,
        run=task.run,
        pipeline=task.pipeline,
        role=role,
        parent=task.id,
        round=Round(opened_at=now),
        change=Change(id=name, state=ChangeState.CLOSED, base=base),
    )


def _has_no_attempt(task: "Task", records: LiveRecords) -> bool:
    """A task moves on only when its attempt has ended."""
    return current_attempt(task, records) is None


def _is_wound_up(task: "Task", records: LiveRecords) -> bool:
    """A task closes out only with an outcome, with its attempt ended and its change closed."""
    is_at_work = current_attempt(task, records) or records.get(Change, task.id) or records.get(Landing, task.id)
    return task.outcome is not None and not is_at_work


def _has_that_outcome(task: "Task", _: LiveRecords) -> bool:
    """A task ends in the state that its committed outcome names."""
    return task.outcome is not None and task.outcome.state is task.state


def _has_a_question(task: "Task", _: LiveRecords) -> bool:
    """A task waits for an answer only with a question to show."""
    return task.round.question is not None


def _has_a_handover(task: "Task", records: LiveRecords) -> bool:
    """Work goes on with no agent only on a person's word, and once no attempt is at work on its files."""
    return task.round.handover is not None and _has_no_attempt(task, records)


def _has_a_cleared_plan(task: "Task", _: LiveRecords) -> bool:
    """A planner goes on only with a plan that is approved, or needs no approval."""
    return task.plan is not None and task.plan.cleared


def _was_taken_back(task: "Task", _: LiveRecords) -> bool:
    """A task that is done is taken up again only to land anew what has been reverted."""
    return task.change is not None and bool(task.change.earlier) and task.reverted is None


class Task(TaskFields, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            _S.QUEUED: (
                When(_S.ATTEMPTING, _has_no_attempt),
                When(_S.GATHERING, _has_a_handover),
                When(_S.SHELVING, _is_wound_up),
                When(_S.LEDGERED, _is_wound_up),
            ),
            _S.ATTEMPTING: (
                When(_S.MERGING, _has_no_attempt),
                When(_S.QUEUED, _has_no_attempt),
                When(_S.CHECKING_PLAN, _has_no_attempt),
                When(_S.CHECKING_EXAM, _has_no_attempt),
                When(_S.GATHERING, _has_a_handover),
                When(_S.AWAITING_INPUT, _has_no_attempt, _has_a_question),
                When(_S.SHELVING, _is_wound_up),
                When(_S.LEDGERED, _is_wound_up),
            ),
            _S.CHECKING_PLAN: (
                _S.AWAITING_APPROVAL,
                When(_S.MERGING, _has_a_cleared_plan),
                _S.QUEUED,
                When(_S.AWAITING_INPUT, _has_a_question),
                When(_S.SHELVING, _is_wound_up),
                When(_S.LEDGERED, _is_wound_up),
            ),
            _S.CHECKING_EXAM: (_S.QUEUED, When(_S.SHELVING, _is_wound_up), When(_S.LEDGERED, _is_wound_up)),
            _S.AWAITING_APPROVAL: (
                When(_S.MERGING, _has_a_cleared_plan),
                _S.QUEUED,
                When(_S.SHELVING, _is_wound_up),
                When(_S.LEDGERED, _is_wound_up),
            ),
            _S.MERGING: (
                _S.QUEUED,
                When(_S.AWAITING_INPUT, _has_a_question),
                When(_S.GATHERING, _has_a_handover),
                When(_S.SHELVING, _is_wound_up),
                When(_S.LEDGERED, _is_wound_up),
            ),
            _S.AWAITING_INPUT: (
                _S.QUEUED,
                When(_S.GATHERING, _has_a_handover),
                When(_S.SHELVING, _is_wound_up),
                When(_S.LEDGERED, _is_wound_up),
            ),
            _S.GATHERING: (_S.MERGING, _S.TAKEN, When(_S.SHELVING, _is_wound_up), When(_S.LEDGERED, _is_wound_up)),
            _S.TAKEN: (
                _S.QUEUED,
                When(_S.GATHERING, _has_a_handover),
                When(_S.SHELVING, _is_wound_up),
                When(_S.LEDGERED, _is_wound_up),
            ),
            _S.SHELVING: (_S.LEDGERED,),
            _S.LEDGERED: (
                When(_S.DONE, _has_that_outcome),
                When(_S.FAILED, _has_that_outcome),
                When(_S.CANCELLED, _has_that_outcome),
                When(_S.ESCALATED, _has_that_outcome),
                When(_S.QUARANTINED, _has_that_outcome),
            ),
            _S.DONE: (When(_S.QUEUED, _was_taken_back),),
            _S.FAILED: (_S.QUEUED,),
            _S.CANCELLED: (_S.QUEUED,),
            _S.ESCALATED: (_S.QUEUED,),
            _S.QUARANTINED: (_S.QUEUED,),
        },
        working=(_S.CHECKING_PLAN, _S.CHECKING_EXAM, _S.GATHERING, _S.SHELVING),
        final=OUTCOMES,
    )
    folder = "tasks"

    state: TaskState = initial(_S.QUEUED)

    @property
    def shown_state(self) -> str | None:
        return None if self.state in _DELEGATING else self.state

    def progress(self, records: LiveRecords) -> str:
        return speaker_of(self, records).key


_DELEGATING = (_S.ATTEMPTING, _S.MERGING)


def speaker_of(task: Task, records: LiveRecords) -> Record:
    """The record that has the say just now: the task's attempt, a part of its way to the target, or the task itself."""
    parts = (records.get(kind, task.id) for kind in (Landing, PullRequest, Change))
    return current_attempt(task, records) or next((part for part in parts if part and part.shown_state), task)
