"""The job that sends one message."""

from reconciler.model.messaging import CallOutcome, Message, Send
from reconciler.notify.credentials import setup
from reconciler.notify.markers import is_notified
from reconciler.notify.telegram import Bot, CallFailed
from reconciler.spec.values import replace
from reconciler.workspace.context import Context


def _post_to_telegram(context: Context, message: Message) -> CallOutcome:
    try:
        return CallOutcome(done=True, message_id=Bot(context).post(message))
    except CallFailed as failure:
        return failure.outcome


def _post_to_apprise(context: Context, message: Message) -> CallOutcome:
    from reconciler.notify import services

    return services.post(context, message)


def send(context: Context, job: Send) -> CallOutcome:
    if any(is_notified(context, task) for task in job.markers):
        return CallOutcome()
    post = _post_to_telegram if job.channel == "telegram" else _post_to_apprise
    return replace(post(context, job.message), setup=setup(context, job.channel))
