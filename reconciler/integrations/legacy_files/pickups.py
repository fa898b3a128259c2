"""Closes out the results of tasks that we did not dispatch, once the operator has turned that on."""

from reconciler.config.guards.text import one_line
from reconciler.core.controller import Controller, each_pass
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Reason
from reconciler.core.world import World
from reconciler.integrations.cokacdir.model import AskHistory, ScheduleHistory
from reconciler.integrations.cokacdir.proof import PROOF_EVERY_S, failed_query, is_look_due, judge
from reconciler.integrations.cokacdir.relays import bot_teams, build_relay
from reconciler.integrations.legacy_files.model import NewResults, OpenResult, Pickup, PickupState
from reconciler.integrations.legacy_files.timers import timer_team
from reconciler.people.controllers.promises import record_followups
from reconciler.tasks.controllers.closeout import closeout_controller, relay_hints
from reconciler.tasks.model.closeout_files import verdict_of
from reconciler.tasks.model.report import Proof, Report
from reconciler.tasks.model.task import Outcome, TaskState

_PROVING_MAX = 4


def _find(world: World) -> None:
    settings = world.settings.pickup
    if not settings.driver_enabled or settings.activation_epoch is None or world.paused:
        return
    found = world.query(NewResults(since=settings.activation_epoch))
    for task_id in found.tasks:
        claim = world.query(OpenResult(key=task_id))
        if claim and claim.unfinished:
            world.wake(world.now + 1)
        elif claim:
            team = timer_team(world, task_id)
            world.create(Pickup(id=task_id, team=team and one_line(team, 64)), f"{claim.name} is new, and not ours")
    if found.again_in_s is not None:
        world.wake(world.now + found.again_in_s, "hold")


def _owners(world: World, pickup: Pickup) -> tuple[str, ...]:
    """The bots whose schedule it may be. There are none for the work of a team that is no bot."""
    bots, coordinator = bot_teams(world), world.settings.pickup.coordinator
    if pickup.team in bots:
        return tuple(name for name in bots if name in (pickup.team, coordinator))
    return () if pickup.team in world.settings.teams else tuple(bots)


def _examine(world: World, pickup: Pickup) -> None:
    if pickup.proof and not is_look_due(world, pickup, PROOF_EVERY_S):
        return
    claim = world.query(OpenResult(key=pickup.id))
    if claim is None:
        world.transition(pickup, PickupState.DROPPED, "another program has dealt with it")
        return
    report = claim.report
    if claim.unfinished:
        world.wake(world.now + 1)
    elif claim.objection:
        proof = Proof(
            l1_outcome="malformed" if report.malformed else "self_key", l2_verdict="not_asked", query_ok=False
        )
        _end(world, pickup, report, proof, claim.objection.detail)
    elif not _owners(world, pickup):
        _end(world, pickup, report, Proof(l1_outcome="not_ours", l2_verdict="no_executor", query_ok=False))
    elif not report.schedule_id:
        proof = Proof(l1_outcome="unnamed", l2_verdict="not_asked", query_ok=False)
        _end(world, pickup, report, proof, "the report names no `schedule_id`, so its owner cannot be proved")
    elif world.records.count(Pickup, PickupState.PROVING) < _PROVING_MAX:
        reason = f"ask whether schedule {report.schedule_id} is ours; if so, {_prospect(report)}"
        world.transition(pickup, PickupState.PROVING, "" if pickup.proof else reason, report=report)


def _prospect(report: Report) -> str:
    return f"WAKE_BUILT ({', '.join(report.relay_hints)})" if report.relay_hints else "close it out with no wake"


def _proving(world: World, pickup: Pickup) -> AskHistory:
    schedule_id = pickup.report.schedule_id if pickup.report else None
    return AskHistory(key=pickup.key, teams=_owners(world, pickup), schedule_id=schedule_id or "")


def _proved(world: World, pickup: Pickup, history: ScheduleHistory) -> None:
    report = pickup.report or Report()
    proof, finding = judge(world, history, report.schedule_id or "", pickup.created_at)
    if proof.l2_verdict == "pending":
        world.transition(pickup, PickupState.FOUND, "" if pickup.proof else finding, proof=proof)
    else:
        _end(world, pickup, report, proof, None if proof.l2_verdict == "owner" else finding)


def _not_proved(world: World, pickup: Pickup, error: JobError) -> None:
    _proved(world, pickup, failed_query(error))


def _end(world: World, pickup: Pickup, report: Report, proof: Proof, refusal: str | None = None) -> None:
    unfinished = report.status in ("failed", "needs_input")  # We cannot answer the agent of another program.
    state = TaskState.QUARANTINED if refusal else TaskState.FAILED if unfinished else TaskState.DONE
    reason = one_line(clean(refusal or report.question or report.summary), 600) or "it reported"
    ended = world.update(
        pickup, report=report, proof=proof, outcome=Outcome(state=state, reason=Reason(detail=reason), at=world.now)
    )
    hints = "".join(f" ({hint})" for hint in relay_hints(ended)[:1])
    world.transition(ended, PickupState.LEDGERED, f"{verdict_of(state, relay_hints(ended))}{hints}: {reason}")


def _announce(world: World, pickup: Pickup) -> None:
    """A success needs no notice from here: its marker is announced like anybody's."""
    if pickup.state is not PickupState.DONE:
        topic = "failure" if pickup.state is PickupState.FAILED else "quarantine"
        notify(world, topic, pickup.id, f"{pickup.id} ({pickup.team or 'not ours'}) {pickup.state}: {pickup.reason}")


def _record_followups(world: World, pickup: Pickup) -> None:
    if pickup.report and pickup.state is not PickupState.QUARANTINED:
        record_followups(world, pickup.id, pickup.report.followups, f"team {pickup.team or 'unknown'}")


CONTROLLERS = (
    each_pass(_find),
    job_controller(Pickup, PickupState.PROVING, _proving, _proved, _not_proved),
    Controller(Pickup, (PickupState.FOUND,), _examine),
    closeout_controller(Pickup, _announce, _record_followups, build_relay),
    Controller(Pickup, Pickup.machine.final, World.archive),
)
