"""Results of tasks that we did not dispatch."""

from typing import Any

from reconciler.machines.table import Table
from reconciler.records.attempt import Proof, Report
from reconciler.records.base import Record
from reconciler.records.exchange import Effect, Question
from reconciler.records.outside.claims import Claim
from reconciler.spec.work import Value

_OUTCOMES = ("done", "failed", "quarantined")


class Pickup(Record, frozen=True, kw_only=True):
    """It has its task's id, and closes out in the same order as a task of ours."""

    table = Table(
        {
            "found": {"ask": "proving", "end": "ledgered", "drop": "dropped"},
            "proving": {"wait": "found", "again": "proving", "end": "ledgered"},
            "ledgered": {"collect": "collected"},
            "collected": {outcome: outcome for outcome in _OUTCOMES},
            **{state: {} for state in (*_OUTCOMES, "dropped")},
        },
        final=(*_OUTCOMES, "dropped"),
    )
    folder = "pickups"

    team: str | None = None
    report: Report | None = None
    proof: Proof | None = None
    outcome: str | None = None
    verdict: str = ""
    closed_at: float = 0


class Found(Value, frozen=True, kw_only=True):
    tasks: tuple[str, ...] = ()
    again_in_s: float | None = None
    """Set if the folder may hold more."""


class NewResults(Question[Found], frozen=True, kw_only=True):
    """Other people's tasks with a result that is newer than `since`, and that nobody has closed out."""

    handler = "jobs.results:new_results"
    unremarkable = Found()
    since: float


class OpenResult(Question[Claim | None], frozen=True, kw_only=True):
    """The result of the task with this id, unless it is gone or somebody has closed it out."""

    handler = "jobs.results:open_result"


class Publish(Effect, frozen=True, kw_only=True):
    """Write a file among the events, unless somebody has."""

    handler = "jobs.results:publish"
    name: str
    content: dict[str, Any]
