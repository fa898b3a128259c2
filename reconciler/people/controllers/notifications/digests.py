"""Sends the report of the night once a day, and whenever the chat asks for it."""

from datetime import datetime, time, timedelta

from reconciler.core.controller import Controller, each_pass
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import TEXT_MAX, clean, notify
from reconciler.core.record import Constant
from reconciler.core.world import World
from reconciler.people.controllers.notifications.backoff import configured_channels
from reconciler.people.controllers.notifications.channels import answer_in_chat
from reconciler.people.controllers.notifications.digest_text import NIGHT_S, digest_text, pages
from reconciler.people.model.channels import AskedDigest, Digest, DigestState
from reconciler.people.model.messaging import MakeRecap, Recap
from reconciler.tasks.controllers.clock import local_time, zone

_PART_ROOM = 2 * TEXT_MAX
_ITEMS_MAX = 100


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
    key = f"notify@digest-{digest.entered_seq}"
    return MakeRecap(key=key, since=digest.covered_to, until=digest.since, items_max=_ITEMS_MAX)


def _announce(world: World, digest: Digest, recap: Recap) -> None:
    for page in pages(digest_text(world, digest.covered_to, recap, _PART_ROOM), TEXT_MAX):
        notify(world, "digest", "daily", page)
    world.transition(digest, DigestState.WAITING, "", covered_to=digest.since)


def _not_made(world: World, digest: Digest, error: JobError) -> None:
    notify(world, "problem", "digest", f"The daily digest could not be made: {error.text}")
    world.transition(digest, DigestState.WAITING, "", covered_to=digest.since)


def _asked_recap(world: World, asked: AskedDigest) -> MakeRecap:
    key, now = f"notify@digest-{asked.id}-{asked.entered_seq}", asked.created_at
    return MakeRecap(key=key, since=now - NIGHT_S, until=now, items_max=_ITEMS_MAX)


def _answer(world: World, asked: AskedDigest, recap: Recap) -> None:
    world.archive(asked)
    for page in pages(digest_text(world, asked.created_at - NIGHT_S, recap, _PART_ROOM), TEXT_MAX):
        answer_in_chat(world, asked, clean(page))


def _not_answered(world: World, asked: AskedDigest, error: JobError) -> None:
    world.archive(asked)
    answer_in_chat(world, asked, clean(f"The digest could not be made: {error.text}"))


CONTROLLERS = (
    job_controller(AskedDigest, Constant.OPEN, _asked_recap, _answer, _not_answered),
    each_pass(_open_digest),
    job_controller(Digest, DigestState.GATHERING, _recap, _announce, _not_made),
    Controller(Digest, (DigestState.WAITING,), _wait),
)
