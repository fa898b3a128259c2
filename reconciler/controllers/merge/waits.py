"""Says whom a change waits for in its queue, and since when."""

from reconciler.controllers.clock import local_time
from reconciler.controllers.world import World
from reconciler.model.change import Change, ChangeState
from reconciler.model.merge_queue import MergeQueue
from reconciler.model.task import terms_of
from reconciler.model.wording import spoken

_AT_REST = (ChangeState.UNTESTED, ChangeState.STACKED, ChangeState.SUSPECT, ChangeState.BATCHED)


def waits_in_queue(world: World, change: Change) -> str | None:
    queue = world.records.get(MergeQueue, change.queue)
    if queue is None or change.state not in (ChangeState.IN_LINE, ChangeState.VERIFYING, *_AT_REST):
        return None
    since, branch = f"since {local_time(world, change.since):%H:%M:%S}", terms_of(world.task_of(change)).target.branch
    if change.state is ChangeState.VERIFYING:
        place = queue.stack.index(change.id) if change.id in queue.stack else 0
        return f"{change.reason}; {since}" + (f", on top of {queue.stack[place - 1]}" if place else "")
    if change.state is ChangeState.SUSPECT and change.id not in queue.stack:
        return f"its checks failed; waits {since} to see whether {branch} passes without it"
    ahead = _at_work(world, queue, change)
    if ahead is None:
        return change.reason.detail or f"waits {since} for its turn on {branch}"
    doing = f"{spoken(ahead.shown_state or ahead.state)} since {local_time(world, ahead.since):%H:%M:%S}"
    if change.state is ChangeState.IN_LINE:
        return f"{change.reason}, which {ahead.id} has ({doing}); in line {since}"
    if change.state is ChangeState.SUSPECT:
        return f"its commit failed, perhaps for a change ahead of it; waits {since} for {ahead.id} ({doing})"
    return f"waits {since} for {ahead.id} ({doing})"


def _at_work(world: World, queue: MergeQueue, waiting: Change) -> Change | None:
    """The first change on the stack with a job, or else one whose run is beside the stack."""
    members = filter(None, (world.records.get(Change, name) for name in queue.stack))
    first = next((change for change in members if change.state not in _AT_REST), None)
    beside = (change for change in world.records.of(Change, ChangeState.VERIFYING) if change.queue == queue.id)
    head = world.records.get(Change, queue.stack[0]) if queue.stack and queue.stack[0] != waiting.id else None
    return first or next(beside, None) or head
