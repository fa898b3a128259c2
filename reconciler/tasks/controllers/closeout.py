"""Closeout, in its one order: the ledger entry, the collector result, and the marker last.

A task of ours and a result that we have picked up from another program both close out here. The outcome is committed
with the move to `ledgered`, which owes the files. Once they are on disk, the record moves to its outcome, and whatever
follows from that is decided in the same commit. So a consequence happens once, and if one raises, the record stays
`ledgered` and all of them are tried again.
"""

from collections.abc import Callable
from typing import Protocol, TypeVar, cast

from reconciler.checks.model.evidence import failure_among, quoted
from reconciler.core.controller import Controller
from reconciler.core.notices import Topic, notify
from reconciler.core.reason import Cause
from reconciler.core.record import Record
from reconciler.core.wording import is_rejection
from reconciler.core.world import World
from reconciler.pipelines.controllers.children import has_work_planned
from reconciler.tasks.controllers.adoption import dispatch_of
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.model.effects import CloseOut
from reconciler.tasks.model.report import Proof, Report
from reconciler.tasks.model.task import Outcome, Round, Task, TaskState, examiner_at_work, plan_of
from reconciler.tasks.model.view import view_of


class Closing(Protocol):
    """A record that closes out: a task of ours, or an integration's record of somebody else's."""

    @property
    def id(self) -> str: ...
    @property
    def key(self) -> str: ...
    @property
    def team(self) -> str | None: ...
    @property
    def round(self) -> Round: ...
    @property
    def outcome(self) -> Outcome | None: ...


R = TypeVar("R", bound=Record)

_TOPICS: dict[TaskState, Topic] = {
    TaskState.DONE: "completion",
    TaskState.ESCALATED: "escalation",
    TaskState.QUARANTINED: "quarantine",
}


def outcome_of(closed: Closing) -> Outcome:
    if closed.outcome is None:
        raise ValueError(f"{closed.id} has no outcome")
    return closed.outcome


def closeout_controller(kind: type[R], *consequences: Callable[[World, R], object]) -> Controller[R]:
    states = {state.value: state for state in kind.machine.rows}

    def close(world: World, record: R) -> None:
        closing = cast(Closing, record)
        if isinstance(record, Task) and examiner_at_work(record, world.records):
            return  # It spends the task's budget, which goes to the archive with the task.
        if _is_helper(closing) or world.result(record.key):
            outcome = outcome_of(closing)
            closed = cast(R, world.transition(cast(Record, record), states[outcome.state], outcome.reason))
            for consequence in () if _is_helper(closing) else consequences:
                consequence(world, closed)

    return Controller(
        kind, (states[TaskState.LEDGERED],), close, lambda world, each: _files(world, cast(Closing, each))
    )


def _is_helper(record: Closing) -> bool:
    """A helper is part of another task's work. That task's change reads its outcome, and nobody else is told."""
    return isinstance(record, Task) and record.is_helper


def _files(world: World, record: Closing) -> list[CloseOut]:
    if _is_helper(record):
        return []
    ours, outcome = view_of(record) if isinstance(record, Task) else None, outcome_of(record)
    files = CloseOut(
        key=record.key,
        task_id=record.id,
        team=ours.team if ours else record.team,
        outcome=outcome,
        local_time=local_time(world, outcome.at).isoformat(timespec="seconds"),
        report=record.round.report or Report(),
        proof=record.round.proof or Proof(),
        relay_hints=relay_hints(record),
        task=ours,
        dispatch=dispatch_of(world, record) if isinstance(record, Task) else None,
    )
    return [files]


def relay_hints(closed: Closing) -> tuple[str, ...]:
    """Why the coordinator is wanted. A report that was refused or called off asks for nobody."""
    believed = outcome_of(closed).state not in (TaskState.QUARANTINED, TaskState.CANCELLED)
    return closed.round.report.relay_hints if closed.round.report and believed else ()


def _evidence(task: Task) -> str:
    """The output of the check that it ended on. An earlier attempt's would mislead."""
    change, failure = task.change, task.attempts[-1].failure if task.attempts else None
    relevant = change and (change.unhealthy or (failure and failure.cause is Cause.VERIFICATION))
    lines = quoted(failure_among(change.checks)) if change and relevant else ""
    return lines and f"{lines}\nAll of it: `reconcile logs {task.id} --checks`"


def announce(world: World, task: Task) -> None:
    if task.cancellation and task.state is TaskState.CANCELLED:
        return
    if is_rejection(task.state, task.reason):  # The person who said no needs no message about it.
        notify(world, "log", task.id, f"{task.id} ({view_of(task).team}) was {task.reason}")
        return
    failure, topic = task.attempts[-1].failure if task.attempts else None, _TOPICS.get(task.state, "failure")
    if topic == "failure" and failure and failure.cause is Cause.TIMEOUT:
        topic = "timeout"
    asked = task.round.closing_question
    question = f"\nIt ended on a question: {asked}" if asked and asked not in task.reason.detail else ""
    said = f"{task.id} ({view_of(task).team}) {task.state}: {task.reason.plain}"
    if task.state is TaskState.DONE and has_work_planned(task):
        said = f"{task.id} ({view_of(task).team}) has planned {plan_of(task).size}. Those tasks have yet to run"
    # An id may be a mere number or a transliteration, which tells nobody on a phone what has ended.
    title = f"\nTask: {task.title}" if task.title else ""
    notify(world, topic, task.id, said + title + question + _evidence(task))
