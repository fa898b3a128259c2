"""What the next pass would also do if `pickup.driver_enabled` were on."""

from reconciler.cli.actions import show_actions
from reconciler.cli.output import say
from reconciler.config.values import replace
from reconciler.core.mutation import Move
from reconciler.engine.planner import plan
from reconciler.engine.reconciler import Reconciler
from reconciler.integrations.legacy_files.model import NewResults


def if_switched_on(reconciler: Reconciler) -> list[Move]:
    world = reconciler.look()
    pickup = world.settings.pickup
    if pickup.driver_enabled or pickup.activation_epoch is None:
        return []
    world.settings = replace(world.settings, pickup=replace(pickup, driver_enabled=True))
    return [action for action in plan(world).actions if action.kind == "pickup"]


def show_if_no_epoch(reconciler: Reconciler) -> None:
    world = reconciler.look()
    if world.settings.pickup.activation_epoch is None and world.query(NewResults(since=0)).tasks:
        say(
            "\nThere are results of tasks that we did not dispatch. With no pickup.activation_epoch they all count as "
            "old, and pickup.driver_enabled picks up none. Set it, and this preview lists the newer ones."
        )


def show_if_switched_on(actions: list[Move]) -> None:
    if actions:
        say("\n", ("If pickup.driver_enabled were on, it would also do this:", "bold"))
        show_actions(actions)
