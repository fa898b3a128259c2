"""`memory/task-timers.json`, in which older scripts note who works on what."""

from reconciler.records.base import Record
from reconciler.records.exchange import Question
from reconciler.spec.work import Value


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


class ReadTimers(Question[TimerFile], frozen=True, kw_only=True):
    handler = "jobs.timers:read_timers"
    unremarkable = TimerFile()


class Timers(Record, frozen=True, kw_only=True):
    """What we have made of the file so far. There is at most one."""

    running: dict[str, Timer] = {}
    """By task. One whose entry has no start time started when we first saw it."""
    overdue: tuple[str, ...] = ()
    day: str = ""
    charged: dict[str, int] = {}
    """The tokens put on that day's account, by task."""
    problem: str | None = None
