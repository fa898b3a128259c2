"""`<task>.done.notified`, by which we and older scripts tell each other that a completion has been announced."""

import os
from datetime import UTC, datetime

from reconciler import durable
from reconciler.model.messaging import MarkNotified, Notified
from reconciler.workspace.context import Site
from reconciler.workspace.publish import as_json


def is_notified(site: Site, task: str) -> bool:
    return os.path.lexists(f"{site.layout.events}/{task}.done.notified")


def ask_notified(site: Site, question: Notified) -> bool:
    return is_notified(site, question.key)


def mark_notified(site: Site, effect: MarkNotified) -> None:
    now = datetime.fromtimestamp(int(site.clock.now()), UTC)
    content = {"task_id": effect.task, "notified_at": now, "by": "agent-reconciler"}  # `gc` prunes only our own.
    durable.create(site.layout.events / f"{effect.task}.done.notified", as_json(content))
    durable.sync_folder(site.layout.events)
