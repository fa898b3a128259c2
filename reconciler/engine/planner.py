"""Runs the controllers, and gives the plan as a value.

`plan` leaves the records as it found them, so the same call serves a pass and a preview. `owed_effects` is asked after
the commit: an effect follows from a committed state, never from a move, which is why a crash between the two loses
nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from reconciler import __version__
from reconciler.config.findings import Invalid
from reconciler.core.controller import Controller
from reconciler.core.effects import AbandonedJob, Effect
from reconciler.core.mutation import Move, Mutation, moves_of
from reconciler.core.problems import isolated
from reconciler.core.record import Record
from reconciler.core.workspace import Workspace
from reconciler.core.world import WakePriority, World

if TYPE_CHECKING:
    from reconciler.people.controllers.door import Submission


@cache
def _controllers() -> tuple[Controller[Any], ...]:
    from reconciler.engine.phases import CONTROLLERS  # A command that only looks never loads them.

    return CONTROLLERS


class Plan(Struct, frozen=True):
    mutations: tuple[Mutation, ...]
    texts: dict[str, str]
    wakes: dict[WakePriority, float]
    replies: tuple[Any, ...]

    @property
    def actions(self) -> list[Move]:
        return moves_of(self.mutations)


def plan(world: World, requests: "Sequence[Submission[Any]]" = (), *, only_requests: bool = False) -> Plan:
    """A request that is refused raises, and nothing is planned."""
    if world.spec.settings_errors and any(each.request.needs_settings for each in requests):
        raise Invalid(world.spec.settings_errors)
    try:
        if not world.records.get(Workspace, "workspace"):
            world.create(Workspace(id="workspace", first_release=__version__, clock_offset=world.now - world.uptime))
        replies = tuple(request.apply(world) for request in requests)
        has = world.records.has
        for controller in () if only_requests else _controllers():
            if controller.decide and has(controller.kind, controller.states):
                _run(world, controller, controller.decide)
        return Plan(tuple(world.mutations), world.texts, world.wakes, replies)
    finally:
        world.undo()


def _run(world: World, controller: Controller[Any], decide: Callable[[World, Any], object]) -> None:
    for listed in world.records.of(controller.kind, *controller.states):
        # Deciding for one record may have moved another.
        record = world.records.get(controller.kind, listed.id)
        if record and record.state in controller.states:
            isolated(world, record, decide)


def owed_effects(
    world: World, running: Mapping[str, Effect[Any]] = {}
) -> Iterator[tuple[Record, Effect[Any] | Exception]]:
    """What the committed states still need from the outside, or why that could not be worked out.

    `running` has, by their keys, the jobs that are known to have started. Their inputs are not worked out again.
    """
    held_back = {job.owner for job in world.records.of(AbandonedJob)}
    for controller in _controllers():
        if controller.effects and world.records.has(controller.kind, controller.states):
            for record in world.records.of(controller.kind, *controller.states):
                if held_back and record.subject_id[1] in held_back:
                    continue
                started = running.get(record.key) if running and controller.owes_one_job else None
                try:
                    effects = [started] if started else list(controller.effects(world, record))
                except Exception as error:
                    effects = [error]
                for effect in effects:
                    yield record, effect
