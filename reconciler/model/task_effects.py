"""What the core states owe to the outside."""

from typing import Any, Literal

from reconciler.model.attempt import Failure
from reconciler.model.change import Patch
from reconciler.model.effects import Effect, Job
from reconciler.model.task import Task
from reconciler.spec.compiled import Argv, Value

Want = Literal["run", "stop", "kill", "unschedule"]


class Drive(Effect, frozen=True, kw_only=True):
    """Have the task's executor bring its attempt closer to what is wanted."""

    handler = "engine.executors:drive"
    task: Task
    want: Want


class Check(Job, frozen=True, kw_only=True):
    """A gate's command, which is the job's own process. The receipt has an error unless it exits 0."""

    handler = "executors.checks:launch_of"
    patience_s = 2
    argv: Argv


class EndJob(Effect, frozen=True, kw_only=True):
    handler = "workspace.jobs:end_job"
    job: str


class Prepared(Value, frozen=True, kw_only=True):
    patch: Patch | None = None
    failure: Failure | None = None
    """It did not work this time."""
    refusal: str | None = None
    """A guard objects, and trying again would not help."""


class Prepare(Job, frozen=True, kw_only=True):
    """Make what an attempt needs: its clone and its prompt. Answers Prepared."""

    handler = "executors.prepare:prepare"
    task: Task


class LogDeath(Effect, frozen=True, kw_only=True):
    handler = "workspace.publish:log_death"
    line: dict[str, Any]


class Collect(Effect, frozen=True, kw_only=True):
    """Write the task's report and its collector result."""

    handler = "workspace.publish:collect"
    task: Task
    result: dict[str, Any]


class Mark(Effect, frozen=True, kw_only=True):
    """Write the files that announce an outcome, in order, by suffix."""

    handler = "workspace.publish:mark"
    collect: Collect
    markers: dict[str, dict[str, Any]]


class Quarantine(Effect, frozen=True, kw_only=True):
    handler = "workspace.publish:quarantine"
    file: str
