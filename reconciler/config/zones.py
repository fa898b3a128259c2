"""Time zones, by the names that the settings give."""

from datetime import UTC, tzinfo


def zone_named(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo  # It is slow to import, and the default zone does not need it.

    return ZoneInfo(name)
