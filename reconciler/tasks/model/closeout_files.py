"""What the collector result and the markers hold, in the form that older scripts read."""

from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import asdict

from reconciler import __version__
from reconciler.tasks.model.effects import CloseOut
from reconciler.tasks.model.task import TaskState

_KST = timezone(timedelta(hours=9))
_VERDICTS = {
    TaskState.DONE: ("CLOSEOUT_DONE", "done_acked"),
    TaskState.FAILED: ("CLOSEOUT_FAILED", "failure_recorded"),
    TaskState.CANCELLED: ("CLOSEOUT_CANCELLED", "cancel_recorded"),
    TaskState.ESCALATED: ("ESCALATE", "escalated"),
    TaskState.QUARANTINED: ("QUARANTINE", "quarantined"),
}


def verdict_of(state: TaskState, relay_hints: tuple[str, ...]) -> str:
    return "WAKE_BUILT" if relay_hints and state is not TaskState.ESCALATED else _VERDICTS[state][0]


def collector_result(closed: CloseOut) -> dict[str, Any]:
    outcome, report, hints, ours = closed.outcome, closed.report, closed.relay_hints, closed.task
    scope = ours and ours.spec.scope
    return {
        "task_id": closed.task_id,
        "attempt": ours.attempt if ours else report.attempt,
        "source_result_sha256": report.sha256,
        "verdict": verdict_of(outcome.state, hints),
        "outcome": outcome.state,
        "reason": str(outcome.reason),
        "cause": outcome.reason.cause,
        "owner_proof": asdict(closed.proof),
        "dedupe": {"key": f"{closed.task_id}#{ours.closeouts + 1 if ours else 1}", "duplicate": False},
        "scope": None if scope is None else {"paths": scope.paths, "forbidden_paths": scope.forbidden_paths},
        "closeout_action": _VERDICTS[outcome.state][1],
        "agent_relay": {"required": bool(hints), "reason": hints[0] if hints else None},
        "relay_hints": hints,
        "contract_violation": report.callback_schedule_created,
        "ts_kst": datetime.fromtimestamp(outcome.at, _KST).isoformat(timespec="seconds"),
        "runner_version": __version__,
    } | _for_adoption(closed)


def _for_adoption(closed: CloseOut) -> dict[str, Any]:
    """What a ledger that was restored from a backup needs to take the outcome of one of our tasks over."""
    if closed.task is None:
        return {}
    change = closed.task.change
    work = {"delivered": change.delivered, "saved": change.saved} if change else {}
    landed = {"merge_sha": change.merge_sha} if change and change.delivered else {}
    return {"dispatch": closed.dispatch, "why": closed.outcome.reason} | work | landed


def marker_content(closed: CloseOut, suffix: str) -> dict[str, Any]:
    if suffix == ".scope-violation.json":
        return {"task_id": closed.task_id, "violations": [asdict(violation) for violation in closed.violations]}
    return {
        "task_id": closed.task_id,
        "team_id": closed.team,
        "status": closed.outcome.state,
        "summary": str(closed.outcome.reason),
        "end_time": closed.local_time,
    }
