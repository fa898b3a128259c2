"""The JSON that `list` gives."""

from datetime import datetime
from typing import Any

from reconciler.config.catalog import PipelineFile
from reconciler.config.zones import zone_named
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.pipelines.controllers.triggers import next_firing_of, zone_of
from reconciler.tasks.controllers.clock import zone

_YEARS = range(1900, 9000)


def list_pipelines(world: World, at: datetime | None = None) -> list[dict[str, Any]]:
    """A time without an offset is in the workspace's time zone."""
    if at and at.year not in _YEARS:
        raise Refused(f"give a time in the years {_YEARS[0]} to {_YEARS[-1]}")
    after = at.replace(tzinfo=at.tzinfo or zone(world)).timestamp() if at else world.now
    return [
        {
            "id": file.id,
            "file": file.file,
            "valid": file.valid,
            "next_run": _next_run(world, file, after),
            "schedules": [rule.schedule for rule in file.triggers if rule.schedule],
            "events": [rule.event for rule in file.triggers if rule.event],
        }
        for file in world.spec.files
    ]


def _next_run(world: World, file: PipelineFile, after: float) -> str | None:
    """The earliest of its schedules, in that one's time zone."""
    times = [
        (at, zone_of(world, rule))
        for rule in (file.triggers if file.valid else ())
        if (at := next_firing_of(world, rule, after)) is not None
    ]
    if not times:
        return None
    at, zone_name = min(times)
    return datetime.fromtimestamp(at, zone_named(zone_name)).isoformat()
