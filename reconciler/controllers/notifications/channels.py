"""Sends what is queued, one message at a time for each channel. What gathers meanwhile goes out together."""

from collections.abc import Iterator

from reconciler.controllers.base import Controller, each_pass
from reconciler.controllers.notifications.backoff import (
    call_key,
    configured_channels,
    is_rested,
    outcome_of,
    take_outcome,
)
from reconciler.controllers.notifications.batching import MESSAGE_MAX, bundle, fit
from reconciler.controllers.world import World
from reconciler.model.effects import Effect
from reconciler.model.messaging import CallOutcome, Message, Notified, Send
from reconciler.model.notice import Channel, InputRequest, Notice, Posted
from reconciler.model.task import Task

_BUNDLE_MAX = 100
_ERRANDS_MAX = 100
_POSTS_MAX = 5
_GAP_S = 1  # Telegram takes about one message a second for each chat.
_QUIET_GAP_S = 0.4  # Starting the next call takes the rest of that second.
_BURST_GAPS_S = (4, 8)
_AT_WORK = tuple(state for state in Task.machine.open if state not in ("queued", "awaiting_approval"))


def add_errand(world: World, message: Message) -> None:
    if channel := world.records.get(Channel, "telegram"):
        world.update(channel, errands=(*channel.errands, message)[:_ERRANDS_MAX])


def remember_post(world: World, ask: InputRequest, post: Posted) -> InputRequest:
    return world.update(ask, posts=tuple(dict.fromkeys((*ask.posts, post)))[-_POSTS_MAX:])


def _open_channels(world: World) -> None:
    for name in configured_channels(world):
        if not world.records.get(Channel, name):
            world.create(Channel(id=name))


def _queue(world: World, channel: Channel) -> list[Notice]:
    return [notice for notice in world.records.of(Notice, "queued") if channel.id in notice.channels]


def _strike(world: World, notice: Notice, channel: Channel, *, sent: bool) -> None:
    left = tuple(name for name in notice.channels if name != channel.id)
    notice = world.update(notice, channels=left, sent=notice.sent or sent)
    if not left and notice.sent and notice.topic == "completion":
        world.transition(notice, "mark", "")
    elif not left:
        world.archive(world.transition(notice, "deliver", ""))


def _is_moot(world: World, notice: Notice) -> bool:
    if notice.ask:
        return world.records.get(InputRequest, notice.ask) is None
    return notice.topic == "completion" and world.query(Notified(key=notice.subject))


def _chat(world: World, channel: Channel) -> str:
    telegram = world.settings.notify.telegram
    return channel.moved.get(telegram.chat_id, telegram.chat_id) if telegram and channel.id == "telegram" else ""


def _approval_message(world: World, channel: Channel, notice: Notice, ask: InputRequest) -> Message:
    telegram = world.settings.notify.telegram
    # Nobody would read the presses without approvers, or else another program would.
    buttons = bool(channel.id == "telegram" and telegram and telegram.approver_ids)
    how = f"Or type: /approve {ask.subject}" if buttons else f"To decide: reconcile approve {ask.subject}"
    text = f"{fit(notice.text, MESSAGE_MAX - 400)}\n\n{how}"
    return Message(text=text, chat=_chat(world, channel), ask=ask.id, buttons=buttons)


def _next_call(world: World, channel: Channel, queue: list[Notice]) -> Send | None:
    key = call_key(world, channel)
    if channel.errands:
        return Send(key=key, channel=channel.id, message=channel.errands[0])
    plain: list[Notice] = []
    for notice in queue:
        ask = world.records.get(InputRequest, notice.ask) if notice.ask else None
        if _is_moot(world, notice):
            _strike(world, notice, channel, sent=False)
        elif not (ask and ask.approval):
            plain.append(notice)
        elif not plain:
            message = _approval_message(world, channel, notice, ask)
            return Send(key=key, channel=channel.id, message=message, notices=(notice.id,))
        if len(plain) == _BUNDLE_MAX:
            break
    if not plain:
        return None
    text, taken = bundle(plain)
    return Send(
        key=key,
        channel=channel.id,
        message=Message(text=text, chat=_chat(world, channel)),
        notices=tuple(notice.id for notice in plain[:taken]),
        markers=tuple(notice.subject for notice in plain[:taken] if notice.topic == "completion"),
    )


def _end_call(world: World, channel: Channel, call: Send, outcome: CallOutcome) -> Channel:
    channel, message, telegram = world.update(channel, call=None), call.message, world.settings.notify.telegram
    if not call.notices and outcome.code in (400, 403):
        # The message or the chat is gone, or the edit was made already. That must not hold up the notices.
        return world.update(channel, errands=channel.errands[1:])
    if telegram and outcome.moved_to and outcome.moved_to != message.chat:
        return world.update(channel, moved={telegram.chat_id: outcome.moved_to})
    if not (outcome.done or outcome.error):
        return channel
    channel = take_outcome(world, channel, outcome)
    if not outcome.done:
        return channel
    for notice_id in call.notices:
        _strike(world, world.records.need(Notice, notice_id), channel, sent=True)
    if message.ask and outcome.message_id and (ask := world.records.get(InputRequest, message.ask)):
        remember_post(world, ask, Posted(chat=message.chat, message_id=outcome.message_id))
    errands = channel.errands if call.notices else channel.errands[1:]
    rest_s = _GAP_S if errands or _queue(world, channel) else _QUIET_GAP_S
    lately = world.now - channel.rested_at < 2 * _BURST_GAPS_S[-1]
    bundles = 1 + channel.bundles * lately if len(call.notices) > 1 else 0
    return world.update(channel, errands=errands, rested_at=world.now, rest_s=rest_s, bundles=bundles)


def _burst_goes_on(world: World, channel: Channel) -> bool:
    """After a bundle, wait a little for the tasks that are still at work."""
    if not channel.bundles or channel.errands or channel.failures or not world.records.count(Task, *_AT_WORK):
        return False
    gap_s = _BURST_GAPS_S[min(channel.bundles, len(_BURST_GAPS_S)) - 1]
    return channel.rested_at <= world.now and not world.due(channel.rested_at + gap_s, "hold")


def _serve(world: World, channel: Channel) -> None:
    if channel.call:
        if (outcome := outcome_of(world, channel.call.key)) is None:
            return
        channel = _end_call(world, channel, channel.call, outcome)
    if channel.id not in configured_channels(world):
        for notice in _queue(world, channel):
            _strike(world, notice, channel, sent=False)
        world.archive(channel)
        return
    if not (channel.errands or world.records.count(Notice, "queued")):
        return
    if is_rested(world, channel, channel.id, "hold") and not _burst_goes_on(world, channel):
        world.update(channel, call=_next_call(world, channel, _queue(world, channel)))


def _effects_of_call(world: World, channel: Channel) -> Iterator[Effect]:
    if channel.call:
        yield channel.call


CONTROLLERS = (each_pass(_open_channels), Controller(Channel, Channel.machine.open, _serve, _effects_of_call))
