"""The job that waits for presses, commands and replies.

Telegram forgets an update when a later offset is asked for. That is the next job's, which starts after the commit.
"""

import contextlib
import re
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from reconciler.config.catalog import SETTINGS_FILE
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line, printable
from reconciler.config.values import replace
from reconciler.files import signature
from reconciler.people.handlers.credentials import setup, team_sharing_the_bot
from reconciler.people.model.messaging import LISTEN_S, CallOutcome, Poll, RepliedTo, Update
from reconciler.people.telegram.client import Bot, CallFailed
from reconciler.store.context import Context

_HELD_S = 25
_PACE_S = 0.5  # For a server or proxy that does not hold the request.
_QUEUED_MAX_S = 86400


class _User(msgspec.Struct):
    id: int
    first_name: str = ""
    username: str = ""


class _Chat(msgspec.Struct):
    id: int | str


class _Button(msgspec.Struct):
    callback_data: str = ""


class _Keyboard(msgspec.Struct):
    inline_keyboard: list[list[_Button]] = []


class _Original(msgspec.Struct):
    """A message that was replied to."""

    message_id: int
    sender: _User | None = msgspec.field(name="from", default=None)
    reply_markup: _Keyboard = msgspec.field(default_factory=_Keyboard)


class _Message(msgspec.Struct):
    message_id: int | None = None
    chat: _Chat | None = None
    sender: _User | None = msgspec.field(name="from", default=None)
    date: float = 0
    text: str = ""
    forward_origin: Any = None
    message_thread_id: int | None = None
    is_topic_message: bool = False
    reply_to_message: _Original | None = None


class _Press(msgspec.Struct):
    id: str | int
    sender: _User = msgspec.field(name="from")
    message: _Message | None = None
    data: str = ""


class _Update(msgspec.Struct):
    message: _Message | None = None
    callback_query: _Press | None = None


class _Numbered(msgspec.Struct):
    update_id: int


def _is_our_command(message: _Message, our_name: Callable[[], str]) -> bool:
    """A bot that is a group's admin also gets `/approve@another_bot`."""
    if not message.text.startswith("/") or message.forward_origin:
        return False
    _, at, addressee = message.text.split(maxsplit=1)[0].partition("@")
    return not at or addressee.lower() == our_name().lower()


def _is_for_another_bot(message: _Message) -> bool:
    return bool(re.match(r"/\w+@\w+", message.text))


def _replied_to(bot: Bot, message: _Message) -> RepliedTo | None:
    """What is forwarded is somebody else's words, and only the buttons of our own message say what it asks."""
    original = message.reply_to_message
    if original is None or message.forward_origin or _is_for_another_bot(message):
        return None
    ours = original.sender is not None and str(original.sender.id) == bot.id
    data = [button.callback_data for row in original.reply_markup.inline_keyboard for button in row]
    ask = data[0].split(":")[1] if ours and data and ":" in data[0] else None
    return RepliedTo(message_id=original.message_id, ours=ours, ask=ask)


def _read(bot: Bot, raw: Any, now: float, approvers: tuple[int, ...], our_name: Callable[[], str]) -> Update | None:
    try:
        update = msgspec.convert(raw, _Update)
    except msgspec.ValidationError:
        return None
    press = update.callback_query
    message = (press.message if press else update.message) or _Message()
    sender, text = (press.sender, press.data) if press else (message.sender, message.text)
    reply_to = None if press else _replied_to(bot, message)
    if sender is None or not (press or reply_to or _is_our_command(message, our_name)):
        return None
    if reply_to and sender.id not in approvers:
        return None  # What others say to each other is not ours to keep.
    without_secrets = redact(bot.hide_token(text))
    return Update(
        user_id=sender.id,
        user_name=one_line(sender.first_name + (f" @{sender.username}" if sender.username else ""), 80),
        text=printable(without_secrets),
        held_a_secret=without_secrets != text,
        reply_to=reply_to,
        # Telegram keeps a message for a day, so any other date comes from a wrong clock.
        at=message.date if not press and 0 <= now - message.date <= _QUEUED_MAX_S else now,
        press=press and str(press.id),
        chat=message.chat and str(message.chat.id),
        thread=message.message_thread_id if message.is_topic_message else None,
        message_id=message.message_id,
    )


def _listen(context: Context, bot: Bot, job: Poll) -> CallOutcome:
    held_s = _HELD_S if job.long else 0
    body: dict[str, Any] = {"timeout": held_s, "allowed_updates": ["message", "callback_query"]}
    if job.offset is not None and job.offset_setup == setup(context, "telegram"):
        body["offset"] = job.offset
    settings_file, ends = context.layout.root / SETTINGS_FILE, time.monotonic() + LISTEN_S
    settings = signature(settings_file)
    while not (raws := bot.call("getUpdates", body, held_s=held_s)):
        if not job.long or time.monotonic() > ends or signature(settings_file) != settings:
            return CallOutcome(done=True)
        time.sleep(_PACE_S)
    offset = 1 + max(update.update_id for update in msgspec.convert(raws, list[_Numbered]))
    our_name, telegram = cache(bot.username), context.settings.notify.telegram
    approvers = telegram.approver_ids if telegram else ()
    updates = (_read(bot, raw, context.clock.now(), approvers, our_name) for raw in raws)
    return CallOutcome(done=True, updates=tuple(filter(None, updates)), offset=offset)


def poll(context: Context, job: Poll) -> CallOutcome:
    if team := team_sharing_the_bot(context):
        error = f"This is the bot of the cokacdir team {team}. Use a bot of our own, or remove approver_ids"
        return CallOutcome(error=error, permanent=True, has_other_reader=True, setup=setup(context, "telegram"))
    try:
        bot = Bot(context)
        for press, text in job.answers.items():
            with contextlib.suppress(CallFailed):  # It may be too late, and the edit says the same.
                bot.call("answerCallbackQuery", {"callback_query_id": press, "text": text})
        outcome = _listen(context, bot, job)
    except CallFailed as failure:
        outcome = failure.outcome
    return replace(outcome, setup=setup(context, "telegram"))
