"""The job that sends one message."""

from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.notices import clean
from reconciler.errors import Refused
from reconciler.people.handlers.credentials import setup
from reconciler.people.handlers.markers import is_notified
from reconciler.people.model.messaging import CallOutcome, Message, Send
from reconciler.people.telegram.client import Bot, CallFailed, Document
from reconciler.people.telegram.layout import MESSAGE_MAX, size
from reconciler.store.context import Context
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import view_of

_DIFF_BYTES_MAX = 1024 * 1024


def _read_diff(context: Context, name: str) -> str:
    from reconciler.merge.handlers.views import task_diff  # Most messages need no git, which is slow to load.

    context.store.refresh()
    try:
        task = context.store.find(Task, name)
        diff = task and task_diff(context, view_of(task, context.store.records), _DIFF_BYTES_MAX)
    except (Refused, OSError) as error:
        return f"Its diff cannot be read: {one_line(clean(str(error)), 500)}"
    return diff or "It has changed nothing."


def _with_its_diff(context: Context, message: Message) -> tuple[Message, Document | None]:
    """A diff that is too long for the message goes with it as a file."""
    if message.diff_of is None:
        return message, None
    diff = _read_diff(context, message.diff_of)
    if size(text := f"{message.text}\n\n{diff}") <= MESSAGE_MAX:
        return replace(message, text=text), None
    return message, Document(f"{message.diff_of}.diff", diff)


def _post_to_telegram(context: Context, message: Message) -> CallOutcome:
    try:
        return CallOutcome(done=True, message_id=Bot(context).post(*_with_its_diff(context, message)))
    except CallFailed as failure:
        if not (message.thread and failure.is_about_the_topic):
            return failure.outcome
        error = f"Telegram refused the topic {message.thread} ({failure.description}), so messages go to General"
    # A topic that was closed or deleted is no reason to leave people untold.
    outcome = _post_to_telegram(context, replace(message, thread=None))
    return (
        replace(outcome, error=f"{error}. Check notify.telegram.thread_id", permanent=True) if outcome.done else outcome
    )


def _post_to_apprise(context: Context, message: Message) -> CallOutcome:
    from reconciler.people.handlers import services

    return services.post(context, message)


def send(context: Context, job: Send) -> CallOutcome:
    if any(is_notified(context, task) for task in job.markers):
        return CallOutcome()
    post = _post_to_telegram if job.channel == "telegram" else _post_to_apprise
    outcome = post(context, job.message)
    if job.substitute and outcome.blames_message:
        substitute = Message(text=job.substitute, chat=job.message.chat, thread=job.message.thread)
        if (instead := post(context, substitute)).done:
            # The service may have been down until just now, so the message itself gets a last try.
            outcome = again if (again := post(context, job.message)).done else instead
    return replace(outcome, setup=setup(context, job.channel))
