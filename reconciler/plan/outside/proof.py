"""The second level of owner proof: what a schedule's history says about a report that names it."""

from reconciler.guards.text import duration
from reconciler.plan.world import World
from reconciler.records.attempt import Proof
from reconciler.records.base import Record
from reconciler.records.exchange import Receipt
from reconciler.records.outside.bots import FirstCommitSeen, History

PROOF_EVERY_S = 5


def history_in(receipt: Receipt) -> History:
    return History(answer="failed", text=receipt.error) if receipt.error else receipt.read(History)


def judge(world: World, history: History, schedule_id: str, asking_since: float) -> tuple[Proof, str]:
    """The proof, and the same in words."""
    patience_s, schedule = world.settings.pickup.proof_wait_seconds, f"schedule {schedule_id}"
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
        words = f"{schedule} has no finished run of ours after {duration(patience_s)} (pickup.proof_wait_seconds)"
    return Proof(
        l1_outcome="named", l2_verdict=verdict, schedule_id=schedule_id, query_ok=verdict != "query_failed"
    ), words


def is_look_due(world: World, record: Record, every_s: float) -> bool:
    """Each tick looks once, and a process that stays looks at intervals."""
    return record.entered <= world.ask(FirstCommitSeen()) or world.due(record.since + every_s)
