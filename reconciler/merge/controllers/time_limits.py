"""Keeps one change from holding a queue for long.

A check that hangs cannot be told from one that is slow, and a second run beside it might break both. So a command
that takes far longer than it did when it passed, while others wait, is stopped. Its change goes to the end of the line,
spends no attempt, and gets longer the next time. Only the task's own timeout applies to a command that has never
passed, and to any command while nobody waits.
"""

from reconciler.checks.model.jobs import CommandTime, CommandTimes
from reconciler.config.guards.text import duration
from reconciler.config.values import replace
from reconciler.core.notices import notify
from reconciler.core.world import World
from reconciler.merge.controllers.route import line_up
from reconciler.merge.controllers.stack import changes_of, free_runs, is_stacked, line_of, queue_of, resize, stack_of
from reconciler.merge.controllers.stages import needs_a_turn, target_branch
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.landing import Landing
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.task import terms_of

_AT_LEAST_S = 30
_TIMES_THE_USUAL = 4
_REMEMBERED = 30
_TOLD_AT = 3
_PUSH_AFTER_CANCEL_S = 3


def _remember(world: World, name: str, allowed_s: dict[str, float]) -> None:
    """The commands that all changes share are renewed by each run, so it is the tasks' own that are forgotten."""
    queue = queue_of(world, name)
    others = [entry for entry in queue.allowed_s.items() if entry[0] not in allowed_s]
    world.update(queue, allowed_s=dict([*others, *allowed_s.items()][-_REMEMBERED:]))


def note_durations(world: World, change: Change) -> None:
    """Learn from a run that has passed. One quick run, as with a warm cache, only halves the time that is allowed."""
    known, allowed_s = queue_of(world, change.queue).allowed_s, dict[str, float]()
    for each in world.query(CommandTimes(key=change.key)):
        at_least_s = allowed_s.get(each.command) or max(_AT_LEAST_S, known.get(each.command, 0) / 2)
        allowed_s[each.command] = round(max(at_least_s, _TIMES_THE_USUAL * (each.ran_s or 0)))
    _remember(world, change.queue, allowed_s)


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


def _overdue_command(world: World, change: Change) -> CommandTime | None:
    known = queue_of(world, change.queue).allowed_s
    for each in world.query(CommandTimes(key=change.key))[-1:]:
        if each.ran_s is None and each.command in known:
            allowed_s = known[each.command] * 2 ** min(change.entry.setbacks, 10)
            return each if world.due(each.began_at + allowed_s) else None
    return None


def _in_the_way(world: World, name: str) -> list[Change]:
    """The changes whose runs keep others waiting, where no free run would help those."""
    stack, line, is_full = stack_of(world, name), line_of(world, name), free_runs(world, name) <= 0
    found: list[Change] = []
    # On the stack only the first run is looked at, since those behind a change that hangs hang with it.
    if first := next((change for change in stack if change.state is ChangeState.VERIFYING), None):
        # A change that asks for a sign-off is verified beside the stack, and any other lands only behind this one.
        waits_in_line = any(is_full or not change.missing_sign_off for change in line)
        found += [first] if first.entry.batch or stack[-1] is not first or waits_in_line else []
    if is_full and (line or any(change.state is ChangeState.STACKED and not change.is_verified for change in stack)):
        running = changes_of(world, name, ChangeState.VERIFYING)
        found += (change for change in running if needs_a_turn(world, change) and not is_stacked(world, change))
    return found


def stop_overdue_runs(world: World, name: str) -> None:
    for change in _in_the_way(world, name) if queue_of(world, name).allowed_s else ():
        if overdue := _overdue_command(world, change):
            _stop(world, change, overdue)


def _stop(world: World, change: Change, overdue: CommandTime) -> None:
    why = f"its checks had run for {duration(world.now - change.since)} while others waited"
    if not change.entry.setbacks:  # It may be the command that has become slow, and not this change.
        allowed_s = queue_of(world, change.queue).allowed_s[overdue.command]
        _remember(world, change.queue, {overdue.command: 3 * allowed_s})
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
    allowed_s = _AT_LEAST_S * 4 ** min(blocker.tries if blocker else 0, 5)
    return world.due(landing.since + allowed_s) and bool(len(stack) > 1 or line_of(world, landing.queue))
