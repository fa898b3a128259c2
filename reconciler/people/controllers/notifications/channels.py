"""Sends what is queued, one message at a time for each channel. What gathers meanwhile goes out together.

No message can block a channel. When calls keep failing and their message may be why, notices go one at a time, and one
that is refused even then is replaced by a line that names it.
"""

from reconciler.config.values import replace
from reconciler.core.controller import Controller, each_pass
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import Notice, NoticeState
from reconciler.core.record import Constant
from reconciler.core.world import World
from reconciler.merge.model.change import Change, ChangeState
from reconciler.people.controllers.notifications.backoff import (
    call_key,
    configured_channels,
    failed_call,
    hears_the_chat,
    is_rested,
    take_outcome,
)
from reconciler.people.model.channels import Channel, ChatCommand, Sending
from reconciler.people.model.input_request import InputRequest, Posted
from reconciler.people.model.messaging import Button, CallOutcome, Message, Notified, Send
from reconciler.people.telegram.layout import ENDING_MAX, MESSAGE_MAX, bundle, fit, is_interactive, request_message
from reconciler.tasks.model.task import Task, TaskState

_BUNDLE_MAX = 100
_ERRANDS_MAX = 100
_POSTS_MAX = 5
_REFUSALS_MAX = 2
_DIFF_RETRIES_MAX = 3
_GAP_S = 1  # Telegram takes about one message a second for each chat.
_QUIET_GAP_S = 0.4  # Starting the next call takes the rest of that second.
_BURST_GAPS_S = (4, 8)


def queue_chat_message(world: World, message: Message) -> None:
    if channel := world.records.get(Channel, "telegram"):
        world.update(channel, errands=(*channel.errands, message)[:_ERRANDS_MAX])


def answer_in_chat(world: World, command: ChatCommand, text: str, keyboard: tuple[Button, ...] = ()) -> None:
    queue_chat_message(world, Message(text=fit(text), chat=command.chat, thread=command.thread, keyboard=keyboard))


def remember_post(world: World, ask: InputRequest, post: Posted) -> InputRequest:
    """The first is kept besides the latest reminders, since that is the one that people reply to."""
    first, *later = dict.fromkeys((*ask.posts, post))
    return world.update(ask, posts=(first, *later[1 - _POSTS_MAX :]))


def _open_channels(world: World) -> None:
    for name in configured_channels(world):
        if not world.records.get(Channel, name):
            world.create(Channel(id=name))


def _queue(world: World, channel: Channel) -> list[Notice]:
    return [notice for notice in world.records.of(Notice, NoticeState.QUEUED) if channel.id in notice.channels]


def _finish_delivery(world: World, notice: Notice, channel: Channel, *, sent: bool) -> None:
    left = tuple(name for name in notice.channels if name != channel.id)
    notice = world.update(notice, channels=left, sent=notice.sent or sent)
    if not left and notice.sent and notice.topic == "completion":
        world.transition(notice, NoticeState.MARKING, "")
    elif not left:
        world.archive(world.transition(notice, NoticeState.DELIVERED, ""))


def _is_moot(world: World, notice: Notice) -> bool:
    if notice.ask:
        request = world.records.get(InputRequest, notice.ask)
        return request is None or request.final
    return notice.topic == "completion" and world.query(Notified(key=notice.subject))


def _addressed(world: World, channel: Channel, message: Message) -> Message:
    telegram = world.settings.notify.telegram
    if not (telegram and channel.id == "telegram"):
        return message
    return replace(message, chat=channel.moved.get(telegram.chat_id, telegram.chat_id), thread=telegram.thread_id)


def _substitute(channel: Channel, notice: Notice) -> str:
    if channel.refusals < _REFUSALS_MAX:
        return ""
    return f"A notice about {notice.subject} ({notice.topic}) was refused here. `reconcile inbox` has it."


