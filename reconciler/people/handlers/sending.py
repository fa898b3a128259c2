"""The job that sends one message."""

from reconciler.config.values import replace
from reconciler.people.handlers.credentials import setup
from reconciler.people.handlers.markers import is_notified
from reconciler.people.model.messaging import CallOutcome, Message, Send
from reconciler.people.telegram.client import Bot, CallFailed
from reconciler.store.context import Context


def _post_to_telegram(context: Context, message: Message) -> CallOutcome:
    try:
        return CallOutcome(done=True, message_id=Bot(context).post(message))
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
