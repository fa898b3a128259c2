"""Closes out the results of tasks that we did not dispatch, once the operator has turned that on."""

from collections.abc import Iterator

from reconciler.controllers.base import Controller, each_pass
from reconciler.controllers.collector import collector_result, marker, relay_hints
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.promises import record_followups
from reconciler.controllers.world import World
from reconciler.guards.text import one_line
from reconciler.integrations.cokacdir.model import AskHistory
from reconciler.integrations.cokacdir.proof import PROOF_EVERY_S, history_in, is_look_due, judge
from reconciler.integrations.cokacdir.relays import bot_teams, build_relay
from reconciler.integrations.legacy_files.model import NewResults, OpenResult, Pickup, Publish
from reconciler.integrations.legacy_files.timers import timer_team
from reconciler.model.attempt import Proof, Report
from reconciler.model.effects import Effect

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
        world.transition(pickup, "drop", "another program has dealt with it")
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
    elif world.records.count(Pickup, "proving") < _PROVING_MAX:
        reason = f"ask whether schedule {report.schedule_id} is ours; if so, {_prospect(report)}"
        world.transition(pickup, "ask", "" if pickup.proof else reason, report=report)


def _prospect(report: Report) -> str:
    return f"WAKE_BUILT ({', '.join(report.relay_hints)})" if report.relay_hints else "close it out with no wake"


def _effects_of_question(world: World, pickup: Pickup) -> Iterator[Effect]:
    schedule_id = pickup.report.schedule_id if pickup.report else None
    yield AskHistory(key=pickup.key, teams=_owners(world, pickup), schedule_id=schedule_id or "")


def _prove(world: World, pickup: Pickup) -> None:
    receipt, report = world.receipt(pickup.key), pickup.report or Report()
    if receipt is None:
        return
    if receipt.lost:
        world.transition(pickup, "again", "")
        return
    proof, finding = judge(world, history_in(receipt), report.schedule_id or "", pickup.created_at)
    if proof.l2_verdict == "pending":
        world.transition(pickup, "wait", "" if pickup.proof else finding, proof=proof)
    else:
        _end(world, pickup, report, proof, None if proof.l2_verdict == "owner" else finding)


def _end(world: World, pickup: Pickup, report: Report, proof: Proof, refusal: str | None = None) -> None:
    outcome = "quarantined" if refusal else "failed" if report.status == "failed" else "done"
    verdict = one_line(clean(refusal or report.summary), 600) or "it reported"
    ended = world.update(pickup, report=report, proof=proof, outcome=outcome, verdict=verdict, closed_at=world.now)
    hints = "".join(f" ({hint})" for hint in relay_hints(ended)[:1])
    world.transition(ended, "end", f"{collector_result(ended)['verdict']}{hints}: {verdict}")


def _effects_of_result(world: World, pickup: Pickup) -> Iterator[Effect]:
    yield Publish(key=pickup.key, name=f"{pickup.id}.collector_result.json", content=collector_result(pickup))


def _collect(world: World, pickup: Pickup) -> None:
    if world.receipt(pickup.key):
        world.transition(pickup, "collect", "the collector result is written")


def _effects_of_marker(world: World, pickup: Pickup) -> Iterator[Effect]:
    if pickup.outcome == "done":
        yield Publish(key=pickup.key, name=f"{pickup.id}.done", content=marker(world, pickup))


def _close(world: World, pickup: Pickup) -> None:
    """A success needs no notice from here: its marker is announced like anybody's."""
    if not pickup.outcome or (pickup.outcome == "done" and not world.receipt(pickup.key)):
        return
    if pickup.outcome != "done":
        topic = "failure" if pickup.outcome == "failed" else "quarantine"
        notify(world, topic, pickup.id, f"{pickup.id} ({pickup.team or 'not ours'}) {pickup.outcome}: {pickup.verdict}")
    if pickup.report and pickup.outcome != "quarantined":
        record_followups(world, pickup.id, pickup.report.followups, f"team {pickup.team or 'unknown'}")
    build_relay(world, world.transition(pickup, pickup.outcome, pickup.verdict))


CONTROLLERS = (
    each_pass(_find),
    Controller(Pickup, ("proving",), _prove, _effects_of_question),
    Controller(Pickup, ("found",), _examine),
    Controller(Pickup, ("ledgered",), _collect, _effects_of_result),
    Controller(Pickup, ("collected",), _close, _effects_of_marker),
    Controller(Pickup, Pickup.machine.final, World.archive),
)
