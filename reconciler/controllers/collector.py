"""The verdict on a finished task, and its marker, in the form that older scripts read."""

from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import asdict

from reconciler import __version__
from reconciler.controllers.clock import local_time
from reconciler.controllers.world import World
from reconciler.integrations.legacy_files.model import Pickup
from reconciler.model.attempt import Proof, Report
from reconciler.model.task import Task

KST = timezone(timedelta(hours=9))
_VERDICTS = {
    "done": ("CLOSEOUT_DONE", "done_acked"),
    "failed": ("CLOSEOUT_FAILED", "failure_recorded"),
    "cancelled": ("CLOSEOUT_CANCELLED", "cancel_recorded"),
    "escalated": ("ESCALATE", "escalated"),
    "quarantined": ("QUARANTINE", "quarantined"),
}


def relay_hints(closed: Task | Pickup) -> tuple[str, ...]:
    """Why the coordinator is wanted. A report that was refused or called off asks for nobody."""
    return closed.report.relay_hints if closed.report and closed.outcome not in ("quarantined", "cancelled") else ()


def collector_result(closed: Task | Pickup) -> dict[str, Any]:
    verdict, action = _VERDICTS[closed.outcome or ""]
    report, hints = closed.report or Report(), relay_hints(closed)
    ours = closed if isinstance(closed, Task) else None
    scope = ours and ours.spec.scope
    return {
        "task_id": closed.id,
        "attempt": ours.attempt if ours else report.attempt,
        "source_result_sha256": report.sha256,
        "verdict": "WAKE_BUILT" if hints and closed.outcome != "escalated" else verdict,
        "outcome": closed.outcome,
        "reason": closed.verdict,
        "owner_proof": asdict(closed.proof or Proof()),
        "dedupe": {"key": f"{closed.id}#{ours.closeouts + 1 if ours else 1}", "duplicate": False},
        "scope": None if scope is None else {"paths": scope.paths, "forbidden_paths": scope.forbidden_paths},
        "closeout_action": action,
        "agent_relay": {"required": bool(hints), "reason": hints[0] if hints else None},
        "relay_hints": hints,
        "contract_violation": report.callback_schedule_created,
        "ts_kst": datetime.fromtimestamp(closed.closed_at, KST).isoformat(timespec="seconds"),
        "runner_version": __version__,
    }


def marker(world: World, closed: Task | Pickup) -> dict[str, Any]:
    return {
        "task_id": closed.id,
        "team_id": closed.team,
        "status": closed.outcome,
        "summary": closed.verdict,
        "end_time": local_time(world, closed.closed_at).isoformat(timespec="seconds"),
    }
