"""Closeout, in its one order: the ledger entry, the collector result, and the marker last.

A task of ours and a result that we have picked up from another program both close out here. The outcome is committed
with the move to `ledgered`, which owes the files. Once they are on disk, the record moves to its outcome, and whatever
follows from that is decided in the same commit. So a consequence happens once, and if one raises, the record stays
`ledgered` and all of them are tried again.

The files have the form that older scripts read.
"""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar, cast

from msgspec.structs import asdict

from reconciler import __version__
from reconciler.controllers.base import Controller
from reconciler.controllers.clock import local_time
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.task.adoption import dispatch_of
from reconciler.controllers.world import World
from reconciler.integrations.legacy_files.model import Pickup
from reconciler.model.base import Record
from reconciler.model.evidence import failure_among, quoted
from reconciler.model.notice import Topic
from reconciler.model.reason import Cause
from reconciler.model.report import Proof, Report
from reconciler.model.task import Outcome, Task, TaskFields, TaskState, TaskView, view_of
from reconciler.model.task_effects import CloseOut
from reconciler.model.wording import is_rejection

R = TypeVar("R", bound=Task | Pickup)

KST = timezone(timedelta(hours=9))
_VERDICTS = {
    TaskState.DONE: ("CLOSEOUT_DONE", "done_acked"),
    TaskState.FAILED: ("CLOSEOUT_FAILED", "failure_recorded"),
    TaskState.CANCELLED: ("CLOSEOUT_CANCELLED", "cancel_recorded"),
    TaskState.ESCALATED: ("ESCALATE", "escalated"),
    TaskState.QUARANTINED: ("QUARANTINE", "quarantined"),
}
_TOPICS: dict[TaskState, Topic] = {
    TaskState.DONE: "completion",
    TaskState.ESCALATED: "escalation",
    TaskState.QUARANTINED: "quarantine",
}


def outcome_of(closed: TaskFields | Pickup) -> Outcome:
    if closed.outcome is None:
        raise ValueError(f"{closed.id} has no outcome")
    return closed.outcome


def closeout_controller(kind: type[R], *consequences: Callable[[World, R], object]) -> Controller[R]:
    states = {state.value: state for state in kind.machine.rows}

    def close(world: World, record: R) -> None:
        if _is_review(record) or world.result(record.key):
            outcome = outcome_of(record)
            closed = cast(R, world.transition(cast(Record, record), states[outcome.state], outcome.reason))
            for consequence in () if _is_review(record) else consequences:
                consequence(world, closed)

    return Controller(kind, (states[TaskState.LEDGERED],), close, _files)


def _is_review(record: Task | Pickup) -> bool:
    """A review is part of another task's work. That task's change reads its outcome, and nobody else is told."""
    return isinstance(record, Task) and record.is_helper


def _files(world: World, record: Task | Pickup) -> list[CloseOut]:
    if _is_review(record):
        return []
    closed = view_of(record) if isinstance(record, Task) else record
    result, ours = collector_result(closed), closed if isinstance(closed, TaskView) else None
    if isinstance(record, Task):  # What `adoption.py` needs to take the outcome over.
        change = record.change
        result["dispatch"] = dispatch_of(world, record)
        result |= {"delivered": change.delivered, "saved": change.saved} if change else {}
        result |= {"merge_sha": change.merge_sha} if change and change.delivered else {}
    return [CloseOut(key=record.key, task_id=record.id, result=result, markers=_markers(world, closed), task=ours)]


def relay_hints(closed: TaskFields | Pickup) -> tuple[str, ...]:
    """Why the coordinator is wanted. A report that was refused or called off asks for nobody."""
    believed = outcome_of(closed).state not in (TaskState.QUARANTINED, TaskState.CANCELLED)
    return closed.report.relay_hints if closed.report and believed else ()


def collector_result(closed: TaskView | Pickup) -> dict[str, Any]:
    outcome, report, hints = outcome_of(closed), closed.report or Report(), relay_hints(closed)
    verdict, action = _VERDICTS[outcome.state]
    ours = closed if isinstance(closed, TaskView) else None
    scope = ours and ours.spec.scope
    return {
        "task_id": closed.id,
        "attempt": ours.attempt if ours else report.attempt,
        "source_result_sha256": report.sha256,
        "verdict": "WAKE_BUILT" if hints and outcome.state is not TaskState.ESCALATED else verdict,
        "outcome": outcome.state,
        "reason": str(outcome.reason),
        "cause": outcome.reason.cause,
        "owner_proof": asdict(closed.proof or Proof()),
        "dedupe": {"key": f"{closed.id}#{ours.closeouts + 1 if ours else 1}", "duplicate": False},
        "scope": None if scope is None else {"paths": scope.paths, "forbidden_paths": scope.forbidden_paths},
        "closeout_action": action,
        "agent_relay": {"required": bool(hints), "reason": hints[0] if hints else None},
        "relay_hints": hints,
        "contract_violation": report.callback_schedule_created,
        "ts_kst": datetime.fromtimestamp(outcome.at, KST).isoformat(timespec="seconds"),
        "runner_version": __version__,
    }


def _markers(world: World, closed: TaskView | Pickup) -> dict[str, dict[str, Any]]:
    outcome = outcome_of(closed)
    content = {
        "task_id": closed.id,
        "team_id": closed.team,
        "status": outcome.state,
        "summary": str(outcome.reason),
        "end_time": local_time(world, outcome.at).isoformat(timespec="seconds"),
    }
    if outcome.state is TaskState.DONE:
        return {".done": content}
    if outcome.state is not TaskState.ESCALATED:
        return {}
    violations = closed.change.violations if isinstance(closed, TaskView) and closed.change else ()
    listed = {"task_id": closed.id, "violations": [asdict(violation) for violation in violations]}
    return ({".scope-violation.json": listed} if violations else {}) | {".escalate": content}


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
    asked = task.closing_question
    question = f"\nIt ended on a question: {asked}" if asked and asked not in task.reason.detail else ""
    said = f"{task.id} ({view_of(task).team}) {task.state}: {task.reason.plain}"
    # An id may be a mere number or a transliteration, which tells nobody on a phone what has ended.
    title = f"\nTask: {task.title}" if task.title else ""
    notify(world, topic, task.id, said + title + question + _evidence(task))
