"""Follows each input request in the chat: repeats it while nobody answers, and edits its messages when it is over."""

from reconciler.config.guards.text import duration, one_line
from reconciler.core.controller import Controller
from reconciler.core.notices import Notice, NoticeState, notify
from reconciler.core.wording import standing
from reconciler.core.world import World
from reconciler.people.controllers.input_requests import waiting_for_person
from reconciler.people.controllers.notifications.backoff import configured_channels
from reconciler.people.controllers.notifications.channels import queue_chat_message
from reconciler.people.model.channels import Sending
from reconciler.people.model.input_request import InputRequest, RequestKind, RequestState, approval_fingerprint
from reconciler.people.model.messaging import Message
from reconciler.people.telegram.layout import MESSAGE_MAX, fit
from reconciler.pipelines.model.run import Gate
from reconciler.tasks.controllers.lookup import find_view
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import TaskView, view_of


def _follow(world: World, request: InputRequest) -> None:
    asking = waiting_for_person(world, request.subject)
    if asking and approval_fingerprint(asking) == request.id:
        _remind(world, request, asking)
    else:
        world.transition(request, RequestState.WITHDRAWN, "")


def _remind(world: World, request: InputRequest, asking: Gate | TaskView) -> None:
    interval_s, channels = world.settings.notify.remind_minutes * 60, configured_channels(world)
    if not (interval_s and channels and world.due(request.asked_at + interval_s)):
        return
    world.update(request, asked_at=world.now)
    # During an outage, one reminder in the queue is enough. A channel that works still gets the next.
    queued = world.records.of(Notice, NoticeState.QUEUED)
    unsent = {name for notice in queued if notice.ask == request.id for name in notice.channels}
    if names := tuple(name for name in channels if name not in unsent):
        advice = (
            "\nRetry it, or dismiss it to hear no more of it." if request.asks_for is RequestKind.ESCALATION else ""
        )
        text = f"Reminder, after {duration(world.now - asking.since)}: {request.text}{advice}"
        world.update(notify(world, "reminder", asking.id, text), ask=request.id, channels=names)


def _wind_up(world: World, request: InputRequest) -> None:
    task, sending = world.records.get(Task, request.subject), world.records.get(Sending, "telegram")
    if task and task.final and approval_fingerprint(view_of(task)) == request.id:
        return  # Its answer is what lets the escalated task go to the archive.
    if sending and sending.job.message.ask == request.id:
        return  # One more message is on its way, and will need its edit too.
    for post in request.posts:
        text = f"{fit(request.text, MESSAGE_MAX - 400)}\n\n{fit(_what_became_of(world, request), 380)}"
        queue_chat_message(world, Message(text=text, chat=post.chat, replaces=post.message_id))
    world.archive(request)


def _what_became_of(world: World, request: InputRequest) -> str:
    answer, task = request.answer, find_view(world, request.subject)
    if answer and answer.action:
        return f"{answer.action} by {answer.by}."
    if answer and answer.approved:
        return f"Approved by {answer.by}."
    if answer:
        ending = f"\n{task.id} ends as {task.outcome.state}: {task.outcome.reason}" if task and task.outcome else ""
        return f"Rejected by {answer.by}.{ending}"
    found = task or world.find(Gate, request.subject)
    return f"No longer asked: {one_line(found.reason.brief or standing(found), 300)}" if found else "No longer asked."


CONTROLLERS = (
    Controller(InputRequest, (RequestState.OPEN,), _follow),
    Controller(InputRequest, InputRequest.machine.final, _wind_up),
)
