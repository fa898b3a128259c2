"""Claims: what somebody else writes to say that one of our tasks is finished."""

from reconciler.model.effects import Effect, Query
from reconciler.model.reason import Cause
from reconciler.model.report import Failure, Report
from reconciler.model.task import Task, TaskView
from reconciler.spec.values import Value

SELF_KEY = "the report vouches for itself with the worker's own key (self_key_used)"


class Claim(Value, frozen=True, kw_only=True):
    report: Report
    name: str
    """Of its file."""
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
