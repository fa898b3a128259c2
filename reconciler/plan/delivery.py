"""Gets notices to people: completes their text, queues them for each channel, and marks what was delivered."""

from collections.abc import Iterator

from reconciler.plan import asks, channels, chat, digests
from reconciler.plan.briefings import approval_details, promises_note
from reconciler.plan.controller import Controller
from reconciler.plan.links import configured_channels
from reconciler.plan.notices import clean
from reconciler.plan.subjects import approval_fingerprint
from reconciler.plan.world import World
from reconciler.records.calls import MarkNotified
from reconciler.records.exchange import Effect
from reconciler.records.notice import Notice

_HEAD_MAX = 1400  # Leaves room in a notice for what is added to it.


def _complete(world: World, notice: Notice) -> Notice:
    more, ask = "", notice.ask
    if notice.topic == "completion":
        more = promises_note(world, notice.subject)
    elif notice.topic in ("approval", "reminder"):
        asking = asks.waiting_for_person(world, notice.subject)
        if asking and asking.state == "awaiting_approval":
            more, ask = approval_details(world, asking), approval_fingerprint(asking)
    return world.amend(notice, text=clean(f"{notice.text[:_HEAD_MAX]}\n{more}") if more else notice.text, ask=ask)


def _route(world: World, notice: Notice) -> None:
    notice = _complete(world, notice)
    if names := notice.channels or configured_channels(world):
        world.move(notice, "queue", "", channels=names)
    else:
        world.retire(world.move(notice, "deliver", ""))


def _owes_marker(world: World, notice: Notice) -> Iterator[Effect]:
    yield MarkNotified(key=notice.key, task=notice.subject)


def _confirm_marker(world: World, notice: Notice) -> None:
    if world.receipt(notice.key):
        world.retire(world.move(notice, "deliver", ""))


CONTROLLERS = (
    *chat.CONTROLLERS,
    *asks.CONTROLLERS,
    *digests.CONTROLLERS,
    Controller(Notice, ("pending",), _route),
    *channels.CONTROLLERS,
    Controller(Notice, ("marking",), _confirm_marker, _owes_marker),
)
