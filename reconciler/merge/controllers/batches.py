"""Chooses which commits of a stack are verified.

A run is on one change's commit, and covers the unverified changes just ahead of it: with `batch: 1`, none. If it fails,
the shortest failing prefix is found by halves. Each prefix that passes lands at once, so
the culprit ends up first on the stack with a failure of its own commit, which is where `blame.py` takes over.
"""

from collections.abc import Iterator, Sequence

from reconciler.config.values import replace
from reconciler.core.world import World
from reconciler.merge.controllers.route import start_verifying
from reconciler.merge.controllers.stack import (
    batch_size,
    changes_of,
    free_runs,
    next_in_line,
    queue_of,
    recalled,
    room_on,
    stack_of,
    stackable,
)
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.queue import Batch
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.task import terms_of

_GATHER_S = 10
_JUST_STARTED_S = 3


def batch_of(changes: Sequence[Change]) -> Batch | None:
    """What the last of these changes stands for besides itself."""
    if len(changes) == 1 or changes[0].target_sha is None:
        return None
    return Batch(base=changes[0].target_sha, commits=tuple(change.merge_sha or "" for change in changes[:-1]))


def _kind(world: World, change: Change) -> object:
    """Changes share a run only if each would have got the very same one.

    A proof is about one change alone. So is a health probe, which says what to revert.
    """
    task = task_of(world, change)
    terms, team = terms_of(task), task.runs_as.settings
    if task.must_prove(change.comparison) or terms.health_probe or change.missing_sign_off:
        return change.id
    confinement = team.sandbox, team.env, team.writable, team.hosts, team.ports, team.readable
    return task.verify_commands, terms.setup, terms.all_test_paths, terms.tests, terms.include_ignored, confinement


def _untested(world: World, stack: Sequence[Change]) -> Iterator[list[Change]]:
    """Each stretch of like changes that no run has passed or is working on."""
    covered = {
        commit
        for change in stack
        if change.entry.batch and (change.state is ChangeState.VERIFYING or change.is_verified)
        for commit in change.entry.batch.commits
    }
    stretch: list[Change] = []
    for change in stack:
        wanted = change.state is ChangeState.STACKED and not change.is_verified and change.merge_sha not in covered
        if stretch and not (wanted and _kind(world, change) == _kind(world, stretch[0])):
            yield stretch
            stretch = []
        stretch += [change] if wanted else []
    if stretch:
        yield stretch


def _more_is_coming(world: World, stack: Sequence[Change], stretch: Sequence[Change]) -> bool:
    """A run that starts a moment too early costs a second one."""
    name, top = stack[0].queue, stack[-1]
    if top is not stretch[-1] and (top.state is not ChangeState.INTEGRATING or stack[-2] is not stretch[-1]):
        return False
    coming = (
        top.state is ChangeState.INTEGRATING
        or changes_of(world, name, ChangeState.CHECKING)
        or recalled(world, name)
        or (room_on(world, name) > 0 and any(stackable(world, change) for change in next_in_line(world, name)[:1]))
        or any(not world.due(draft.since + _JUST_STARTED_S, "hold") for draft in _drafts(world, name))
    )
    return bool(coming) and not world.due(stretch[0].since + _GATHER_S, "hold")


def _drafts(world: World, name: str) -> Iterator[Change]:
    """First attempts only: a change that was just sent back has its work ahead of it."""
    return (draft for draft in changes_of(world, name, ChangeState.DRAFT) if draft.saved is None)


def _next_run(world: World, name: str) -> list[Change]:
    stack, size = stack_of(world, name), batch_size(world, queue_of(world, name))
    if stack and stack[0].state is ChangeState.SUSPECT:
        return [] if stack[0].suspicion else stack[:1]
    stretch = next(_untested(world, stack), None)
    if stretch is None:
        return []
    failed = stack[-1].entry.batch if stack[-1].state is ChangeState.SUSPECT else None
    if failed and stretch[0].merge_sha in failed.commits:
        return stretch[: (len(stretch) + 1) // 2]
    alone = _kind(world, stretch[0]) == stretch[0].id
    return [] if len(stretch) < size and not alone and _more_is_coming(world, stack, stretch) else stretch[:size]


def start_runs(world: World, name: str) -> None:
    for _ in range(free_runs(world, name)):
        if not (changes := _next_run(world, name)):
            return
        *ahead, last = changes
        for change in ahead:
            if not change.entry.run_begun:
                reason = f"it shares a run of its checks with {last.id}"
                world.transition(change, ChangeState.STACKED, reason, entry=replace(change.entry, run_begun=True))
        start_verifying(world, world.update(last, entry=replace(last.entry, batch=batch_of(changes))))
