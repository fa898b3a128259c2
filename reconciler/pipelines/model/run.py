"""A run and its parts. Gates and steps have the id `<run>.<name>`."""

from collections.abc import Sequence
from enum import StrEnum

from reconciler.config.compiled import Argv, BlastRadius, GateRule, StepRule, TaskSpec
from reconciler.config.terms import Terms
from reconciler.core.effects import Effect, Job
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial


class RunState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Run(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            RunState.PENDING: (RunState.RUNNING, RunState.CANCELLED),
            RunState.RUNNING: (RunState.SUCCEEDED, RunState.FAILED, RunState.CANCELLED),
            RunState.SUCCEEDED: (),
            RunState.FAILED: (RunState.PENDING,),
            RunState.CANCELLED: (RunState.PENDING,),
        },
        final=(RunState.SUCCEEDED, RunState.FAILED, RunState.CANCELLED),
    )
    folder = "runs"

    state: RunState = initial(RunState.PENDING)
    pipeline: str
    version: str
    blast_radius: BlastRadius
    allowed_teams: tuple[str, ...]
    steps: tuple[str, ...]
    gates: tuple[str, ...]
    values: dict[str, str]
    """What the placeholders of params, run and event stand for."""
    cause: str
    terms: Terms | None = None
    """The terms of those of its tasks that have a scope in `repository`."""
    further_terms: dict[str, Terms] = {}
    """Those for each further repository that its steps name."""
    cancelled_by: str | None = None
    description: str = ""
    """Its pipeline's."""

    @property
    def params(self) -> dict[str, str]:
        return {name.removeprefix("params."): text for name, text in self.values.items() if name.startswith("params.")}

    @property
    def all_terms(self) -> dict[str, Terms]:
        return ({"": self.terms} if self.terms else {}) | self.further_terms

    def terms_for(self, spec: TaskSpec) -> Terms | None:
        return self.all_terms.get(spec.repository) if spec.scope else None

    def part(self, name: str) -> str:
        return f"{self.id}.{name}"


class StepState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    AWAITING_CHILDREN = "awaiting_children"
    """Its own task is done, and those that it has planned are not."""
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


_STEP_ENDINGS = (StepState.SUCCEEDED, StepState.FAILED, StepState.SKIPPED, StepState.CANCELLED)


class Step(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            StepState.PENDING: (StepState.RUNNING, StepState.SKIPPED, StepState.CANCELLED),
            StepState.RUNNING: (StepState.AWAITING_CHILDREN, *_STEP_ENDINGS),
            StepState.AWAITING_CHILDREN: _STEP_ENDINGS,
            StepState.SUCCEEDED: (),
            StepState.FAILED: (StepState.RUNNING, StepState.AWAITING_CHILDREN),
            StepState.SKIPPED: (StepState.PENDING, StepState.AWAITING_CHILDREN),
            StepState.CANCELLED: (StepState.RUNNING, StepState.PENDING, StepState.AWAITING_CHILDREN),
        },
        final=_STEP_ENDINGS,
    )
    folder = "steps"

    state: StepState = initial(StepState.PENDING)
    run: str
    position: int
    rule: StepRule
    has_task: bool = False
    outputs: dict[str, str] = {}
    """Summary, branch and commit, for later steps."""
    children: tuple[str, ...] = ()
    """The steps that it has planned, by their names in the run."""
    parent: str | None = None

    @property
    def shown_state(self) -> str:
        return StepState.RUNNING if self.state is StepState.AWAITING_CHILDREN else self.state

    @property
    def needs(self) -> list[str]:
        return [f"{self.run}.{name}" for name in self.rule.needs]

    @property
    def part_of(self) -> str:
        return self.run


class GateState(StrEnum):
    PENDING = "pending"
    CHECKING = "checking"
    WAITING = "waiting"
    AWAITING_APPROVAL = "awaiting_approval"
    PASSED = "passed"
    FAILED = "failed"
    DROPPED = "dropped"


class Gate(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            GateState.PENDING: (GateState.CHECKING, GateState.AWAITING_APPROVAL, GateState.PASSED, GateState.DROPPED),
            GateState.CHECKING: (GateState.PASSED, GateState.FAILED, GateState.WAITING, GateState.DROPPED),
            GateState.WAITING: (GateState.CHECKING, GateState.DROPPED),
            GateState.AWAITING_APPROVAL: (GateState.PASSED, GateState.FAILED, GateState.DROPPED),
            GateState.PASSED: (),
            GateState.FAILED: (GateState.PENDING,),
            GateState.DROPPED: (GateState.PENDING,),
        },
        final=(GateState.PASSED, GateState.FAILED, GateState.DROPPED),
        working=(GateState.CHECKING,),
    )
    folder = "gate-records"

    state: GateState = initial(GateState.PENDING)
    run: str
    rule: GateRule
    job: str = ""
    """The key of the latest check that it has stopped waiting for."""
    checks: int = 0
    decided_by: str | None = None

    @property
    def part_of(self) -> str:
        return self.run


class SourceState(StrEnum):
    FOUND = "found"
    INVALID = "invalid"
    QUARANTINING = "quarantining"
    QUARANTINED = "quarantined"


class Source(Record, frozen=True, kw_only=True):
    """A pipeline file that cannot be used, for as long as it stays as it is."""

    machine = StateMachine(
        {
            SourceState.FOUND: (SourceState.INVALID, SourceState.QUARANTINING),
            SourceState.INVALID: (),
            SourceState.QUARANTINING: (SourceState.QUARANTINED,),
            SourceState.QUARANTINED: (),
        },
        final=(SourceState.QUARANTINED,),
    )

    state: SourceState = initial(SourceState.FOUND)
    file: str
    version: str


class Check(Job[None], frozen=True, kw_only=True):
    """A gate's command, which is the job's own process. The result has an error unless it exits 0."""

    patience_s = 2

    argv: Argv


class Quarantine(Effect[None], frozen=True, kw_only=True):
    """Move a pipeline file out of the way."""

    file: str


def drawn_after(steps: Sequence[Step]) -> dict[str, tuple[str, ...]]:
    """What each step of a run follows in a graph.

    A plan's first tasks follow their planner. What depends on the planner waits for the whole plan, and so also
    follows its last tasks.
    """
    needed = {name for step in steps for name in step.rule.needs}
    last = {step.rule.id: [child for child in step.children if child not in needed] for step in steps}

    def of(step: Step) -> tuple[str, ...]:
        if step.parent and not step.rule.needs:
            return (step.parent,)
        return (*step.rule.needs, *(child for name in step.rule.needs for child in last.get(name, ())))

    return {step.rule.id: of(step) for step in steps}
