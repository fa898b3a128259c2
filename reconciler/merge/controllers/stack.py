"""A queue's stack: who is on it, and the ways off it.

A change that lands is taken off by `note_landed`. Any other that leaves, for whatever reason and by whichever
controller, simply is in another state. `prune` then finds the gap, and sends everything behind it back in line, since
those commits hold a change that will not land. So no other controller needs to know that there is a stack.
"""

import math
from collections.abc import Sequence

from reconciler.checks.model.baseline import BaselineCheck, BaselineState, baseline_id
from reconciler.checks.model.evidence import Stage
from reconciler.config.settings import QueueSettings
from reconciler.config.terms import target_of
from reconciler.core.effects import AbandonedJob
from reconciler.core.world import World
from reconciler.merge.controllers.route import line_up
from reconciler.merge.controllers.stages import needs_a_turn
from reconciler.merge.model.change import ON_THE_STACK, Change, ChangeState
from reconciler.merge.model.queue import MergeQueue, Pass, queue_id
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.task import terms_of

_TIP_KEEPS_ITS_PLACE_S = 600
_RUNNING = (ChangeState.VERIFYING, ChangeState.INTEGRATING)


def queue_of(world: World, name: str) -> MergeQueue:
    return world.records.get(MergeQueue, name) or world.create(MergeQueue(id=name))


def stack_of(world: World, name: str) -> list[Change]:
    """Up to the first gap."""
    queue, members = world.records.get(MergeQueue, name), list[Change]()
    for member in queue.stack if queue else ():
        change = world.records.get(Change, member)
        if change is None or change.state not in ON_THE_STACK:
            break
        members.append(change)
    return members


def is_stacked(world: World, change: Change) -> bool:
    queue = world.records.get(MergeQueue, change.queue)
    return queue is not None and change.id in queue.stack


def changes_of(world: World, name: str, *states: ChangeState) -> list[Change]:
    return [change for change in world.records.of(Change, *states) if change.queue == name]


def line_of(world: World, name: str) -> list[Change]:
    """A revert goes first, since the target is known to be broken until it lands."""
    return sorted(
        changes_of(world, name, ChangeState.IN_LINE), key=lambda change: (not change.unhealthy, change.entry.place)
    )


def recalled(world: World, name: str) -> list[Change]:
    """The changes that are back in line while the job that they had on the stack is still being ended."""
    owners = (world.records.get(Change, job.owner) for job in world.records.of(AbandonedJob))
    return [change for change in owners if change and change.queue == name and change.state is ChangeState.IN_LINE]


def next_in_line(world: World, name: str) -> list[Change]:
    """The changes that may go now. None passes one that was recalled, which has kept its place."""
    kept = min((change.entry.place for change in recalled(world, name)), default=math.inf)
    line = (change for change in line_of(world, name) if change.unhealthy or change.entry.place < kept)
    return [change for change in line if not _is_parked(world, change)]


def runs_of(world: World, name: str) -> list[Change | BaselineCheck | AbandonedJob]:
    """What counts against `queue.parallel`. A change that is merged beside the stack is verified at once after."""
    changes = [
        change
        for change in changes_of(world, name, *_RUNNING)
        if needs_a_turn(world, change)
        and change.requires.verify
        and not (change.state is ChangeState.INTEGRATING and is_stacked(world, change))
    ]
    tips = [tip for tip in world.records.of(BaselineCheck, BaselineState.CHECKING) if tip.queue == name]
    ending = [job for job in world.records.of(AbandonedJob) if job.queue == name]
    return [*changes, *ending, *(tip for tip in tips if not world.due(tip.since + _TIP_KEEPS_ITS_PLACE_S))]


def _settings(world: World, name: str) -> QueueSettings:
    """A queue whose target has left reconciler.yaml goes by the settings of `repository`."""
    settings = world.settings
    further = (each for key, each in settings.repositories.items() if queue_id(target_of(settings, key)) == name)
    return next(further, settings.repository).queue


def free_runs(world: World, name: str) -> int:
    return _settings(world, name).parallel - len(runs_of(world, name))


def batch_size(world: World, queue: MergeQueue) -> int:
    most = _settings(world, queue.id).batch
    return min(most, queue.batch_size or most)


def resize(world: World, name: str, factor: float) -> None:
    queue = queue_of(world, name)
    size = max(1, int(batch_size(world, queue) * factor))
    world.update(queue, batch_size=size if size < _settings(world, name).batch else None)


def room_on(world: World, name: str) -> int:
    """How many more changes the stack takes. None, while its top is not a sound commit."""
    stack, queue = stack_of(world, name), queue_of(world, name)
    if stack and (stack[-1].state is ChangeState.SUSPECT or stack[-1].unhealthy):
        return 0
    batches = _settings(world, name).parallel
    # Every run but one has its next batch merged already, so that it need not wait for a landing and a merge.
    # A change that lands with a health probe still needs its run for that.
    if not any(terms_of(task_of(world, change)).health_probe for change in stack):
        batches += batches - 1
    return batches * batch_size(world, queue) - len(stack)


def stackable(world: World, change: Change) -> bool:
    """Whether it may be merged onto changes that have not landed."""
    needs_the_tip = change.unhealthy or change.in_doubt or change.missing_sign_off
    return needs_a_turn(world, change) and not needs_the_tip


def _is_parked(world: World, change: Change) -> bool:
    return change.entry.clashes_with in queue_of(world, change.queue).stack


def push(world: World, change: Change) -> None:
    queue = queue_of(world, change.queue)
    world.update(queue, stack=(*queue.stack, change.id))


def note_landed(world: World, changes: Sequence[Change]) -> None:
    queue, names = queue_of(world, changes[0].queue), {change.id for change in changes}
    world.update(queue, stack=tuple(name for name in queue.stack if name not in names))


def note_pass(world: World, name: str, stage: Stage, tip: str, commit: str) -> None:
    queue = queue_of(world, name)
    world.update(queue, passes=queue.passes | {stage: Pass(tip=tip, commit=commit, at=world.now)})


def has_passed(world: World, change: Change, stage: Stage, commit: str | None) -> bool:
    """A pass from before the change lined up does not count, since a server or a date may have broken it since."""
    known = queue_of(world, change.queue).passes.get(stage)
    # A time that lies ahead is from before the clock was set back.
    if known is None or known.at > world.now or known.at < change.entry.lined_up_at <= world.now:
        return False
    return known.tip == baseline_id(task_of(world, change), stage) and commit in (None, known.commit)


def prune(world: World, name: str) -> None:
    """Whatever is behind a commit that has failed would fail too, so it is taken off like what is behind a gap."""
    queue, members = queue_of(world, name), stack_of(world, name)
    doomed = (at + 1 for at, change in enumerate(members) if change.state is ChangeState.SUSPECT or change.unhealthy)
    kept = next(doomed, len(members) + 1)
    rest, cause = queue.stack[kept:], queue.stack[kept - 1 : kept]
    world.update(queue, stack=tuple(change.id for change in members[:kept]))
    for member in rest:
        change = world.records.get(Change, member)
        if change and change.state in ON_THE_STACK:
            line_up(world, change, f"it was stacked on {cause[0]}, which does not land as it is", keeps_place=True)
