"""A report with a true hint gets one relay: a wake of the coordinator, or else a notice."""

from collections.abc import Iterator

from reconciler.controllers.base import Controller, on_closed
from reconciler.controllers.collector import relay_hints
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.promises import open_promises, promise_line
from reconciler.controllers.world import World
from reconciler.guards.text import one_line
from reconciler.integrations.cokacdir.model import Relay, Wake
from reconciler.integrations.legacy_files.model import Pickup
from reconciler.model.effects import Effect
from reconciler.model.task import Task


def bot_teams(world: World) -> list[str]:
    return [name for name, team in world.settings.teams.items() if team.agent == "cokacdir"]


def build_relay(world: World, closed: Task | Pickup) -> None:
    if closed.report and (hints := relay_hints(closed)):
        relay = Relay(
            id=f"{closed.id}@relay-{world.commit}",
            task=closed.id,
            team=closed.team,
            outcome=closed.outcome or "",
            hints=hints,
            summary=one_line(closed.report.summary, 1000),
        )
        world.create(relay, f"WAKE_BUILT: {', '.join(hints)}")


def _tell(world: World, relay: Relay, why: str) -> None:
    summary = f": {relay.summary}" if relay.summary else ""
    notify(world, "relay", relay.task, f"{relay.task} asks for you ({', '.join(relay.hints)}){summary}\n{why}")
    world.transition(relay, "tell", clean(why))


def _route(world: World, relay: Relay) -> None:
    pickup, bots = world.settings.pickup, bot_teams(world)
    if not bots:
        _tell(world, relay, "Nobody was woken, since no team is a cokacdir bot.")
    elif not pickup.real_wake_enabled:
        _tell(world, relay, "Nobody was woken, since pickup.real_wake_enabled is off.")
    else:
        coordinator = pickup.coordinator or (relay.team if relay.team in bots else bots[0])
        world.transition(relay, "send", f"send the report to team {coordinator}, and wake it", coordinator=coordinator)


def _effects_of_wake(world: World, relay: Relay) -> Iterator[Effect]:
    promises = tuple(promise_line(world, promise) for promise in open_promises(world))
    yield Wake(key=relay.key, relay=relay, promises=promises)


def _conclude(world: World, relay: Relay) -> None:
    receipt = world.receipt(relay.key)
    if receipt is None:
        return
    if receipt.lost:
        world.transition(relay, "again", "its call was interrupted; find out how far it got")
    elif receipt.error:
        _tell(world, relay, f"Team {relay.coordinator} may not have been woken: {receipt.error}")
    else:
        world.transition(relay, "wake", f"team {relay.coordinator} wakes in a minute")
        if receipt.value:
            notify(world, "warning", relay.task, f"The report of {relay.task} was not sent: {receipt.value}")


CONTROLLERS = (
    on_closed(lambda world, task: task.parent or build_relay(world, task)),
    Controller(Relay, ("built",), _route),
    Controller(Relay, ("sending",), _conclude, _effects_of_wake),
    Controller(Relay, Relay.machine.final, World.archive),
)
