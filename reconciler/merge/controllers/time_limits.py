"""Keeps one change from holding a queue for long.

A check that hangs cannot be told from one that is slow, and a second run beside it might break both. So a run that
takes far longer than is usual, while others wait, is stopped. Its change goes to the end of the line, spends no
attempt, and gets longer the next time. With nobody waiting, only the task's own timeout applies.
"""

from reconciler.checks.model.jobs import LastOutputAt
from reconciler.config.compiled import digest
from reconciler.config.guards.text import duration
from reconciler.config.values import replace
from reconciler.core.notices import notify
from reconciler.core.world import World
from reconciler.merge.controllers.route import line_up
from reconciler.merge.controllers.stack import changes_of, line_of, queue_of, resize, runs_of, stack_of
from reconciler.merge.controllers.stages import target_branch
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.landing import Landing
from reconciler.merge.model.queue import Patience
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.task import terms_of

_AT_LEAST = Patience(seconds=30)
_TIMES_THE_USUAL = 4
_REMEMBERED = 20
_TOLD_AT = 3
_PUSH_AFTER_CANCEL_S = 3


def _commands(world: World, change: Change) -> str:
    return digest(repr(task_of(world, change).verify_commands))[:12]


def _patience(world: World, change: Change) -> Patience:
    return queue_of(world, change.queue).patience.get(_commands(world, change), _AT_LEAST)


def _remember(world: World, change: Change, patience: Patience) -> None:
    queue, key = queue_of(world, change.queue), _commands(world, change)
    others = [entry for entry in queue.patience.items() if entry[0] != key]
    world.update(queue, patience=dict([*others, (key, patience)][-_REMEMBERED:]))


def note_duration(world: World, change: Change, ran_s: float) -> None:
    """Learn from a run that has passed. One quick run, as with a warm cache, only halves the time that is allowed."""
    known = _patience(world, change)
    seconds = max(_AT_LEAST.seconds, _TIMES_THE_USUAL * ran_s, known.seconds / 2 if known.measured else 0)
    _remember(world, change, Patience(seconds=round(seconds), measured=True))


def count_setback(world: World, change: Change, why: str) -> Change:
    """Note that a change has lost its turn through no failure.

    A person is told once, however many changes it befalls.
    """
    told = any(other.entry.setbacks >= _TOLD_AT for other in changes_of(world, change.queue))
    change = world.update(change, entry=replace(change.entry, setbacks=change.entry.setbacks + 1))
    if change.entry.setbacks == _TOLD_AT and not told:
        text = f"{change.id} has lost its turn on {target_branch(world, change)} {_TOLD_AT} times: {why}"
        notify(world, "problem", change.id, f"{text}. It keeps trying; `reconcile cancel {change.id}` ends it")
    return change


def _is_overdue(world: World, change: Change) -> bool:
    patience = _patience(world, change)
    allowed_s = patience.seconds * 2 ** min(change.entry.setbacks, 10)
    if not world.due(change.since + allowed_s):
        return False
    # Until such a run has passed, nobody knows what is usual, and one that still prints is left alone.
    return patience.measured or world.due(world.query(LastOutputAt(key=change.key)) + allowed_s)


def stop_overdue_runs(world: World, name: str) -> None:
    """On the stack only the first run is looked at, since those behind a change that hangs hang with it."""
    stack = stack_of(world, name)
    members = {change.id for change in stack}
    running = [run for run in runs_of(world, name) if isinstance(run, Change) and run.state is ChangeState.VERIFYING]
    first = [change for change in stack if change.state is ChangeState.VERIFYING][:1]
    full = len(running) >= world.settings.repository.queue.parallel
    for change in [*first, *(change for change in running if full and change.id not in members)]:
        others = change.entry.batch or (stack and stack[-1] is not change) or line_of(world, name)
        if others and _is_overdue(world, change):
            _stop(world, change)


def _stop(world: World, change: Change) -> None:
    why = f"its checks had run for {duration(world.now - change.since)} while others waited"
    if not change.entry.setbacks:  # It may be the checks that are slow, and not this change.
        patience = _patience(world, change)
        _remember(world, change, replace(patience, seconds=3 * patience.seconds))
    if change.entry.batch:
        resize(world, change.queue, 1 / 2)
        line_up(world, change, why, keeps_place=True)
    else:
        line_up(world, count_setback(world, change, f"{why}, so they may hang"), why)


def push_is_overdue(world: World, landing: Landing) -> bool:
    """Whether a landing's push has taken too long. Moving a local branch is quick, and is never broken off."""
    if not terms_of(task_of(world, landing)).target.remote or not world.due(landing.since + _PUSH_AFTER_CANCEL_S):
        return False
    stack, blocker = stack_of(world, landing.queue), world.records.need(Change, landing.id).blocker
    if any(task_of(world, member).cancellation for member in stack if member.state is ChangeState.LANDING):
        return True
    allowed_s = _AT_LEAST.seconds * 4 ** min(blocker.tries if blocker else 0, 5)
    return world.due(landing.since + allowed_s) and bool(len(stack) > 1 or line_of(world, landing.queue))
