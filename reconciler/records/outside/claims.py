"""Claims: what somebody else writes to say that one of our tasks is finished."""

from reconciler.records.attempt import Failure, Report
from reconciler.records.exchange import Effect, Question
from reconciler.records.task import Task
from reconciler.spec.work import Value

SELF_KEY = "the report vouches for itself with the worker's own key (self_key_used)"


class Claim(Value, frozen=True, kw_only=True):
    report: Report
    name: str
    """Of its file."""
    bare: bool = False
    """It is a `.done` that says nothing more."""
    fresh: bool = False
    """It has only just been written."""
    unfinished: bool = False
    """It breaks off in the middle, and its writer may still be at it."""

    @property
    def objection(self) -> Failure | None:
        """Why no executor can take it."""
        if self.report.malformed:
            return Failure(cause="malformed_claim", detail=f"{self.name} {self.report.malformed}")
        return Failure(cause="not_owner", detail=SELF_KEY) if self.report.self_key_used else None


class ClaimOn(Question[Claim | None], frozen=True, kw_only=True):
    """The claim on the task's current attempt."""

    handler = "jobs.incoming:claim_on"
    task: Task


class LooseClaims(Question[str], frozen=True, kw_only=True):
    """Empty if the task with this id has no claim in the events folder, else a value that changes when they do."""

    handler = "jobs.incoming:loose_claims"
    unremarkable = ""


class LateClaims(Question[tuple[Task, ...]], frozen=True, kw_only=True):
    """The tasks that have a claim in the events folder and no attempt for it."""

    handler = "jobs.results:late_claims"
    unremarkable = ()


class TakeClaims(Effect, frozen=True, kw_only=True):
    """Move the task's claims to `incoming/`."""

    handler = "jobs.incoming:take"
    task: Task
