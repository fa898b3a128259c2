"""Slack, mail and the rest, through Apprise. Its URLs hold credentials, so errors name only the service."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from reconciler.errors import Refused, how_to_install
from reconciler.people.handlers.credentials import missing_secret, secret, variable
from reconciler.people.model.messaging import CallOutcome, Message
from reconciler.store.context import Context

_PARTS_MAX = 5  # Thirty text messages for one bundle would outlast the call, and be sent again and again.
_CUT = "… `reconcile inbox` has the rest."


def load_services(context: Context) -> list[Any]:
    """An Apprise object for each URL, so that we learn which of them fail."""
    try:
        import apprise
    except ImportError:
        raise Refused(f"notify.apprise needs an extra: {how_to_install('apprise')}") from None
    logging.getLogger("apprise").disabled = True
    if not (urls := secret(context, "apprise")):
        raise Refused(missing_secret(context, "apprise"))
    everything: Any = apprise.Apprise()
    if not everything.add(urls) or not len(everything):
        raise Refused(f"{variable(context, 'apprise')} holds a URL that Apprise does not understand")
    for service in everything:
        # By default Apprise sends a message whole, and a service with a lower limit than ours refuses it.
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.SPLIT
    return [apprise.Apprise(service) for service in everything]


def post(context: Context, message: Message) -> CallOutcome:
    try:
        services = load_services(context)
    except Refused as refusal:
        return CallOutcome(error=str(refusal), permanent=True)

    def reach(service: Any) -> bool:
        room = _PARTS_MAX * service[0].body_maxlen
        text = message.text[: room - len(_CUT)] + _CUT if 0 < room < len(message.text) else message.text
        return bool(service.notify(body=text, title="agent-reconciler", body_format="text"))

    with ThreadPoolExecutor() as pool:
        reached = list(pool.map(reach, services))
    failed = [f"{services[index][0].service_name} (URL {index + 1})" for index, ok in enumerate(reached) if not ok]
    if not failed:
        return CallOutcome(done=True)
    # Sending again would repeat the message wherever it has arrived.
    error = f"Apprise could not deliver to {', '.join(failed)} of {variable(context, 'apprise')}"
    # Apprise does not say why it failed, so it may always have been the message.
    return CallOutcome(done=any(reached), error=error, permanent=any(reached), blames_message=not any(reached))
