"""A run and its parts. Gates and steps have the id `<run>.<name>`."""

from reconciler.model.base import Record
from reconciler.model.pipeline_machines import GATE, RUN, SOURCE, STEP
from reconciler.spec.compiled import BlastRadius, GateRule, StepRule


class Run(Record, frozen=True, kw_only=True):
    machine = RUN
    folder = "runs"

    pipeline: str
    version: str
    blast_radius: BlastRadius
    allowed_teams: tuple[str, ...]
    steps: tuple[str, ...]
    gates: tuple[str, ...]
    values: dict[str, str]
    """What the placeholders of params, run and event stand for."""
    cause: str
    cancelled_by: str | None = None

    def part(self, name: str) -> str:
        return f"{self.id}.{name}"


class Step(Record, frozen=True, kw_only=True):
    machine = STEP
    folder = "steps"

    run: str
    position: int
    rule: StepRule
    has_task: bool = False
    outputs: dict[str, str] = {}
    """Summary, branch and commit, for later steps."""

    @property
    def needs(self) -> list[str]:
        return [f"{self.run}.{name}" for name in self.rule.needs]


class Gate(Record, frozen=True, kw_only=True):
    machine = GATE
    folder = "gate-records"

    run: str
    rule: GateRule
    job: str = ""
    """The key of its latest check."""
    checks: int = 0
    decided_by: str | None = None


class Source(Record, frozen=True, kw_only=True):
    """A pipeline file that cannot be used, for as long as it stays as it is."""

    machine = SOURCE

    file: str
    version: str
