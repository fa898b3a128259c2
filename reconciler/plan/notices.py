"""Raising a notice, in the same commit as its cause."""

from reconciler.guards.secrets import redact
from reconciler.guards.text import printable
from reconciler.plan.world import World
from reconciler.records.notice import Notice

TEXT_MAX = 3000


def notify(world: World, topic: str, subject: str, text: str) -> Notice:
    """A `completion` stands for the marker `<subject>.done`, whoever wrote it. Delivery adds the open promises,
    sends nothing if `.done.notified` is there, and creates that file afterwards.
    """
    key = f"{topic}:{subject}:{world.commit}.{len(world.changes)}"
    return world.create(Notice(id=key, topic=topic, subject=subject, text=clean(text)))


def clean(text: str) -> str:
    return printable(redact(text[: 2 * TEXT_MAX]))[:TEXT_MAX]
