"""Applies `limits.retention_days` once a day, in a job that nothing waits for."""

from reconciler.core.controller import each_pass
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import notify
from reconciler.core.workspace import Prune, Pruned, Sweep, SweepState
from reconciler.core.world import World
from reconciler.people.model.promise import Promise, PromiseState

DAY_S = 86400
_TIMEOUT_S = 3600


def _begin(world: World) -> None:
    retention_s, sweep = world.settings.limits.retention_days * DAY_S, world.records.get(Sweep, "history")
    due_at = sweep.since + min(retention_s, DAY_S) if sweep else world.workspace.created_at + retention_s
    if (sweep and sweep.state is SweepState.SWEEPING) or not world.due(due_at):
        return
    before = world.now - retention_s
    if sweep:
        world.transition(sweep, SweepState.SWEEPING, "", before=before)
    else:
        world.create(Sweep(id="history", before=before))
    for promise in world.records.of(Promise, PromiseState.RESOLVED):
        if promise.since < before:
            world.archive(promise)


def _pruning(world: World, sweep: Sweep) -> Prune:
    return Prune(key=sweep.key, before=sweep.before, timeout_s=_TIMEOUT_S)


def _pruned(world: World, sweep: Sweep, _: Pruned) -> None:
    world.transition(sweep, SweepState.RESTING, "")


def _not_pruned(world: World, sweep: Sweep, error: JobError) -> None:
    world.transition(sweep, SweepState.RESTING, "")
    notify(world, "problem", "gc", f"Pruning old data failed: {error.text}. Try `reconcile gc`")


CONTROLLERS = (each_pass(_begin), job_controller(Sweep, SweepState.SWEEPING, _pruning, _pruned, _not_pruned))
