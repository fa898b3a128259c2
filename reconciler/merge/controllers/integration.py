"""Takes the results of merging: one change's, and those of the changes that its job has stacked behind it."""

from itertools import takewhile

from reconciler.config.values import replace
from reconciler.core.jobs import job_controller
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.merge.controllers.landing import arrived
from reconciler.merge.controllers.route import advance, line_up
from reconciler.merge.controllers.snapshots import conflict, judge, refuse
from reconciler.merge.controllers.stack import is_stacked, next_in_line, push, room_on, stack_of, stackable
from reconciler.merge.controllers.stages import (
    call_off,
    cancellable,
    escalate,
    is_called_off,
    job_failed,
    target_branch,
)
from reconciler.merge.model.change import Change, ChangeState, OnBranch, candidate_sha
from reconciler.merge.model.jobs import Integrate, Integrated
from reconciler.merge.model.work import work_of
from reconciler.people.model.dealings import Verb
from reconciler.tasks.controllers.lifecycle import finish
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.model.task import TaskState

_BEHIND_MAX = 64


def _fitting_behind(world: World, change: Change) -> list[Change]:
    room = min(_BEHIND_MAX, room_on(world, change.queue)) if is_stacked(world, change) else 0
    if room <= 0:
        return []
    return list(takewhile(lambda other: stackable(world, other), next_in_line(world, change.queue)[:room]))


def _integration(world: World, change: Change) -> Integrate:
    """Starting a job costs as much as a merge does, so one job stacks all that there is room for."""
    behind = {other.key: work_of(task_view(world, other)) for other in _fitting_behind(world, change)}
    return Integrate(key=change.key, work=work_of(task_view(world, change)), onto=change.entry.onto, behind=behind)


def _integrated(world: World, change: Change, found: Integrated) -> None:
    change, branch = world.update(change, in_doubt=False), target_branch(world, change)
    if found.holds_candidate:
        return arrived(world, change, found.merge_sha or candidate_sha(change))
    if found.clashes:
        ahead = [other.id for other in stack_of(world, change.queue) if other.merge_sha == change.entry.onto]
        change = world.update(change, entry=replace(change.entry, clashes_with=ahead[0] if ahead else None))
        return line_up(world, change, "it does not go with a change ahead of it", keeps_place=True)
    if found.comparison is None:
        change = world.update(change, target_sha=found.target_sha, merge_sha=None)
        return conflict(world, change, found.conflicts, f"conflicts with newer commits on {branch} in")
    change = world.update(judge(world, change, found.target_sha, found.comparison), merge_sha=found.merge_sha)
    if found.comparison.violations:
        refuse(world, change, found.comparison)
    elif not found.merge_sha and change.footing:
        detail = f"{change.footing.task}, which has not landed, holds all of its change already"
        way_on = Action(Verb.RESOLVE, change.id, purpose="closes it")
        escalate(world, change, Reason(cause=Cause.DEPENDENCY, detail=detail, actions=(way_on,)))
    elif not found.merge_sha:
        world.update(change, delivered=OnBranch(branch=branch, commit=found.target_sha))
        finish(world, task_of(world, change), TaskState.DONE, f"{branch} holds its change already")
    elif is_stacked(world, change):
        _stack_behind(world, world.transition(change, ChangeState.STACKED, ""), found.behind)
    else:
        advance(world, change)
    return None


def _stack_behind(world: World, top: Change, merged: dict[str, Integrated]) -> None:
    """They waited in line while the job ran. One that has moved since ends the chain, as the rest holds its commit."""
    waiting = {change.key: change for change in _fitting_behind(world, top)} if merged else {}
    for key, found in merged.items():
        change = waiting.get(key)
        if change is None or found.comparison is None or is_called_off(world, change):
            return
        change = judge(world, change, found.target_sha, found.comparison)
        push(world, change)
        reason = f"merge it onto {top.id}, which is ahead of it"
        entry = replace(change.entry, onto=found.target_sha)
        top = world.transition(change, ChangeState.STACKED, reason, merge_sha=found.merge_sha, entry=entry)


CONTROLLERS = (
    cancellable(job_controller(Change, ChangeState.INTEGRATING, _integration, _integrated, job_failed), call_off),
)
