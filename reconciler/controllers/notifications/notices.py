"""Raising a notice, in the same commit as its cause."""

from collections.abc import Mapping

from reconciler.controllers.world import World
from reconciler.guards.secrets import redact
from reconciler.guards.text import printable
from reconciler.model.notice import Notice, Topic

TEXT_MAX = 3000


def notify(world: World, topic: Topic, subject: str, text: str) -> Notice:
    """A `completion` stands for the marker `<subject>.done`, whoever wrote it. Delivery adds the open promises,
    sends nothing if `.done.notified` is there, and creates that file afterwards.
    """
    key = f"{topic}:{subject}:{world.seq}.{len(world.mutations)}"
    return world.create(Notice(id=key, topic=topic, subject=subject, text=clean(text)))


def clean(text: str) -> str:
    return printable(redact(text[: 2 * TEXT_MAX]))[:TEXT_MAX]


def announce_waivers(world: World, subject: str, by: str, waivers: Mapping[str, str]) -> None:
    if waivers:
        listed = "; ".join(f"{name} ({reason})" for name, reason in waivers.items())
        notify(world, "warning", subject, f"{by} waived a guard for {subject}: {listed}")
