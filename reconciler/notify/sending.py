"""The job that sends one message."""

from msgspec.structs import replace

from reconciler.model.messaging import Message, Outcome, Send
from reconciler.notify.credentials import setup
from reconciler.notify.markers import is_notified
from reconciler.notify.telegram import Bot, CallFailed
from reconciler.workspace.context import Site


def _post_to_telegram(site: Site, message: Message) -> Outcome:
    try:
        return Outcome(done=True, message_id=Bot(site).post(message))
    except CallFailed as failure:
        return failure.outcome


def _post_to_apprise(site: Site, message: Message) -> Outcome:
    from reconciler.notify import services

    return services.post(site, message)


def send(site: Site, job: Send) -> Outcome:
    if any(is_notified(site, task) for task in job.markers):
        return Outcome()
    post = _post_to_telegram if job.channel == "telegram" else _post_to_apprise
    return replace(post(site, job.message), setup=setup(site, job.channel))
