"""Gets notices to people: completes their text, queues them for each channel, and marks what was delivered."""

from collections.abc import Iterator

from reconciler.controllers import input_requests
from reconciler.controllers.base import Controller
from reconciler.controllers.explain import approval_fingerprint
from reconciler.controllers.notifications import channels, chat, digests
from reconciler.controllers.notifications.backoff import configured_channels
from reconciler.controllers.notifications.notices import TEXT_MAX, clean
from reconciler.controllers.notifications.summaries import approval_details, promises_note
from reconciler.controllers.world import World
from reconciler.model.effects import Effect
from reconciler.model.messaging import MarkNotified
from reconciler.model.notice import InputRequest, Notice

_HEAD_MIN = 300


def _add(world: World, notice: Notice, more: str) -> Notice:
    """Where there is no room for both, the notice's own text gives way."""
    if not more:
        return notice
    return world.update(notice, text=clean(f"{notice.text[: max(_HEAD_MIN, TEXT_MAX - len(more) - 1)]}\n{more}"))


def _complete(world: World, notice: Notice) -> Notice:
    if notice.topic == "completion":
        return _add(world, notice, promises_note(world, notice.subject))
    if notice.topic != "approval" or not (asking := input_requests.waiting_for_person(world, notice.subject)):
        return notice
    notice = _add(world, notice, approval_details(world, asking))
    if ask := world.records.get(InputRequest, approval_fingerprint(asking)):
        return world.update(notice, ask=world.update(ask, text=notice.text).id)
    return notice


def _route(world: World, notice: Notice) -> None:
    notice = _complete(world, notice)
    if notice.topic != "log" and (names := notice.channels or configured_channels(world)):
        world.transition(notice, "queue", "", channels=names)
    else:
        world.archive(world.transition(notice, "deliver", ""))


def _effects_of_marker(world: World, notice: Notice) -> Iterator[Effect]:
    yield MarkNotified(key=notice.key, task=notice.subject)


def _confirm_marker(world: World, notice: Notice) -> None:
    if world.receipt(notice.key):
        world.archive(world.transition(notice, "deliver", ""))


CONTROLLERS = (
    *chat.CONTROLLERS,
    *input_requests.CONTROLLERS,
    *digests.CONTROLLERS,
    Controller(Notice, ("pending",), _route),
    *channels.CONTROLLERS,
    Controller(Notice, ("marking",), _confirm_marker, _effects_of_marker),
)
