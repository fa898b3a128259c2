"""Applies `limits.retention_days` once a day, in a job that nothing waits for."""

from collections.abc import Iterator

from reconciler.controllers.base import Controller, each_pass
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.world import World
from reconciler.model.effects import Effect
from reconciler.model.promise import Promise
from reconciler.model.workspace import Prune, Sweep

DAY_S = 86400
_TIMEOUT_S = 3600


def _begin(world: World) -> None:
    retention_s, sweep = world.settings.limits.retention_days * DAY_S, world.records.get(Sweep, "history")
    due_at = sweep.since + min(retention_s, DAY_S) if sweep else world.workspace.created_at + retention_s
    if (sweep and sweep.state == "sweeping") or not world.due(due_at):
        return
    before = world.now - retention_s
    if sweep:
        world.transition(sweep, "sweep", "", before=before)
    else:
        world.create(Sweep(id="history", before=before))
    for promise in world.records.of(Promise, "resolved"):
        if promise.since < before:
            world.archive(promise)


def _effects_of_pruning(world: World, sweep: Sweep) -> Iterator[Effect]:
    yield Prune(key=sweep.key, before=sweep.before, timeout_s=_TIMEOUT_S)


def _end(world: World, sweep: Sweep) -> None:
    if receipt := world.receipt(sweep.key):
        world.transition(sweep, "sweep" if receipt.lost else "rest", "")
        if receipt.error and not receipt.lost:
            notify(world, "problem", "gc", f"Pruning old data failed: {receipt.error}. Try `reconcile gc`")


CONTROLLERS = (each_pass(_begin), Controller(Sweep, ("sweeping",), _end, _effects_of_pruning))
