"""Notices: what people should hear about.

Any controller may raise one, in the same commit as its cause, so none is lost or sent twice. `people/` delivers them.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import printable
from reconciler.core.machine import StateMachine
from reconciler.core.record import Record, initial
from reconciler.core.world import World

TEXT_MAX = 3000


Topic = Literal[
    "approval",
    "budget",
    "completion",
    "death",
    "digest",
    "escalation",
    "failure",
    "log",
    "outage",
    "problem",
    "promise",
    "pull_request",
    "quarantine",
    "question",
    "relay",
    "reminder",
    "timeout",
    "usage_limit",
    "warning",
]


class NoticeState(StrEnum):
    PENDING = "pending"
    QUEUED = "queued"
    MARKING = "marking"
    DELIVERED = "delivered"


class Notice(Record, frozen=True, kw_only=True):
    machine = StateMachine(
        {
            NoticeState.PENDING: (NoticeState.QUEUED, NoticeState.DELIVERED),
            NoticeState.QUEUED: (NoticeState.MARKING, NoticeState.DELIVERED),
            NoticeState.MARKING: (NoticeState.DELIVERED,),
            NoticeState.DELIVERED: (),
        },
        final=(NoticeState.DELIVERED,),
    )

    state: NoticeState = initial(NoticeState.PENDING)
    topic: Topic
    subject: str
    text: str
    channels: tuple[str, ...] = ()
    """Those that have yet to take it."""
    sent: bool = False
    """At least one has."""
    ask: str | None = None
    """The id of the input request that it shows. Once that is answered, the notice is not worth sending."""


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
