"""An attempt: one try at a task, by one team, from its admission until nothing of it runs.

An attempt that does not end well goes down one ladder, whatever the cause: ask it to stop, wait, end its descendants,
remove any outside schedule, close it. When several things are true at once, the order is: cancel, exit, timeout, stall.

Only the current attempt is a live record. When it ends it joins its task's `attempts`, so that a finished task is
one file in the archive.
"""

from enum import StrEnum

from reconciler.config.compiled import AgentKind
from reconciler.config.settings import TeamSettings
from reconciler.config.values import Value
from reconciler.core.machine import StateMachine, When
from reconciler.core.reason import Cause
from reconciler.core.record import LiveRecords, Record, initial
from reconciler.tasks.model.report import Failure, RefusedHost
from reconciler.tasks.model.usage import NOTHING, Usage


def attempt_id(task: str, number: int) -> str:
    """It also names the attempt's claim, log and prompt."""
    return f"{task}@{number}"


class AttemptState(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    DIAGNOSING = "diagnosing"
    STOPPING = "stopping"
    DRAINING = "draining"
    KILLING = "killing"
    UNSCHEDULING = "unscheduling"
    CLOSING = "closing"
    ENDED = "ended"


class ExecutorKind(StrEnum):
    """Where an attempt runs. Other code asks what an executor can do, and never which one it is."""

    LOCAL = "local"
    TEMPORAL = "temporal"
    EXTERNAL = "external"
    COKACDIR = "cokacdir"

    @classmethod
    def of(cls, team: TeamSettings, agent: AgentKind) -> "ExecutorKind":
        if team.task_queue:
            return cls.TEMPORAL
        return cls(agent) if agent in (cls.EXTERNAL, cls.COKACDIR) else cls.LOCAL

    @property
    def shares_disk(self) -> bool:
        """Its worker sees our files. Otherwise they travel through the git remote."""
        return self is not ExecutorKind.TEMPORAL

    @property
    def starts_process(self) -> bool:
        """Whether the executor starts the agent, with variables and a working directory.

        Otherwise a worker reports by a file.
        """
        return self in (ExecutorKind.LOCAL, ExecutorKind.TEMPORAL)

    @property
    def schedules(self) -> bool:
        """Whether the executor books a run on a shared bot, so that a report must say which attempt it is from."""
        return self is ExecutorKind.COKACDIR


class RecoveryAction(StrEnum):
    RETRY = "retry"
    """Spend an attempt, and queue the next if one is left."""
    REQUEUE = "requeue"
    """Queue another without spending one."""
    ACCEPT = "accept"
    """Take its report."""
    FAIL = "failed"
    CANCEL = "cancelled"
    ESCALATE = "escalated"
    QUARANTINE = "quarantined"


class Stop(Value, frozen=True, kw_only=True):
    """Why an attempt is being ended, and what follows."""

    failure: Failure
    recovery: RecoveryAction
    death: bool = False
    silent_s: float | None = None
    is_script_exit: bool = False
    """Whether a `run` step has exited with an error."""


def _has_its_clone(attempt: "Attempt", _: LiveRecords) -> bool:
    """A task with a scope starts only in a clone that was made for this attempt."""
    return not attempt.needs_clone or attempt.base is not None


def _has_a_cause(attempt: "Attempt", _: LiveRecords) -> bool:
    """An attempt is stopped only for a recorded cause."""
    return attempt.stop is not None


_S = AttemptState


class Attempt(Record, frozen=True, kw_only=True):
    """Its id is `<task>@<number>`, which is also the key of its process."""

    machine = StateMachine(
        {
            _S.STARTING: (When(_S.RUNNING, _has_its_clone), _S.ENDED),
            _S.RUNNING: (When(_S.DIAGNOSING, _has_a_cause), When(_S.STOPPING, _has_a_cause), _S.ENDED),
            _S.DIAGNOSING: (_S.STOPPING, _S.UNSCHEDULING),
            _S.STOPPING: (_S.DRAINING,),
            _S.DRAINING: (_S.KILLING,),
            _S.KILLING: (_S.UNSCHEDULING,),
            _S.UNSCHEDULING: (_S.CLOSING,),
            _S.CLOSING: (_S.ENDED,),
            _S.ENDED: (),
        },
        final=(_S.ENDED,),
    )

    state: AttemptState = initial(_S.STARTING)
    task: str
    number: int
    team: str
    """The team that really runs it, which may be the fallback of its task's."""
    settings: TeamSettings
    """That team as it was at admission. They hold for the checks of its work too, even if the team is renamed."""
    executor: ExecutorKind
    agent: AgentKind
    started_at: float
    ended_at: float | None = None
    needs_clone: bool = False
    base: str | None = None
    """The commit that its clone was made from."""
    session: str | None = None
    """The agent's id for its conversation; see `session.py`."""
    reserved: int = 0
    allowance: int | None = None
    """What was left of its budget at admission. A strict sandbox holds it to that even while no tick runs."""
    refused: tuple[RefusedHost, ...] = ()
    usage: Usage = NOTHING
    usage_by_day: dict[str, Usage] = {}
    """What it has put on each day's account."""
    stop: Stop | None = None
    failure: Failure | None = None
    said: str = ""
    """How its agent's final message begins, where the agent gave no summary."""

    # What has become of its work. The change forgets these when it starts afresh, and `stats` needs them.
    was_put_to_person: bool = False
    findings: tuple[str, ...] = ()
    """The names of the rules that have spoken."""
    endings: tuple[Cause, ...] = ()
    """How its task had ended on this work, each time that it was reopened."""

    @property
    def model(self) -> str | None:
        """The model that its team named. None where that was left to the agent, or where a `run` step has none."""
        return self.settings.model if self.agent == self.settings.agent else None

    @property
    def subject_id(self) -> tuple[str, str]:
        return "task", self.task

    @property
    def shown_state(self) -> str | None:
        return _SHOWN_AS.get(self.state, self.state)

    @property
    def owes_job(self) -> bool:
        """A plain command with no scope needs no preparation."""
        return self.state is _S.STARTING and (self.needs_clone or self.agent != "command")

    @property
    def has_clone_at_work(self) -> bool:
        return self.needs_clone

    @property
    def has_died(self) -> bool:
        """Whether people should hear of its end as a death. A script that exits with an error has merely failed."""
        return self.stop is not None and self.stop.death and not self.stop.is_script_exit

    @property
    def still_reserved(self) -> int:
        return 0 if self.final else max(0, self.reserved - self.usage.tokens)


_SHOWN_AS: dict[AttemptState, str | None] = {_S.ENDED: None}
