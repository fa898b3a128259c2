"""`<task>.done.notified`, by which we and older scripts tell each other that a completion has been announced."""

import os
from datetime import UTC, datetime

from reconciler import durable
from reconciler.people.model.messaging import MarkNotified, Notified
from reconciler.store.context import Context
from reconciler.tasks.handlers.closeout import as_json


def is_notified(context: Context, task: str) -> bool:
    return os.path.lexists(f"{context.layout.events}/{task}.done.notified")


def ask_notified(context: Context, query: Notified) -> bool:
    return is_notified(context, query.key)


def mark_notified(context: Context, effect: MarkNotified) -> None:
    now = datetime.fromtimestamp(int(context.clock.now()), UTC)
    content = {"task_id": effect.task, "notified_at": now, "by": "agent-reconciler"}  # `gc` prunes only our own.
    durable.create(context.layout.events / f"{effect.task}.done.notified", as_json(content))
    durable.sync_folder(context.layout.events)
