"""Listens to the chat, and hands what approvers press and type to `chat_decisions`."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from reconciler.config.values import replace
from reconciler.core.controller import Controller, each_pass
from reconciler.core.effects import Effect, EndJob
from reconciler.core.jobs import JobError, follow
from reconciler.core.notices import clean, notify
from reconciler.core.record import Constant
from reconciler.core.world import World
from reconciler.people.controllers.notifications.backoff import (
    call_key,
    failed_call,
    is_rested,
    is_set_up_anew,
    take_outcome,
)
from reconciler.people.controllers.notifications.channels import queue_chat_message
from reconciler.people.model.channels import Listener, Polling, Sending
from reconciler.people.model.input_request import InputRequest, RequestKind, RequestState
from reconciler.people.model.messaging import AwaitedPoll, CallOutcome, LongPoll, Message, Poll, Update
from reconciler.people.telegram.layout import fit

_ANSWER_MAX = 200
_OFFSET_LIFE_S = 6 * 86400  # After a week of silence, Telegram numbers its updates afresh.


def _approver_ids(world: World) -> tuple[int, ...]:
    telegram = world.settings.notify.telegram
    return telegram.approver_ids if telegram else ()


def _hear(world: World, updates: tuple[Update, ...]) -> dict[str, str]:
    """Gives the answers to the presses."""
    # It brings every request with it, and few ticks hear anything.
    from reconciler.people.controllers.notifications.chat_decisions import take_message, take_press

    answers: dict[str, str] = {}
    for update in updates:
        is_approver = update.user_id in _approver_ids(world)
        if update.press:
            said = take_press(world, update) if is_approver else "You are not among the approvers."
            answers[update.press] = fit(clean(said), _ANSWER_MAX)
        elif update.chat and is_approver and (reply := fit(clean(take_message(world, update)))):
            queue_chat_message(world, Message(text=reply, chat=update.chat, thread=update.thread))
    return answers


def _open_listener(world: World) -> None:
    if _approver_ids(world) and not world.records.get(Listener, "telegram-updates"):
        world.create(Listener(id="telegram-updates"))


def _approvals_wait(world: World) -> bool:
    waiting = world.records.of(InputRequest, RequestState.OPEN)
    return any(request.asks_for is not RequestKind.ESCALATION or request.posts for request in waiting)


def _stop_listening(world: World, listener: Listener, outcome: CallOutcome) -> None:
    """Each further poll would cut the other program off, and take messages that were meant for it."""
    text = (
        "Another program reads this bot's updates, so we have stopped polling, and the chat cannot decide anything."
        f" {outcome.error}. If that program is gone, run `reconcile resume`"
    )
    world.update(take_outcome(world, listener, replace(outcome, error=text)), stopped=True)
    notify(world, "problem", listener.id, text)


def _polled(world: World, polling: Polling, outcome: CallOutcome) -> None:
    sending = world.records.get(Sending, "telegram")
    if sending and sending.job.message.ask and any(update.reply_to for update in outcome.updates):
        return  # It may be a reply to that very message, whose id we are about to learn.
    world.archive(polling)
    if not _approver_ids(world):
        return
    listener = world.records.need(Listener, polling.id)
    if outcome.has_other_reader:
        _stop_listening(world, listener, outcome)
        return
    listener = take_outcome(world, listener, outcome)
    if outcome.offset is not None:
        listener = world.update(listener, offset=outcome.offset, heard_at=world.now, heard_with=outcome.setup or "")
    answers = _hear(world, outcome.updates)
    # A short poll shows at once that it works, and fetches what came while nobody listened.
    lapsed = polling.job.long and outcome.offset is None and _approvals_wait(world)
    _poll(world, listener, answers, long=outcome.done and not lapsed)


def _poll_failed(world: World, polling: Polling, error: JobError) -> None:
    _polled(world, polling, failed_call(error))


def _poll(world: World, listener: Listener, answers: dict[str, str], *, long: bool) -> None:
    if is_rested(world, listener, "telegram", "distant"):
        offset = listener.offset if world.now - listener.heard_at < _OFFSET_LIFE_S else None
        job = Poll(
            key=call_key(world, listener), long=long, offset=offset, offset_setup=listener.heard_with, answers=answers
        )
        world.create(Polling(id=listener.id, job=job))


def _listen(world: World, listener: Listener) -> None:
    if world.records.get(Polling, listener.id):
        return
    if not _approver_ids(world):
        world.archive(listener)
    elif not listener.stopped or is_set_up_anew(world, listener, "telegram"):
        _poll(world, world.update(listener, stopped=False), {}, long=False)


def _follow_poll(world: World, polling: Polling) -> None:
    follow(world, polling, polling.job, _polled, _poll_failed, repeatable=False)


def _poll_effects(world: World, polling: Polling) -> Iterator[Effect[Any]]:
    job = polling.job
    if not _approver_ids(world):
        yield EndJob(key=f"{job.key}-end", job=job.key)
    elif job.long:
        yield (AwaitedPoll if _approvals_wait(world) else LongPoll)(**asdict(job))
    else:
        yield job


CONTROLLERS = (
    each_pass(_open_listener),
    Controller(Polling, (Constant.OPEN,), _follow_poll, _poll_effects),
    Controller(Listener, Listener.machine.open, _listen),
)
