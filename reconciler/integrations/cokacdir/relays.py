"""A report with a true hint gets one relay: a wake of the coordinator, or else a notice."""

from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import clean, notify
from reconciler.core.world import World
from reconciler.integrations.cokacdir.model import Relay, RelayState, Wake
from reconciler.integrations.legacy_files.model import Pickup
from reconciler.merge.model.change import Change, ChangeState
from reconciler.people.controllers.promises import open_promises, promise_line
from reconciler.tasks.controllers.closeout import outcome_of, relay_hints
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import TaskView, view_of


def bot_teams(world: World) -> list[str]:
    return [name for name, team in world.settings.teams.items() if team.agent == "cokacdir"]


def _build(world: World, asking: TaskView | Pickup, state: str, hints: tuple[str, ...]) -> None:
    relay = Relay(
        id=f"{asking.id}@relay-{world.seq}",
        task=asking.id,
        team=asking.team,
        outcome=state,
        hints=hints,
        summary=one_line(asking.round.report.summary if asking.round.report else "", 1000),
    )
    world.create(relay, f"WAKE_BUILT: {', '.join(hints)}")


def build_relay(world: World, closed: Task | Pickup) -> None:
    """A consequence of closeout."""
    hints, relayed = relay_hints(closed), closed.round.relayed if isinstance(closed, Task) else ()
    if set(hints) - set(relayed):
        _build(world, view_of(closed) if isinstance(closed, Task) else closed, outcome_of(closed).state, hints)


def _relay_early(world: World, waiting: Task | Change) -> None:
    """Closeout has to wait for a person here, and the coordinator should not."""
    task = waiting if isinstance(waiting, Task) else task_of(world, waiting)
    hints = task.round.report.relay_hints if task.round.report else ()
    if set(hints) - set(task.round.relayed):
        _build(world, task_view(world, task), waiting.state, hints)
        world.update(task, round=replace(task.round, relayed=tuple(dict.fromkeys((*task.round.relayed, *hints)))))


def _tell(world: World, relay: Relay, why: str) -> None:
    summary = f": {relay.summary}" if relay.summary else ""
    notify(world, "relay", relay.task, f"{relay.task} asks for you ({', '.join(relay.hints)}){summary}\n{why}")
    world.transition(relay, RelayState.NOTICED, clean(why))


def _route(world: World, relay: Relay) -> None:
    pickup, bots = world.settings.pickup, bot_teams(world)
    if not bots:
        _tell(world, relay, "Nobody was woken, since no team is a cokacdir bot.")
    elif not pickup.real_wake_enabled:
        _tell(world, relay, "Nobody was woken, since pickup.real_wake_enabled is off.")
    else:
        coordinator = pickup.coordinator or (relay.team if relay.team in bots else bots[0])
        world.transition(
            relay, RelayState.SENDING, f"send the report to team {coordinator}, and wake it", coordinator=coordinator
        )


def _wake(world: World, relay: Relay) -> Wake:
    promises = tuple(promise_line(world, promise) for promise in open_promises(world))
    return Wake(key=relay.key, relay=relay, promises=promises)


def _woken(world: World, relay: Relay, unsent: str | None) -> None:
    world.transition(relay, RelayState.WOKEN, f"team {relay.coordinator} wakes in a minute")
    if unsent:
        notify(world, "warning", relay.task, f"The report of {relay.task} was not sent: {unsent}")


def _not_woken(world: World, relay: Relay, error: JobError) -> None:
    _tell(world, relay, f"Team {relay.coordinator} may not have been woken: {error.text}")


CONTROLLERS = (
    Controller(Task, (TaskState.AWAITING_INPUT,), _relay_early),
    Controller(Change, (ChangeState.AWAITING_APPROVAL, ChangeState.AWAITING_MERGE), _relay_early),
    Controller(Relay, (RelayState.BUILT,), _route),
    job_controller(Relay, RelayState.SENDING, _wake, _woken, _not_woken),
    Controller(Relay, Relay.machine.final, World.archive),
)
