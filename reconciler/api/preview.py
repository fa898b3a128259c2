"""All that `--dry-run` has to say, for the command line and the dashboard alike."""

from math import inf

from msgspec import Struct

from reconciler.config.values import replace
from reconciler.core.mutation import Move
from reconciler.engine.dry_run import Forecast, forecast
from reconciler.engine.planner import plan
from reconciler.engine.reconciler import Reconciler
from reconciler.integrations.legacy_files.model import NewResults

_NO_EPOCH = (
    "There are results of tasks that we did not dispatch. With no pickup.activation_epoch they all count as "
    "old, and pickup.driver_enabled picks up none. Set it, and this preview lists the newer ones."
)


class Preview(Struct, frozen=True):
    forecast: Forecast
    if_driver_enabled: list[Move]
    """What the next pass would also do if `pickup.driver_enabled` were on."""
    remark: str


def preview(reconciler: Reconciler, events_max: float = inf) -> Preview:
    ahead, world = forecast(reconciler, events_max), reconciler.look()
    pickup = world.settings.pickup
    if pickup.activation_epoch is None:
        return Preview(ahead, [], _NO_EPOCH if world.query(NewResults(since=0)).tasks else "")
    if pickup.driver_enabled:
        return Preview(ahead, [], "")
    world.settings = replace(world.settings, pickup=replace(pickup, driver_enabled=True))
    return Preview(ahead, [action for action in plan(world).actions if action.kind == "pickup"], "")
