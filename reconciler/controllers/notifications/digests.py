"""The daily digest: what landed, what failed and why, what waits, tokens and open promises."""

from datetime import datetime, time, timedelta

from reconciler.controllers.base import Controller, each_pass
from reconciler.controllers.clock import local_time, zone
from reconciler.controllers.input_requests import all_waiting
from reconciler.controllers.jobs import JobError, job_controller
from reconciler.controllers.notifications.backoff import configured_channels
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.notifications.summaries import listing, waiting_line
from reconciler.controllers.promises import open_promises, promise_line
from reconciler.controllers.world import World
from reconciler.guards.text import count, one_line
from reconciler.model.messaging import MakeRecap, Recap
from reconciler.model.notice import Digest, DigestState
from reconciler.model.usage import Day

_SECTION_ROOM = 600
_DAYS_MAX = 31


def tokens_by_day(world: World, since: float) -> dict[str, int]:
    """For each budget day from `since` to now."""
    last = local_time(world, world.now).date()
    span = min(_DAYS_MAX, (last - local_time(world, since).date()).days + 1)
    dates = [(last - timedelta(days=back)).isoformat() for back in reversed(range(span))]
    return {date: day.usage.tokens if (day := world.find(Day, date)) else 0 for date in dates}


def digest_text(world: World, since: float, recap: Recap, room: int | None = None) -> str:
    landed = [f"{end.id} {(end.commit or '')[:10]} {one_line(end.title, 80)}".rstrip() for end in recap.landed]
    failed = [f"{end.id}: {one_line(end.reason, 160 if room else 600)}" for end in recap.failed]
    days = tokens_by_day(world, since)
    spent = ", ".join(f"{tokens:,} on {date}" for date, tokens in list(days.items())[-7:])
    lines = [
        f"Digest since {local_time(world, since):%Y-%m-%d %H:%M %Z}",
        *(listing("Landed", landed, room) or ["Nothing landed."]),
        *([f"{count(recap.others_done, 'task')} done with nothing to land."] if recap.others_done else []),
        *(listing("Failed", failed, room) or ["Nothing failed."]),
        *(listing("Waiting", [waiting_line(world, r) for r in all_waiting(world)], room) or ["Nothing waits for you."]),
        f"Tokens: {spent}; the daily limit is {world.settings.limits.daily_tokens:,}",
        *listing("Open promises", [promise_line(world, promise, 160) for promise in open_promises(world)], room),
    ]
    return "\n".join(lines)


def _is_wanted(world: World) -> bool:
    return world.settings.notify.digest_at != "off" and bool(configured_channels(world))


def _open_digest(world: World) -> None:
    if _is_wanted(world) and not world.records.get(Digest, "daily"):
        world.create(Digest(id="daily", covered_to=world.now))


def _next_time(world: World, after: float) -> float:
    hour, minute = map(int, world.settings.notify.digest_at.split(":"))
    days = (local_time(world, after).date() + timedelta(days=ahead) for ahead in range(3))
    times = (datetime.combine(day, time(hour, minute), zone(world)).timestamp() for day in days)
    return next(at for at in times if at > after)


def _wait(world: World, digest: Digest) -> None:
    if not _is_wanted(world):
        world.archive(digest)
    elif digest.covered_to > world.now + 86400:  # The clock was far ahead.
        world.update(digest, covered_to=world.now)
    elif world.due(_next_time(world, digest.covered_to)):
        world.transition(digest, DigestState.GATHERING, "")


def _recap(world: World, digest: Digest) -> MakeRecap:
    return MakeRecap(key=f"notify@digest-{digest.transition_commit}", since=digest.covered_to, until=digest.since)


def _announce(world: World, digest: Digest, recap: Recap) -> None:
    notify(world, "digest", "daily", digest_text(world, digest.covered_to, recap, _SECTION_ROOM))
    world.transition(digest, DigestState.WAITING, "", covered_to=digest.since)


def _not_made(world: World, digest: Digest, error: JobError) -> None:
    notify(world, "problem", "digest", f"The daily digest could not be made: {error.text}")
    world.transition(digest, DigestState.WAITING, "", covered_to=digest.since)


CONTROLLERS = (
    each_pass(_open_digest),
    job_controller(Digest, DigestState.GATHERING, _recap, _announce, _not_made),
    Controller(Digest, (DigestState.WAITING,), _wait),
)
