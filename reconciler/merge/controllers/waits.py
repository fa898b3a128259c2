"""Says whom a change waits for in its queue, and since when."""

from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.queue import MergeQueue
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.model.task import terms_of


def _is_at_rest(change: Change) -> bool:
    """Whether it is on the stack with no job of its own."""
    return change.state in (ChangeState.STACKED, ChangeState.SUSPECT) or change.is_batched


def waits_in_queue(world: World, change: Change) -> str | None:
    queue = world.records.get(MergeQueue, change.queue)
    if queue is None or not (change.state in (ChangeState.IN_LINE, ChangeState.VERIFYING) or _is_at_rest(change)):
        return None
    since, branch = f"since {local_time(world, change.since):%H:%M:%S}", terms_of(task_of(world, change)).target.branch
    if change.state is ChangeState.VERIFYING:
        place = queue.stack.index(change.id) if change.id in queue.stack else 0
        return f"{change.reason}; {since}" + (f", on top of {queue.stack[place - 1]}" if place else "")
    if change.state is ChangeState.SUSPECT and change.id not in queue.stack:
        return f"its checks failed; waits {since} to see whether {branch} passes without it"
    ahead = _at_work(world, queue, change)
    if ahead is None:
        return change.reason.detail or f"waits {since} for its turn on {branch}"
    shown = task_view(world, ahead)
    doing = f"{spoken(shown.state)} since {local_time(world, shown.since):%H:%M:%S}"
    if change.state is ChangeState.IN_LINE:
        return f"{change.reason}, which {ahead.id} has ({doing}); in line {since}"
    if change.state is ChangeState.SUSPECT:
        return f"its commit failed, perhaps for a change ahead of it; waits {since} for {ahead.id} ({doing})"
    return f"waits {since} for {ahead.id} ({doing})"


def _at_work(world: World, queue: MergeQueue, waiting: Change) -> Change | None:
    """The first change on the stack with a job, or else one whose run is beside the stack."""
    members = filter(None, (world.records.get(Change, name) for name in queue.stack))
    first = next((change for change in members if not _is_at_rest(change)), None)
    beside = (change for change in world.records.of(Change, ChangeState.VERIFYING) if change.queue == queue.id)
    head = world.records.get(Change, queue.stack[0]) if queue.stack and queue.stack[0] != waiting.id else None
    return first or next(beside, None) or head
