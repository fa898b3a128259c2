"""Runs the controllers in their fixed order, and gives the plan as a value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from reconciler.controllers import archiving, budgets, clock, closeout, followups, merge, problems, retention
from reconciler.controllers.base import Controller, Request
from reconciler.controllers.notifications import delivery
from reconciler.controllers.pipeline import gates, runs, sources, steps, triggers
from reconciler.controllers.task import admission, attempts, claims, stopping
from reconciler.controllers.world import WakePriority, World
from reconciler.integrations.cokacdir import bookings, relays
from reconciler.integrations.legacy_files import pickups, timers
from reconciler.model.base import Record
from reconciler.model.effects import Effect
from reconciler.model.mutation import Action, Mutation
from reconciler.model.workspace import Workspace

# Work flows down this list, so that one pass carries it as far as it can go without the outside.
CONTROLLERS: tuple[Controller[Any], ...] = (
    *clock.CONTROLLERS,
    *sources.CONTROLLERS,
    *budgets.CONTROLLERS,
    *attempts.RUNNING,
    *stopping.CONTROLLERS,
    *merge.CONTROLLERS,
    *closeout.CONTROLLERS,
    *timers.CONTROLLERS,
    *claims.CONTROLLERS,
    *bookings.CONTROLLERS,
    *pickups.CONTROLLERS,
    *relays.CONTROLLERS,
    *followups.CONTROLLERS,
    *triggers.CONTROLLERS,
    *closeout.ANNOUNCE,
    *admission.RUNS,
    *gates.CONTROLLERS,
    *steps.CONTROLLERS,
    *runs.CONTROLLERS,
    *admission.TASKS,
    *merge.TURNS,
    *attempts.STARTING,
    *problems.CONTROLLERS,
    *delivery.CONTROLLERS,
    *archiving.CONTROLLERS,
    *retention.CONTROLLERS,
)
_OWING: tuple[Controller[Any], ...] = tuple(controller for controller in CONTROLLERS if controller.effects)


@dataclass(frozen=True)
class Plan:
    mutations: tuple[Mutation, ...]
    texts: dict[str, str]
    wakes: dict[WakePriority, float]
    replies: tuple[Any, ...]

    @property
    def actions(self) -> list[Action]:
        return [action for change in self.mutations if (action := change.action)]


def plan(
    world: World, requests: Sequence[Request[Any]] = (), controllers: Sequence[Controller[Any]] = CONTROLLERS
) -> Plan:
    """Decide, leaving the records as they were. A request that is refused raises, and nothing is planned."""
    try:
        if not world.records.get(Workspace, "workspace"):
            world.create(Workspace(id="workspace", clock_offset=world.now - world.uptime))
        replies = tuple(request.apply(world) for request in requests)
        has = world.records.has
        for controller in controllers:
            if has(controller.kind, controller.states) and controller.decide:
                _run(controller, world)
        return Plan(tuple(world.mutations), world.texts, world.wakes, replies)
    finally:
        world.undo()


def _run(controller: Controller[Any], world: World) -> None:
    for listed in world.records.of(controller.kind, *controller.states):
        record = world.records.get(controller.kind, listed.id)
        if controller.decide and record and record.state in controller.states:
            kept = len(world.mutations)
            try:
                controller.decide(world, record)
            except Exception as error:  # One bad record must not stop the rest.
                world.undo(kept)
                problems.report(world, record, f"{type(error).__name__}: {error}")


def owed(world: World) -> Iterator[tuple[Record, Effect | Exception]]:
    """What the committed states still need from the outside, or why that could not be worked out."""
    for controller in _OWING:
        if controller.effects and world.records.has(controller.kind, controller.states):
            for record in world.records.of(controller.kind, *controller.states):
                try:
                    effects = list(controller.effects(world, record))
                except Exception as error:
                    effects = [error]
                for effect in effects:
                    yield record, effect
