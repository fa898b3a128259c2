"""The second level of owner proof: what a schedule's history says about a report that names it."""

from math import inf

from reconciler.config.guards.text import duration
from reconciler.core.jobs import JobError
from reconciler.core.record import Record
from reconciler.core.world import World
from reconciler.integrations.cokacdir.model import ScheduleHistory
from reconciler.tasks.model.report import Proof

PROOF_EVERY_S = 5


def failed_query(error: JobError) -> ScheduleHistory:
    return ScheduleHistory(answer="failed", text=error.text)


def judge(
    world: World, history: ScheduleHistory, schedule_id: str, asking_since: float, timeout_s: float = inf
) -> tuple[Proof, str]:
    """The proof, and the same in words. The rest of a run cannot take longer than all of it may: `timeout_s`."""
    patience_s, schedule = min(world.settings.pickup.proof_wait_seconds, timeout_s), f"schedule {schedule_id}"
    if history.answer == "finished":
        verdict, words = "owner", f"the history of {schedule} shows that it is ours"
    elif history.answer == "failed":
        verdict, words = "query_failed", f"the history of {schedule} could not be read: {history.text}"
    elif history.answer == "foreign":
        verdict, words = "not_owner", f"{schedule} is not one of ours"
    elif world.now < max(asking_since, world.workspace.steady_since) + patience_s:
        verdict, words = "pending", f"NOOP_NOT_READY: {schedule} has no finished run yet"
    else:
        verdict = "not_owner"
        setting = "timeout_minutes" if patience_s == timeout_s else "pickup.proof_wait_seconds"
        words = f"{schedule} has no finished run of ours after {duration(patience_s)} ({setting})"
    return Proof(
        l1_outcome="named", l2_verdict=verdict, schedule_id=schedule_id, query_ok=verdict != "query_failed"
    ), words


def is_look_due(world: World, record: Record, every_s: float) -> bool:
    """Each tick looks once, and a process that stays looks at intervals."""
    return record.entered_seq <= world.first_seq or world.due(record.since + every_s)
