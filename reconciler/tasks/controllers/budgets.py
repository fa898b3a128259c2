"""Counts tokens and dollars: against the attempt, its run or task, and the day."""

from functools import reduce
from math import ceil

from msgspec.structs import asdict

from reconciler.config.values import replace
from reconciler.core.controller import Controller, each_pass
from reconciler.core.notices import notify
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.record import Constant
from reconciler.core.world import World
from reconciler.people.model.dealings import Verb
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.report import OUTAGES, AttemptStatus
from reconciler.tasks.model.task import Task, TaskRole
from reconciler.tasks.model.usage import NOTHING, Account, Budget, Day, Usage, dollars

_WARNING_SHARE = 0.8
_ESTIMATE_STEP_S = 10  # A running estimate grows in steps, since each one is a commit.
_NEVER_SERVED = (*OUTAGES, Cause.USAGE_LIMIT, Cause.RESUME_FAILED)
_NAMING_THEIR_COST = ("command", "external", "cokacdir")


def today(world: World) -> Day:
    """Today's account, to be read. Its record need not exist yet."""
    date = local_time(world, world.now).date().isoformat()
    return world.find(Day, date) or Day(id=date)


def open_day(world: World, date: str = "") -> Day:
    """A day's account as a live record, to be charged. The default is today."""
    date = date or today(world).id
    return world.restore(Day, date) if world.find(Day, date) else world.create(Day(id=date))


def estimate(world: World, ran_s: float) -> Usage:
    tokens = ceil(ran_s * world.settings.limits.estimated_tokens_per_minute / 60)
    return Usage(tokens=tokens, estimated=tokens)


def _at_least_estimate(world: World, attempt: Attempt, seen: AttemptStatus) -> Usage | None:
    """The usage of an agent that has counted no tokens, or not all of them."""
    if not task_of(world, attempt).spec.prompt_digest:
        return seen.usage
    ran_s = seen.ran_s // _ESTIMATE_STEP_S * _ESTIMATE_STEP_S if seen.phase == "running" else seen.ran_s
    counted = seen.usage or NOTHING
    tokens = max(counted.tokens, estimate(world, ran_s).tokens)
    return replace(counted, tokens=tokens, estimated=tokens)


def _total(world: World, attempt: Attempt, seen: AttemptStatus) -> Usage | None:
    """What the attempt has used so far, with its cost. None if nothing is known."""
    usage = seen.usage
    if usage is None and not seen.replied and seen.failure and seen.failure.cause in _NEVER_SERVED:
        return NOTHING  # It has spent its time waiting, so an estimate from that time is taken back.
    if (usage is None or 0 < usage.estimated == usage.tokens or (usage.cost_usd and not usage.tokens)) and seen.ran_s:
        usage = _at_least_estimate(world, attempt, seen)
    # Behind a CLI it is the model that writes the result file, and its word must not set the bill.
    if seen.report and seen.report.cost_usd is not None and attempt.agent in _NAMING_THEIR_COST:
        return replace(usage or NOTHING, cost_usd=round(seen.report.cost_usd, 6))
    return usage and usage.priced(attempt.settings.prices)


def meter(world: World, attempt: Attempt, seen: AttemptStatus) -> Attempt:
    """Set the attempt's total, and charge the difference. Reading the same total again charges nothing."""
    usage, task = _total(world, attempt, seen), task_of(world, attempt)
    if usage and seen.usage and seen.usage.tokens and task.spec.prompt_digest:
        _note_whether_priced(world, attempt, usage, seen)
    if usage is None or usage == attempt.usage:
        return attempt
    if usage.tokens < attempt.usage.tokens - attempt.usage.estimated:
        return attempt  # Tokens that were reported are never given back.
    added, by_day = usage.plus(attempt.usage, -1), dict(attempt.usage_by_day)
    for date, share in _by_day(world, attempt, added).items():
        charge_day(world, share, attempt.team, task.pipeline, date)
        by_day[date] = by_day.get(date, NOTHING).plus(share)
    budget = world.restore(Budget, task.budget)
    budget = world.update(budget, usage=budget.usage.plus(added))
    _warn(world, budget, budget.limit, f"{budget.id} has used", "its budget")
    return world.update(attempt, usage=usage, usage_by_day=by_day)


def _note_whether_priced(world: World, attempt: Attempt, usage: Usage, seen: AttemptStatus) -> None:
    """Remember the teams that `daily_usd` cannot count."""
    has_finished = seen.phase == "ended" and not (seen.failure or attempt.stop)
    if attempt.agent == "claude" and not has_finished:
        return  # Claude Code names its cost only in its last event.
    known = world.workspace.unpriced
    others = tuple(team for team in known if team != attempt.team)
    if not usage.unpriced:
        world.update(world.workspace, unpriced=others)
    elif attempt.team not in known:
        world.update(world.workspace, unpriced=(*known, attempt.team))


def _tell_of_unpriced(world: World) -> None:
    """Say once that a team waits for its prices. The limit may have been set long after the team first ran."""
    workspace = world.workspace
    waiting = {team: why for team in workspace.unpriced if (why := unknown_cost(world, team))}
    for team in sorted(waiting.keys() - set(workspace.told_of_unpriced)):
        notify(world, "budget", team, f"Tasks wait, since {waiting[team]}")
    if tuple(waiting) != workspace.told_of_unpriced:
        world.update(world.workspace, told_of_unpriced=tuple(waiting))


