"""Gets notices to people."""

from reconciler.plan.controller import Controller
from reconciler.plan.world import World
from reconciler.records.notice import Notice


def _deliver(world: World, notice: Notice) -> None:
    world.retire(world.move(notice, "deliver", ""))


CONTROLLERS = (Controller(Notice, ("pending",), _deliver),)
