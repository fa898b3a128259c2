"""When a schedule fires, as in Debian's cron.

cronsim gives the readings of the wall clock that match. Turning them into instants is done here, because around a
clock change its own answers can lie in the past, or in the hour that does not exist.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim, CronSimError

from reconciler.config.zones import zone_named

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = ("minute (0-59)", "hour (0-23)", "day of month (1-31)", "month (1-12, jan-dec)", "weekday (0-7, sun-sat)")
_ANY_TIME = datetime(2000, 1, 1)
_DAY_S = 86400


def _fields(schedule: str) -> list[str]:
    return _NICKNAMES.get(schedule.strip().lower(), schedule).split()


def schedule_problem(schedule: str) -> str | None:
    fields = _fields(schedule)
    if len(fields) != len(_FIELDS):
        return f"write five fields (minute, hour, day of month, month, weekday), or one of {', '.join(_NICKNAMES)}"
    for index, (field, meaning) in enumerate(zip(fields, _FIELDS, strict=True)):
        try:
            CronSim(" ".join(field if other == index else "*" for other in range(len(fields))), _ANY_TIME)
        except (CronSimError, ValueError):
            return f"'{field}' is not a valid {meaning}; lists, rising ranges and steps are allowed"
    return None


def _readings(fields: list[str], after: datetime) -> Iterator[datetime]:
    try:
        return CronSim(" ".join(fields), after)
    except CronSimError:  # Each field is good by itself, so this is a date such as 30 February.
        return iter(())


def _instants(reading: datetime, zone: tzinfo) -> list[float]:
    """When the wall clock shows this: never in a gap, and twice in a repeated hour."""
    both = {reading.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)}
    return sorted(at for at in both if datetime.fromtimestamp(at, zone).replace(tzinfo=None) == reading)


def _first_instant(reading: datetime, zone: tzinfo) -> float:
    """When the wall clock first reaches or passes this."""
    while not (instants := _instants(reading, zone)):
        reading += timedelta(minutes=1)
    return instants[0]


def next_firing(schedule: str, zone_name: str, after: float) -> float | None:
    """The first strictly after a time, or None if there never is one."""
    fields, zone = _fields(schedule), zone_named(zone_name)
    fixed_time = not (fields[0].startswith("*") or fields[1].startswith("*"))
    # If the clock is about to go back, readings that have passed come round again.
    offset = min(datetime.fromtimestamp(at, zone).utcoffset() or timedelta() for at in (after, after + _DAY_S))
    best = None
    for reading in _readings(fields, datetime.fromtimestamp(after, UTC).replace(tzinfo=None) + offset):
        first = _first_instant(reading, zone)
        for at in [first] if fixed_time else _instants(reading, zone):
            if at > after and (best is None or at < best):
                best = at
        if best is not None and first >= best:
            break
    return best


def latest_firing(schedule: str, zone_name: str, known: float, until: float) -> float:
    """The last one up to a time, given an earlier one. It looks back in growing steps, so a long gap costs little."""
    latest, span_s = known, 60
    while until - span_s > known:
        at = next_firing(schedule, zone_name, until - span_s)
        if at is not None and at <= until:
            latest = at
            break
        span_s *= 2
    while (at := next_firing(schedule, zone_name, latest)) is not None and at <= until:
        latest = at
    return latest
