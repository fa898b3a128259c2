"""The merge queues. One change at a time has the turn on a target, and a change that waits for anything else has not.

A queue is kept true to the changes: it drops those that have left, and appends those that have lined up. A revert goes
first, since the target is known to be broken until it lands.
"""

from math import inf

from reconciler.controllers.base import Controller
from reconciler.controllers.merge.route import advance, line_up
from reconciler.controllers.merge.stages import call_off, escalate, is_called_off, target_branch
from reconciler.controllers.problems import isolated
from reconciler.controllers.world import World
from reconciler.model.change import HOLDING_THE_TURN, Change, ChangeState
from reconciler.model.change_jobs import BlockerChanged
from reconciler.model.merge_queue import MergeQueue, QueueState
from reconciler.model.task import scope_of

_RETRY_MAX_S = 300


def _gives_up(world: World, change: Change) -> bool:
    cancellation = world.task_of(change).cancellation
    if change.unhealthy and cancellation:
        reason = f"{cancellation.by} called off its revert, so it is still on {target_branch(world, change)}"
        escalate(world, change, f"{reason}: {change.unhealthy}")
    elif not change.unhealthy and is_called_off(world, change):
        call_off(world, change)
    else:
        return False
    return True


def _wait_for_blocker(world: World, change: Change) -> None:
    blocker = change.blocker
    if _gives_up(world, change) or blocker is None:
        return
    delay_s = _RETRY_MAX_S if blocker.files else min(_RETRY_MAX_S, 2 ** min(blocker.tries, 10))
    if world.query(BlockerChanged(key=change.key, blocker=blocker)) or world.due(change.since + delay_s):
        if change.snapshot_tree:
            line_up(world, change, "trying again")
        else:
            world.transition(change, ChangeState.CHECKING, "trying again")


def _open_queue(world: World, change: Change) -> None:
    if not world.records.get(MergeQueue, change.queue):
        world.create(MergeQueue(id=change.queue))


def _serve(world: World, queue: MergeQueue) -> None:
    def members(*states: ChangeState) -> list[Change]:
        return [change for change in world.records.of(Change, *states) if change.queue == queue.id]

    places = {name: place for place, name in enumerate(queue.waiting)}
    line = members(ChangeState.IN_LINE)
    line.sort(key=lambda change: (not change.unhealthy, places.get(change.id, inf), change.transition_commit))
    queue = world.update(queue, waiting=tuple(change.id for change in line))
    if at_work := members(*HOLDING_THE_TURN):
        if queue.state is QueueState.FREE:  # The turn was taken before the workspace had queues.
            world.transition(queue, QueueState.TAKEN, "", holder=at_work[0].id)
        return
    if queue.state is QueueState.TAKEN:
        queue = world.transition(queue, QueueState.FREE, "", holder=None)
    for change in line:
        isolated(world, change, _give_turn)
        if change.subject_id not in world.held:
            return
    if not line:
        world.archive(queue)


def _give_turn(world: World, change: Change) -> None:
    queue, task = world.records.need(MergeQueue, change.queue), world.task_of(change)
    waiting = tuple(name for name in queue.waiting if name != change.id)
    world.transition(queue, QueueState.TAKEN, "", holder=change.id, waiting=waiting)
    # Landing finds out by itself whether the tip has moved, so a change that has not waited saves a job.
    fresh = change.transition_commit == world.commit and change.merge_sha and not task.spec.pins
    if change.unhealthy:
        world.transition(change, ChangeState.REVERTING, change.unhealthy)
    elif fresh and change.missing_evidence is None and scope_of(task).merge_policy not in ("pr", "none"):
        advance(world, change)
    else:
        world.transition(change, ChangeState.INTEGRATING, f"merge it onto {target_branch(world, change)}")


WAITING = (
    Controller(Change, (ChangeState.BLOCKED,), _wait_for_blocker),
    Controller(Change, (ChangeState.IN_LINE,), _gives_up),
)
SERVING = (
    Controller(Change, (ChangeState.IN_LINE,), _open_queue),
    Controller(MergeQueue, MergeQueue.machine.open, _serve),
)
