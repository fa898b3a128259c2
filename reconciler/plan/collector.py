"""The collector result: the verdict on a finished task, in the form that older scripts read."""

from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import asdict

from reconciler import __version__
from reconciler.records.attempt import Proof, Report
from reconciler.records.task import Task

KST = timezone(timedelta(hours=9))
_VERDICTS = {
    "done": ("CLOSEOUT_DONE", "done_acked"),
    "failed": ("CLOSEOUT_FAILED", "failure_recorded"),
    "cancelled": ("CLOSEOUT_CANCELLED", "cancel_recorded"),
    "escalated": ("ESCALATE", "escalated"),
    "quarantined": ("QUARANTINE", "quarantined"),
}


def collector_result(task: Task) -> dict[str, Any]:
    verdict, action = _VERDICTS[task.outcome or ""]
    report, scope = task.report or Report(), task.work.scope
    return {
        "task_id": task.id,
        "attempt": task.attempt,
        "source_result_sha256": report.sha256,
        "verdict": verdict,
        "reason": task.verdict,
        "owner_proof": asdict(task.proof or Proof()),
        "dedupe": {"key": f"{task.id}#{task.closeouts + 1}", "duplicate": False},
        "scope": None if scope is None else {"paths": scope.paths, "forbidden_paths": scope.forbidden_paths},
        "closeout_action": action,
        "agent_relay": {"required": False, "reason": None},
        "contract_violation": report.callback_schedule_created,
        "ts_kst": datetime.fromtimestamp(task.closed_at, KST).isoformat(timespec="seconds"),
        "runner_version": __version__,
    }
