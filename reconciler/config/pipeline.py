"""pipelines/*.yaml."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from reconciler.config.fields import (
    Choice,
    Command,
    Count,
    Listed,
    Many,
    Name,
    Positive,
    Seconds,
    Span,
    StepId,
    Text,
    TextByName,
    Waivers,
)
from reconciler.config.limits import STEPS_MAX
from reconciler.config.parsing import Model
from reconciler.config.spawns import Spawns
from reconciler.config.triggers import TriggerTerms
from reconciler.config.work_keys import AllowedResources, WorkKeys


def _supported(version: str) -> str:
    if version not in ("1", "1.0"):
        raise ValueError(f"'{version}' is not supported; this release reads version 1")
    return version


class Gate(Model):
    id: StepId
    description: Text = ""
    check: Command | None = None
    """Passes when this command exits 0."""
    on_fail: Choice[Literal["fail", "wait"]] = "fail"
    recheck_seconds: Seconds | None = None
    """With `on_fail: wait`, the least time between two checks."""
    timeout_minutes: Span = 10
    approval: Choice[Literal["each_run", "each_version"]] | None = None
    """Passes when a person approves: for each run, or until the pipeline changes."""
    before: Listed[StepId] = []
    """The steps that wait for this gate. Default: the whole run."""


class InjectContext(Model):
    source: Many[Text]
    """Files in the workspace to add to the prompt."""


class Step(WorkKeys):
    id: StepId
    description: Text = ""
    target_team: Name
    repository: Text = ""
    """One of `repositories`, for its change and for the tasks that it plans. Default: `repository`."""
    depends_on: Listed[StepId] = []
    run: Command | None = None
    """A command, in place of a prompt."""
    task_desc: Text | None = None
    """The prompt."""
    task_file: Text | None = None
    """A file that holds the prompt, relative to pipelines/ or else to the workspace."""
    inject_context: InjectContext | None = None
    token_estimate: Count | None = None
    """Reserved at the start. Default: an equal share of the budget."""
    allow_no_scope: bool = False
    """Let a prompt step work in the workspace, with no scope."""
    waive: Waivers = {}
    """Guard rules that do not apply to this step's own text, each with the reason."""
    spawns: Spawns | None = None
    """Its agent writes task files into $RECONCILE_TASKS, and they run within this ceiling."""

    @model_validator(mode="after")
    def _planner_is_read_only_by_default(self) -> Self:
        if not self.spawns or self.run or self.allow_no_scope or "allowed_resources" in self.model_fields_set:
            return self
        return self.model_copy(update={"allowed_resources": AllowedResources.model_construct(paths=[])})


class Pipeline(Model):
    schema_version: Annotated[str, AfterValidator(_supported), WithJsonSchema({"enum": [1, "1", "1.0"]})]
    id: Name | None = None
    """Default: the file's name."""
    description: Text = ""
    triggers: Many[TriggerTerms] = []
    token_budget: Positive
    blast_radius: Choice[Literal["step", "team", "pipeline"]]
    """Which unstarted steps a failure skips: its dependents, also those of its team, or all."""
    allowed_teams: Annotated[Listed[Name], Field(min_length=1)]
    params: TextByName = {}
    """Defaults for {{ params.NAME }}."""
    gates: Annotated[Many[Gate], Field(min_length=1)]
    steps: Annotated[Many[Step], Field(min_length=1, max_length=STEPS_MAX)]
