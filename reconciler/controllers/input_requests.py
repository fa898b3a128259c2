"""Follows each approval and escalation: repeats it while nobody answers, and edits its messages when somebody has."""

from reconciler.controllers.base import Controller, each_pass
from reconciler.controllers.explain import approval_fingerprint
from reconciler.controllers.notifications.backoff import configured_channels
from reconciler.controllers.notifications.batching import MESSAGE_MAX, fit
from reconciler.controllers.notifications.channels import add_errand
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.world import World
from reconciler.guards.text import duration, one_line
from reconciler.model.messaging import Message
from reconciler.model.notice import Channel, InputRequest, Notice
from reconciler.model.pipeline import Gate
from reconciler.model.task import Task


def _needs_person(record: Gate | Task) -> bool:
    if isinstance(record, Task) and record.state == "escalated":
        return not (record.dismissed or record.parent)
    return record.state == "awaiting_approval"


def waiting_for_person(world: World, name: str) -> Gate | Task | None:
    found = world.records.get(Gate, name) or world.records.get(Task, name)
    return found if found and _needs_person(found) else None


def all_waiting(world: World) -> list[Gate | Task]:
    records = (*world.records.of(Gate, "awaiting_approval"), *world.records.of(Task, "awaiting_approval", "escalated"))
    return [record for record in records if _needs_person(record)]


def _open_asks(world: World) -> None:
    for record in all_waiting(world) if configured_channels(world) else ():
        if not world.records.get(InputRequest, name := approval_fingerprint(record)):
            approval = record.state == "awaiting_approval"
            tree = record.patch.tree if isinstance(record, Task) and record.patch else None
            text = f"{record.id} {'waits for approval' if approval else 'is escalated'}: {record.reason}"
            world.create(
                InputRequest(id=name, subject=record.id, text=text, asked_at=record.since, approval=approval, tree=tree)
            )


def _follow(world: World, ask: InputRequest) -> None:
    asking = waiting_for_person(world, ask.subject)
    if asking and approval_fingerprint(asking) == ask.id and configured_channels(world):
        _remind(world, ask, asking)
        return
    channel = world.records.get(Channel, "telegram")
    if channel and channel.call and channel.call.message.ask == ask.id:
        return  # One more message is on its way, and will need its edit too.
    answer = fit(ask.answer or _what_became_of(world, ask), 380)
    for post in ask.posts:
        text = f"{fit(ask.text, MESSAGE_MAX - 400)}\n\n{answer}"
        add_errand(world, Message(text=text, chat=post.chat, replaces=post.message_id))
    world.archive(ask)


def _what_became_of(world: World, ask: InputRequest) -> str:
    found = world.find(Gate, ask.subject) or world.find(Task, ask.subject)
    if isinstance(found, Gate) and found.decided_by:
        return f"{'Approved' if found.state == 'passed' else 'Rejected'} by {found.decided_by}."
    if isinstance(found, Task) and found.patch and found.patch.approver and found.patch.approved == ask.tree:
        return f"Approved by {found.patch.approver}."
    return f"No longer asked: {one_line(found.reason or found.state, 300)}" if found else "No longer asked."


def _remind(world: World, ask: InputRequest, asking: Gate | Task) -> None:
    interval_s = world.settings.notify.remind_minutes * 60
    if not interval_s or not world.due(ask.asked_at + interval_s):
        return
    world.update(ask, asked_at=world.now)
    # During an outage, one reminder in the queue is enough. A channel that works still gets the next.
    unsent = {name for notice in world.records.of(Notice, "queued") if notice.ask == ask.id for name in notice.channels}
    if not (names := tuple(name for name in configured_channels(world) if name not in unsent)):
        return
    advice = "" if ask.approval else "\nRetry it, or reject it to hear no more of it."
    text = f"Reminder, after {duration(world.now - asking.since)}: {ask.text}{advice}"
    world.update(notify(world, "reminder", asking.id, text), ask=ask.id, channels=names)


CONTROLLERS = (each_pass(_open_asks), Controller(InputRequest, ("open",), _follow))
