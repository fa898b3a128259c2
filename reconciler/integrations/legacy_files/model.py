"""Results of tasks that we did not dispatch."""

from typing import Any

from reconciler.model.attempt import Proof, Report
from reconciler.model.base import Record
from reconciler.model.claims import Claim
from reconciler.model.effects import Effect, Query
from reconciler.model.machine import StateMachine
from reconciler.spec.compiled import Value

_OUTCOMES = ("done", "failed", "quarantined")


class Pickup(Record, frozen=True, kw_only=True):
    """It has its task's id, and closes out in the same order as a task of ours."""

    machine = StateMachine(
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


class FoundResults(Value, frozen=True, kw_only=True):
    tasks: tuple[str, ...] = ()
    again_in_s: float | None = None
    """Set if the folder may hold more."""


class NewResults(Query[FoundResults], frozen=True, kw_only=True):
    """Other people's tasks with a result that is newer than `since`, and that nobody has closed out."""

    handler = "integrations.legacy_files.results:new_results"
    default_answer = FoundResults()
    since: float


class OpenResult(Query[Claim | None], frozen=True, kw_only=True):
    """The result of the task with this id, unless it is gone or somebody has closed it out."""

    handler = "integrations.legacy_files.results:open_result"


class Publish(Effect, frozen=True, kw_only=True):
    """Write a file among the events, unless somebody has."""

    handler = "integrations.legacy_files.results:publish"
    name: str
    content: dict[str, Any]


class Timer(Value, frozen=True, kw_only=True):
    team: str
    running: bool
    """The file says so, and the task has no marker."""
    started_at: float | None = None
    ended_at: float | None = None


class TimerFile(Value, frozen=True, kw_only=True):
    timers: dict[str, Timer] = {}
    """By task."""
    problem: str | None = None
    """Why all or part of it was not understood."""
    unreadable: bool = False
    """It tells us nothing, so what it said before still holds."""
    fresh: bool = False
    """It is unreadable, but has only just changed, so its writer may not have finished."""


class ReadTimers(Query[TimerFile], frozen=True, kw_only=True):
    handler = "integrations.legacy_files.timer_file:read_timers"
    default_answer = TimerFile()


class Timers(Record, frozen=True, kw_only=True):
    """What we have made of the file so far. There is at most one."""

    running: dict[str, Timer] = {}
    """By task. One whose entry has no start time started when we first saw it."""
    overdue: tuple[str, ...] = ()
    day: str = ""
    charged: dict[str, int] = {}
    """The tokens put on that day's account, by task."""
    problem: str | None = None
