"""Lets a ticket start on top of a dependency's change that only waits for a person.

That change is the ticket's *footing*. The ticket is made and checked on the target's tip with the footing merged in,
and its own commit holds only its own diff. It never lands from there. When the dependency has landed, the footing is
taken away, and the change is merged onto the real tip like any other.
"""

from reconciler.core.world import World
from reconciler.merge.model.change import Change, ChangeState, Footing
from reconciler.merge.model.queue import queue_id
from reconciler.tasks.controllers.dependencies import Lack, unmet, unmet_of
from reconciler.tasks.model.queues import TaskQueues
from reconciler.tasks.model.task import Task

WAITS_FOR_A_PERSON = (ChangeState.AWAITING_APPROVAL, ChangeState.AWAITING_MERGE, ChangeState.AWAITING_DEPENDENCY)


def changes_under(world: World, change: Change) -> list[Change]:
    """The changes that it stands on, the nearest first."""
    under: list[Change] = []
    while change.footing and (lower := world.records.get(Change, change.footing.task)) and lower not in under:
        under.append(change := lower)
    return under


def _as_footing(change: Change | None) -> Footing | None:
    if not (change and change.state in WAITS_FOR_A_PERSON and change.merge_sha and change.comparison):
        return None
    return Footing(task=change.id, commit=change.merge_sha, tree=change.comparison.tree)


def footing_for(world: World, task: Task) -> Footing | None:
    """The waiting change that holds all that the task still lacks, if it may start on top of one."""
    if task.run or not (task.after and task.terms and task.terms.stack and task.must_change_something):
        return None
    lacking = {each.name for each in unmet_of(world, task)}
    for change in filter(None, (world.records.get(Change, name) for name in sorted(lacking))):
        chain = (change, *changes_under(world, change))
        fits = change.queue == queue_id(task.terms.target) and len(chain) <= task.terms.stack
        if fits and lacking <= {each.id for each in chain} and all(map(_as_footing, chain)):
            return _as_footing(change)
    return None


def present_footing(world: World, task: Task, footing: Footing | None) -> Footing | None:
    """What a change that had this footing stands on now. It keeps the old one while that task is at work again."""
    lacking = unmet(world, footing.task) if footing and footing.task in task.after else None
    if footing is None or lacking is None or lacking.lack is not Lack.UNFINISHED:
        return footing_for(world, task)
    now = _as_footing(world.records.get(Change, footing.task))
    return now if now and now.tree != footing.tree else footing


def may_start_early(world: World) -> list[Task]:
    """The queued tasks that come after a change which waits for a person."""
    waiting = (change.id for change in world.records.of(Change, *WAITS_FOR_A_PERSON))
    return world.records.index(TaskQueues).stackable_on(waiting)
