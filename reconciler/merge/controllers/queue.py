"""Serves the merge queues: lands what has passed, stacks what waits, and starts the runs.

By default a stack holds one change, and `room_on` says how `parallel` and `batch` deepen it. Only its first change is
ever acted on: it lands, asks or is blamed when everything ahead of it has landed, and its parent is therefore real.

A change that will not land by itself is never stacked on. With `pr` and `none` it needs no turn at all. One that needs
a review or an approval is verified on the tip, beside the stack, and joins it afterwards.
"""

from reconciler.checks.controllers.blame import SUSPECTS, go_on_after_red
from reconciler.checks.model.baseline import BaselineCheck
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.problems import isolated
from reconciler.core.reason import Cause, Reason
from reconciler.core.world import World
from reconciler.merge.controllers.batches import batch_of, start_runs
from reconciler.merge.controllers.route import advance, line_up, move_landing, start_landing
from reconciler.merge.controllers.stack import (
    changes_of,
    free_runs,
    has_passed,
    line_of,
    next_in_line,
    prune,
    push,
    queue_of,
    room_on,
    stack_of,
    stackable,
)
from reconciler.merge.controllers.stages import call_off, escalate, is_called_off, needs_a_turn, target_branch
from reconciler.merge.controllers.time_limits import stop_overdue_runs
from reconciler.merge.model.change import Change, ChangeState, candidate_sha
from reconciler.merge.model.jobs import BlockerChanged
from reconciler.merge.model.landing import LandingState
from reconciler.merge.model.queue import Cover, MergeQueue
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.task import terms_of

_RETRY_MAX_S = 300


def _gives_up(world: World, change: Change) -> bool:
    cancellation = task_of(world, change).cancellation
    if change.unhealthy and cancellation:
        reason = f"{cancellation.by} called off its revert, so it is still on {target_branch(world, change)}"
        escalate(world, change, Reason(cause=Cause.UNHEALTHY, detail=f"{reason}: {change.unhealthy}"))
    elif not change.unhealthy and is_called_off(world, change):
        call_off(world, change)
    else:
        return False
    return True


def _wait_for_blocker(world: World, change: Change) -> None:
    blocker = change.blocker
    if _gives_up(world, change) or blocker is None:
        return
    if blocker.tip:
        if not world.records.get(BaselineCheck, blocker.tip):
            go_on_after_red(world, change)
        return
    delay_s = _RETRY_MAX_S if blocker.files else min(_RETRY_MAX_S, 2 ** min(blocker.tries, 10))
    if world.query(BlockerChanged(key=change.key, blocker=blocker)) or world.due(change.since + delay_s):
        if change.suspicion:
            world.transition(change, ChangeState.SUSPECT, "trying again")
        elif change.snapshot_tree:
            line_up(world, change, "trying again")
        else:
            world.transition(change, ChangeState.CHECKING, "trying again")


def _open_queue(world: World, change: Change) -> None:
    queue_of(world, change.queue)


def _prune(world: World, queue: MergeQueue) -> None:
    stop_overdue_runs(world, queue.id)
    prune(world, queue.id)
    first = stack_of(world, queue.id)[:1]
    if first and first[0].state is ChangeState.SUSPECT and first[0].suspicion:
        world.update(queue_of(world, queue.id), stack=())


def _land_first(world: World, name: str) -> None:
    """The shortest stretch that ends in a verified commit lands in one move, so no other is ever the tip."""
    stack, batched = stack_of(world, name), list[Change]()
    for change in stack:
        if change.state is not ChangeState.STACKED:
            return
        if change.is_verified:
            break
        batched.append(change)
    else:
        return
    if batched and not (change.entry.batch and all(ahead.merge_sha in change.entry.batch.commits for ahead in batched)):
        return
    if change.missing_sign_off:
        advance(world, change)
        prune(world, name)
    elif terms_of(task_of(world, change)).health_probe and not has_passed(
        world, change, "health_probe", change.target_sha
    ):
        reason = f"see whether the health probe passes on {target_branch(world, change)} before it lands"
        move_landing(world, change, LandingState.PROBING_FIRST, reason)
    else:
        cover = Cover(task=change.id, commit=candidate_sha(change))
        for ahead in batched:
            entry = replace(ahead.entry, cover=cover)
            world.transition(
                ahead, ChangeState.LANDING, f"it lands with {change.id}", entry=entry, checks=change.checks
            )
        start_landing(world, world.update(change, entry=replace(change.entry, batch=batch_of([*batched, change]))))


def _needs_no_run(world: World, change: Change) -> bool:
    """Whether the change can be merged without taking one of the runs that `queue.parallel` allows."""
    asks = change.missing_sign_off and not (change.unhealthy or change.in_doubt)
    return not needs_a_turn(world, change) or bool(asks and not change.requires.verify)


def _merge(world: World, change: Change, onto: Change | None = None) -> None:
    where = f"{onto.id}, which is ahead of it" if onto else target_branch(world, change)
    where += f", with the change of {change.footing.task}" if change.footing else ""
    entry = replace(change.entry, onto=onto and onto.merge_sha)
    world.transition(change, ChangeState.INTEGRATING, f"merge it onto {where}", entry=entry)


def _give_turn(world: World, change: Change) -> None:
    """Leaves the change in line if it must wait."""
    task, stack = task_of(world, change), stack_of(world, change.queue)
    if change.missing_sign_off and not (change.unhealthy or change.in_doubt):
        if free_runs(world, change.queue) > 0:
            _merge(world, change)
    elif stack:
        if (
            stackable(world, change)
            and room_on(world, change.queue) > 0
            and stack[-1].state is not ChangeState.INTEGRATING
        ):
            push(world, change)
            _merge(world, change, stack[-1])
    else:
        push(world, change)
        # Landing finds out by itself whether the tip has moved, so a change that has not waited saves a job.
        on_the_tip = change.entry.place == world.seq and change.merge_sha and not change.entry.onto
        fresh = on_the_tip and not (task.spec.pins or terms_of(task).health_probe)
        if change.unhealthy:
            move_landing(world, change, LandingState.REVERTING, change.unhealthy)
        elif fresh and change.missing_evidence is None:
            start_landing(world, change)
        else:
            _merge(world, change)


def _admit(world: World, name: str) -> None:
    """In order: once a change has to wait, those after it do."""
    for change in line_of(world, name):
        if _needs_no_run(world, change):
            isolated(world, change, _merge)
    for change in next_in_line(world, name):
        isolated(world, change, _give_turn)
        if world.records.get(Change, change.id) is change and change.subject_id not in world.held:
            return


def _serve(world: World, queue: MergeQueue) -> None:
    name = queue.id
    if not changes_of(world, name):
        if not queue.allowed_s:  # What is usual for its checks is worth keeping for the next night.
            world.archive(queue)
        return
    prune(world, name)  # A run that fails or a request may have moved a change since.
    _land_first(world, name)
    start_runs(world, name)
    _admit(world, name)


WAITING = (
    Controller(Change, (ChangeState.IN_LINE,), _open_queue),
    Controller(Change, (ChangeState.BLOCKED,), _wait_for_blocker),
    Controller(Change, (ChangeState.IN_LINE, ChangeState.STACKED, ChangeState.SUSPECT), _gives_up),
    Controller(MergeQueue, MergeQueue.machine.open, _prune),
    *SUSPECTS,
)
SERVING = (
    Controller(Change, (ChangeState.IN_LINE,), _open_queue),
    Controller(MergeQueue, MergeQueue.machine.open, _serve),
)
