"""Gets notices to people: completes their text, queues them for each channel, and marks what was delivered."""

from collections.abc import Iterator
from typing import Any

from reconciler.core.controller import Controller
from reconciler.core.effects import Effect
from reconciler.core.notices import TEXT_MAX, Notice, NoticeState, clean
from reconciler.core.world import World
from reconciler.people.controllers.input_requests import waiting_for_person
from reconciler.people.controllers.notifications import channels
from reconciler.people.controllers.notifications.backoff import configured_channels
from reconciler.people.controllers.notifications.summaries import approval_details, promises_note
from reconciler.people.controllers.stepping_in.widening import paths_to_allow
from reconciler.people.model.input_request import InputRequest, approval_fingerprint
from reconciler.people.model.messaging import MarkNotified
from reconciler.tasks.model.view import TaskView

_HEAD_MIN = 300


def _add(world: World, notice: Notice, more: str) -> Notice:
    """Where there is no room for both, the notice's own text gives way."""
    if not more:
        return notice
    return world.update(notice, text=clean(f"{notice.text[: max(_HEAD_MIN, TEXT_MAX - len(more) - 1)]}\n{more}"))


def _complete(world: World, notice: Notice) -> Notice:
    if notice.topic == "completion":
        return _add(world, notice, promises_note(world, notice.subject))
    if notice.topic not in ("approval", "question", "escalation") or not (
        asking := waiting_for_person(world, notice.subject)
    ):
        return notice
    if notice.topic == "escalation" and not (isinstance(asking, TaskView) and paths_to_allow(asking)):
        return notice
    if notice.topic == "approval":
        notice = _add(world, notice, approval_details(world, asking))
    if ask := world.records.get(InputRequest, approval_fingerprint(asking)):
        return world.update(notice, ask=world.update(ask, text=notice.text).id)
    return notice


def _route(world: World, notice: Notice) -> None:
    notice = _complete(world, notice)
    if notice.topic != "log" and (names := notice.channels or configured_channels(world)):
        world.transition(notice, NoticeState.QUEUED, "", channels=names)
    else:
        world.archive(world.transition(notice, NoticeState.DELIVERED, ""))


def _marker_effects(world: World, notice: Notice) -> Iterator[Effect[Any]]:
    yield MarkNotified(key=notice.key, task=notice.subject)


def _confirm_marker(world: World, notice: Notice) -> None:
    if world.result(notice.key):
        world.archive(world.transition(notice, NoticeState.DELIVERED, ""))


CONTROLLERS = (
    Controller(Notice, (NoticeState.PENDING,), _route),
    *channels.CONTROLLERS,
    Controller(Notice, (NoticeState.MARKING,), _confirm_marker, _marker_effects),
)
