"""The relay. It sends a report and wakes the coordinator, and the import rules keep it from doing anything else."""

import os
from pathlib import Path

from reconciler import durable
from reconciler.errors import Refused
from reconciler.integrations.cokacdir.client import Bot


def relay(coordinator: Bot, report: Path, heading: str, text: str, intent: Path) -> str | None:
    """Each of the two happens at most once. Raises if the wake failed; returns why the report was not sent, if so."""
    unsent = None
    sending = intent.with_name(f"{intent.name}-sendfile")
    # The file comes first: cokacdir only queues it, and the wake's own run is what delivers it.
    if not os.path.lexists(sending):
        durable.create(sending, b"")
        try:
            coordinator.send_file(report)
        except Refused as error:
            unsent = str(error)
    coordinator.schedule_once(heading, text, intent.with_name(f"{intent.name}-wake.md"), intent)
    return unsent