def _next_call(world: World, channel: Channel, queue: list[Notice]) -> Send | None:
    key = call_key(world, channel)
    if channel.errands:
        return Send(key=key, channel=channel.id, message=channel.errands[0])
    plain: list[Notice] = []
    hears = channel.id == "telegram" and hears_the_chat(world)
    for notice in queue:
        ask = world.records.get(InputRequest, notice.ask) if notice.ask else None
        if _is_moot(world, notice):
            _finish_delivery(world, notice, channel, sent=False)
        elif not (ask and is_interactive(world, ask, hears=hears)):
            plain.append(notice)
        elif not plain:
            text = fit(notice.text, MESSAGE_MAX - ENDING_MAX)
            message = _addressed(world, channel, request_message(world, ask, text, hears=hears))
            substitute = _substitute(channel, notice)
            return Send(key=key, channel=channel.id, message=message, notices=(notice.id,), substitute=substitute)
        if len(plain) == (_BUNDLE_MAX if channel.refusals < _REFUSALS_MAX else 1):
            break
    if not plain:
        return None
    text, taken = bundle(plain)
    return Send(
        key=key,
        channel=channel.id,
        message=_addressed(world, channel, Message(text=text)),
        substitute=_substitute(channel, plain[0]),
        notices=tuple(notice.id for notice in plain[:taken]),
        markers=tuple(notice.subject for notice in plain[:taken] if notice.topic == "completion"),
    )


def _end_call(world: World, sending: Sending, outcome: CallOutcome) -> Channel:
    world.archive(sending)
    channel, call = world.records.need(Channel, sending.id), sending.job
    message, telegram = call.message, world.settings.notify.telegram
    is_too_much = message.diff_of and not outcome.done and channel.failures >= _DIFF_RETRIES_MAX
    if not call.notices and (outcome.is_rejected or is_too_much):
        # The message or the chat is gone, the edit was made already, or a diff is too slow to read or to upload.
        # That must not hold up the notices.
        return world.update(channel, errands=channel.errands[1:])
    if telegram and outcome.moved_to and outcome.moved_to != message.chat:
        return world.update(channel, moved={telegram.chat_id: outcome.moved_to})
    if not (outcome.done or outcome.error):
        return channel
    channel = take_outcome(world, channel, outcome)
    channel = world.update(channel, refusals=0 if outcome.done else channel.refusals + outcome.blames_message)
    if not outcome.done:
        return channel
    for notice_id in call.notices:
        _finish_delivery(world, world.records.need(Notice, notice_id), channel, sent=True)
    if message.ask and outcome.message_id and (ask := world.records.get(InputRequest, message.ask)):
        remember_post(world, ask, Posted(chat=message.chat, message_id=outcome.message_id))
    errands = channel.errands if call.notices else channel.errands[1:]
    rest_s = _GAP_S if errands or _queue(world, channel) else _QUIET_GAP_S
    lately = world.now - channel.rested_at < 2 * _BURST_GAPS_S[-1]
    bundles = 1 + channel.bundles * lately if len(call.notices) > 1 else 0
    return world.update(channel, errands=errands, rested_at=world.now, rest_s=rest_s, bundles=bundles)


def _tasks_at_work(world: World) -> int:
    begun = world.records.count(Task, *Task.machine.open) - world.records.count(Task, TaskState.QUEUED)
    with_people = world.records.count(Task, TaskState.AWAITING_INPUT, TaskState.TAKEN)
    return begun - with_people - world.records.count(Change, ChangeState.AWAITING_APPROVAL)


def _burst_goes_on(world: World, channel: Channel) -> bool:
    """After a bundle, wait a little for the tasks that are still at work."""
    if not channel.bundles or channel.errands or channel.failures or not _tasks_at_work(world):
        return False
    gap_s = _BURST_GAPS_S[min(channel.bundles, len(_BURST_GAPS_S)) - 1]
    return channel.rested_at <= world.now and not world.due(channel.rested_at + gap_s, "hold")


def _serve(world: World, channel: Channel) -> None:
    if world.records.get(Sending, channel.id):
        return
    if channel.id not in configured_channels(world):
        for notice in _queue(world, channel):
            _finish_delivery(world, notice, channel, sent=False)
        world.archive(channel)
        return
    if not (channel.errands or world.records.count(Notice, NoticeState.QUEUED)):
        return
    may_call = is_rested(world, channel, channel.id, "hold") and not _burst_goes_on(world, channel)
    if may_call and (call := _next_call(world, channel, _queue(world, channel))):
        world.create(Sending(id=channel.id, job=call))


def _call_failed(world: World, sending: Sending, error: JobError) -> None:
    _end_call(world, sending, failed_call(error))


CONTROLLERS = (
    each_pass(_open_channels),
    job_controller(Sending, Constant.OPEN, lambda _, sending: sending.job, _end_call, _call_failed, repeatable=False),
    Controller(Channel, Channel.machine.open, _serve),
)
