"""When to call a remote service again, and when to say that it is failing."""

from typing import TypeVar

from reconciler.config.guards.text import one_line
from reconciler.core.jobs import JobError
from reconciler.core.reason import Reason
from reconciler.core.workspace import Problem
from reconciler.core.world import WakePriority, World
from reconciler.people.model.channels import Link, LinkState, Listener
from reconciler.people.model.messaging import CallOutcome, SetUp

L = TypeVar("L", bound=Link)

_QUICK_RETRIES_S = (1, 2, 4)
_SLOW_RETRIES_S = (10, 20, 30, 60)
_PERMANENT_RETRIES_S = (30, 60, 120, 300)
_SHORT_FLOOD_WAIT_S = 60


def configured_channels(world: World) -> tuple[str, ...]:
    notify = world.settings.notify
    return tuple(name for name, given in (("telegram", notify.telegram), ("apprise", notify.apprise)) if given)


def call_key(world: World, link: Link) -> str:
    return f"notify@{link.id}-{world.seq}"


def failed_call(error: JobError) -> CallOutcome:
    """A call that was killed is not repeated at once. Like any failure, it is left to the back-off."""
    return CallOutcome(error=f"the call {error.text}")


def is_set_up_anew(world: World, link: Link, channel: str) -> bool:
    """Whether the token or the address has changed since the call that failed last."""
    return link.failed_with is not None and world.query(SetUp(key=channel)) not in ("", link.failed_with)


def is_rested(world: World, link: Link, channel: str, priority: WakePriority) -> bool:
    """Whether the next call may be made. A failing service keeps nobody but `watch` waiting."""
    if is_set_up_anew(world, link, channel):
        return True
    if link.rested_at > world.now:  # The clock was set back.
        return True
    return world.due(link.rested_at + link.rest_s, priority if link.state is LinkState.WORKING else "distant")


def hears_the_chat(world: World) -> bool:
    """Whether a press or a typed command would reach us."""
    telegram = world.settings.notify.telegram
    return bool(telegram and telegram.approver_ids) and not any(found.stopped for found in world.records.of(Listener))


def listen_again(world: World) -> None:
    for listener in world.records.of(Listener):
        if listener.stopped:
            world.update(listener, stopped=False, rest_s=0)


def take_outcome(world: World, link: L, outcome: CallOutcome) -> L:
    if outcome.error is None:
        link = world.transition(link, LinkState.WORKING, "it works again") if link.state is LinkState.FAILING else link
        return world.update(link, failures=0, rest_s=0, failed_with=None)
    failures = link.failures + (outcome.retry_after_s is None)
    if outcome.retry_after_s is not None:
        rest_s, serious = outcome.retry_after_s, outcome.retry_after_s > _SHORT_FLOOD_WAIT_S
    else:
        delays = _PERMANENT_RETRIES_S if outcome.permanent else _QUICK_RETRIES_S + _SLOW_RETRIES_S
        rest_s = delays[min(failures, len(delays)) - 1]
        serious = outcome.permanent or failures > len(_QUICK_RETRIES_S)
    if serious:
        link = world.transition(link, LinkState.FAILING, "") if link.state is LinkState.WORKING else link
        _show(world, link, one_line(outcome.error, 500))
    return world.update(
        link, failures=failures, rested_at=world.now, rest_s=0 if outcome.done else rest_s, failed_with=outcome.setup
    )


def _show(world: World, link: Link, error: str) -> None:
    """A problem with no notice: that could only queue up behind the failure that it tells of."""
    name = f"{link.kind}/{link.key}"
    if known := world.records.get(Problem, name):
        world.update(known, reason=Reason(detail=error))
    else:
        world.create(Problem(id=name, subject_kind=link.kind, subject=link.id, subject_key=link.key), error)
