"""Counts tokens: against the attempt, its run or task, and the day."""

from math import ceil

from msgspec.structs import replace

from reconciler.controllers.base import Controller
from reconciler.controllers.clock import local_time
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.world import World
from reconciler.model.attempt import AttemptStatus
from reconciler.model.task import Task
from reconciler.model.usage import NOTHING, Budget, Day, Usage

_WARNING_SHARE = 0.8
_ESTIMATE_STEP_S = 10  # A running estimate grows in steps, since each one is a commit.


def today(world: World) -> Day:
    """For reading; it need not exist yet."""
    date = local_time(world, world.now).date().isoformat()
    return world.find(Day, date) or Day(id=date)


def open_today(world: World) -> Day:
    day = today(world)
    return world.restore(Day, day.id) if day.state else world.create(day)


def estimate(world: World, ran_s: float) -> Usage:
    tokens = ceil(ran_s * world.settings.limits.estimated_tokens_per_minute / 60)
    return Usage(tokens=tokens, estimated=tokens)


def meter(world: World, task: Task, seen: AttemptStatus) -> Task:
    """Set the attempt's total, and charge the difference. Reading the same total again charges nothing."""
    attempt = task.attempts[-1]
    usage = seen.usage
    if usage is None and task.spec.prompt_digest and seen.ran_s:
        running = seen.phase == "running"
        usage = estimate(world, seen.ran_s // _ESTIMATE_STEP_S * _ESTIMATE_STEP_S if running else seen.ran_s)
    if usage is None or usage == attempt.usage:
        return task
    if usage.tokens < attempt.usage.tokens - attempt.usage.estimated:
        return task  # Tokens that were reported are never given back.
    added = usage.plus(attempt.usage, -1)
    charge_day(world, added, attempt.team, task.pipeline)
    budget = world.restore(Budget, task.budget)
    budget = world.update(budget, usage=budget.usage.plus(added))
    _warn(world, budget, budget.limit, f"{budget.id} has used", "its budget")
    return world.update(task, attempts=(*task.attempts[:-1], replace(attempt, usage=usage)))


def charge_day(world: World, added: Usage, team: str, pipeline: str | None = None) -> None:
    def add(totals: dict[str, Usage], key: str | None) -> dict[str, Usage]:
        return totals if key is None else totals | {key: _at_least_nothing(totals.get(key, NOTHING).plus(added))}

    day = open_today(world)
    usage = _at_least_nothing(day.usage.plus(added))
    day = world.update(day, usage=usage, by_team=add(day.by_team, team), by_pipeline=add(day.by_pipeline, pipeline))
    _warn(world, day, world.settings.limits.daily_tokens, "Today's work has used", "the daily limit")


def _at_least_nothing(usage: Usage) -> Usage:
    """An estimate that is corrected after midnight must not earn the new day a credit."""
    return replace(usage, tokens=max(0, usage.tokens), estimated=max(0, usage.estimated))


def _warn(world: World, record: Budget | Day, limit: int, who: str, what: str) -> None:
    used = record.usage.tokens
    if not record.warned and used >= _WARNING_SHARE * limit:
        world.update(record, warned=True)
        notify(world, "budget", record.id, f"{who} over 80% of {what}: {used:,} of {limit:,} tokens")


def overspent(world: World, task: Task) -> str | None:
    """Why this running task must be stopped, if it must."""
    if not (task.spec.prompt_digest or task.attempts[-1].usage.tokens):
        return None
    budget = world.records.need(Budget, task.budget)
    if budget.usage.tokens > budget.limit:
        return spent_budget(budget, task)
    used, limit = today(world).usage.tokens, world.settings.limits.daily_tokens
    return f"the daily token budget is spent ({used:,} of {limit:,})" if used > limit else None


def spent_budget(budget: Budget, task: Task) -> str:
    return (
        f"the token budget is spent ({budget.usage.tokens:,} of {budget.limit:,}); "
        f"raise it with `reconcile retry {task.parent or task.id} --budget N`"
    )


def _retire_past_day(world: World, day: Day) -> None:
    if day.id != today(world).id:
        world.archive(day)


CONTROLLERS = (Controller(Day, ("open",), _retire_past_day),)