def unknown_cost(world: World, name: str) -> Reason | None:
    """Why a limit in dollars could not hold this team, if it could not."""
    team = world.settings.teams.get(name)
    if world.settings.limits.daily_usd is None or name not in world.workspace.unpriced or (team and team.prices):
        return None
    return Reason(
        detail=f"team {name} spends tokens at an unknown cost, which daily_usd cannot count, so give it `prices`",
        actions=(Action(Verb.RESUME, purpose="goes on without them, if its agent now reports its cost"),),
    )


def _by_day(world: World, attempt: Attempt, added: Usage) -> dict[str, Usage]:
    """New usage is today's. A provisional figure that it replaces is taken back from the days that were charged."""
    shares: dict[str, Usage] = {}
    for date, charged in sorted(attempt.usage_by_day.items(), reverse=True):
        taken = Usage(
            tokens=min(charged.estimated, max(0, -added.estimated)),
            estimated=min(charged.estimated, max(0, -added.estimated)),
            unpriced=min(charged.unpriced, max(0, -added.unpriced)),
            cost_usd=min(charged.cost_usd, max(0, -added.cost_usd)),
        )
        if taken != NOTHING:
            shares[date], added = NOTHING.plus(taken, -1), added.plus(taken)
    date = today(world).id
    return shares | {date: shares.get(date, NOTHING).plus(added)}


def charge_day(world: World, added: Usage, team: str, pipeline: str | None = None, date: str = "") -> None:
    def add(totals: dict[str, Usage], key: str | None) -> dict[str, Usage]:
        return totals if key is None else totals | {key: _at_least_nothing(totals.get(key, NOTHING).plus(added))}

    day, limits = open_day(world, date), world.settings.limits
    by_team = add(day.by_team, team)
    usage = reduce(Usage.plus, by_team.values())
    day = world.update(day, usage=usage, by_team=by_team, by_pipeline=add(day.by_pipeline, pipeline))
    if limits.daily_usd and not day.warned_of_cost and usage.cost_usd >= _WARNING_SHARE * limits.daily_usd:
        day = world.update(day, warned_of_cost=True)
        notify(world, "budget", day.id, f"Today's work has cost over 80% of the daily limit: {_of_limit(world, day)}")
    _warn(world, day, limits.daily_tokens, "Today's work has used", "the daily limit")


def _at_least_nothing(usage: Usage) -> Usage:
    """A day that has been pruned meanwhile must not come back with a credit."""
    return Usage(**{name: max(0, figure) for name, figure in asdict(usage).items()})


def _warn(world: World, record: Account, limit: int, who: str, what: str) -> None:
    used = record.usage.tokens
    if not record.warned and used >= _WARNING_SHARE * limit:
        world.update(record, warned=True)
        notify(world, "budget", record.id, f"{who} over 80% of {what}: {used:,} of {limit:,} tokens")


def _of_limit(world: World, day: Day) -> str:
    return f"{day.usage.dollars or '$0'} of {dollars(world.settings.limits.daily_usd or 0) or '$0'}"


def out_of_dollars(world: World) -> str | None:
    """Why no agent may start before midnight, if none may."""
    limit, day = world.settings.limits.daily_usd, today(world)
    if limit is None or day.usage.cost_usd < limit:
        return None
    return f"waits for tomorrow's budget: today has cost {_of_limit(world, day)} (limits.daily_usd)"


def share_of(budget: Budget, task: Task) -> int:
    """The most that the task's next attempt may use. An examiner leaves at least half for the work itself."""
    if task.role is not TaskRole.EXAMINER:
        return budget.limit
    return max(0, budget.limit // 2 - sum(attempt.usage.tokens for attempt in task.attempts))


def overspent(world: World, task: Task, attempt: Attempt) -> Reason | None:
    """Why this running task must be stopped, if it must."""
    if not (task.spec.prompt_digest or attempt.usage.tokens or attempt.usage.cost_usd):
        return None
    budget, day, limits = world.records.need(Budget, task.budget), today(world), world.settings.limits
    if budget.usage.tokens > budget.limit:
        return spent_budget(budget, task)
    if attempt.usage.tokens > share_of(budget, task):
        return Reason(cause=Cause.BUDGET, detail=f"it has spent half of the budget of {budget.id}")
    if limits.daily_usd is not None and day.usage.cost_usd > limits.daily_usd:
        return Reason(
            cause=Cause.BUDGET, detail=f"the daily budget is spent ({_of_limit(world, day)}, limits.daily_usd)"
        )
    used, limit = day.usage.tokens, limits.daily_tokens
    detail = f"the daily token budget is spent ({used:,} of {limit:,})"
    return Reason(cause=Cause.BUDGET, detail=detail) if used > limit else None


def spent_budget(budget: Budget, task: Task) -> Reason:
    return Reason(
        cause=Cause.BUDGET,
        detail=f"the token budget is spent ({budget.usage.tokens:,} of {budget.limit:,})",
        actions=(Action(Verb.RETRY, task.owner, "--budget N", "raises it"),),
    )


def _archive_past_day(world: World, day: Day) -> None:
    """Archive a past day, unless an attempt may yet correct what it has charged to that day."""
    if day.id != today(world).id and not any(day.id in attempt.usage_by_day for attempt in world.records.of(Attempt)):
        world.archive(day)


CONTROLLERS = (Controller(Day, (Constant.OPEN,), _archive_past_day), each_pass(_tell_of_unpriced))
