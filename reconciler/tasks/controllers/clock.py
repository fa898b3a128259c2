"""Notices when the clock has jumped, so that a jump kills nobody and delays nothing."""

from datetime import datetime, time, timedelta, tzinfo

from reconciler.config.values import replace
from reconciler.config.zones import zone_named
from reconciler.core.controller import each_pass
from reconciler.core.world import World
from reconciler.tasks.model.task import Task, TaskState

_JUMP_S = 5


def zone(world: World) -> tzinfo:
    return zone_named(world.settings.timezone)


def local_time(world: World, at: float) -> datetime:
    return datetime.fromtimestamp(at, zone(world))


def next_midnight(world: World) -> float:
    tomorrow = local_time(world, world.now).date() + timedelta(days=1)
    return datetime.combine(tomorrow, time(), zone(world)).timestamp()


def _watch_clock(world: World) -> None:
    offset = world.now - world.uptime
    jump = offset - world.workspace.clock_offset
    if abs(jump) <= _JUMP_S:
        return
    world.update(world.workspace, clock_offset=offset, steady_since=world.now)
    for record in [record for record in world.records if record.since > world.now and not record.final]:
        world.update(record, since=world.now)
    for task in world.records.of(Task, TaskState.QUEUED):
        not_before = min(task.round.not_before, world.now + world.settings.limits.retry_delay_seconds)
        world.update(task, round=replace(task.round, not_before=not_before))


CONTROLLERS = (each_pass(_watch_clock),)
