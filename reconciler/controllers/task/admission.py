"""Hands out slots and tokens. Nothing else does."""

from collections import Counter

from reconciler.controllers.base import Controller, each_pass
from reconciler.controllers.budgets import spent_budget, today
from reconciler.controllers.clock import local_time, next_midnight
from reconciler.controllers.task.lifecycle import finish
from reconciler.controllers.world import World
from reconciler.guards.text import count
from reconciler.integrations.legacy_files.timers import busy_elsewhere
from reconciler.model.attempt import Attempt
from reconciler.model.pipeline import Run
from reconciler.model.task import Task
from reconciler.model.task_machine import CLOSING_OUT, IN_ATTEMPT
from reconciler.model.usage import Budget


class Load:
    """The slots and tokens that attempts hold."""

    def __init__(self, world: World) -> None:
        self.slots: Counter[str] = Counter()
        self.reserved: Counter[str] = Counter()
        """What is reserved and not yet used, by budget."""
        self.reserved_in_all = 0
        self.failing = [
            task
            for task in world.records.of(Task, *CLOSING_OUT)
            if task.run and task.outcome not in ("done", "cancelled")
        ]
        """Their steps fail once they are closed out, and the blast radius must hold until then."""
        for task in world.records.of(Task, *IN_ATTEMPT):
            self.add(task)

    def add(self, task: Task) -> None:
        self.slots[task.team] += 1
        self.reserved[task.budget] += (tokens := still_reserved(task))
        self.reserved_in_all += tokens


def still_reserved(task: Task) -> int:
    attempt = task.attempts[-1]
    return 0 if attempt.ended_at else max(0, attempt.reserved - attempt.usage.tokens)


def run_wait_reason(world: World) -> str | None:
    limit = world.settings.limits.concurrent_pipelines
    if world.paused:
        return "the workspace is paused; `reconcile resume` goes on"
    if world.records.count(Run, "running") >= limit:
        return f"waits for one of {count(limit, 'running pipeline')} to end (limits.concurrent_pipelines)"
    return None


def _admit_run(world: World, run: Run) -> None:
    if not run.cancelled_by and not run_wait_reason(world):
        world.transition(run, "start", "there is room for another pipeline")


def team_wait_reason(world: World, name: str, load: Load) -> str | None:
    """Why this team can start nothing now."""
    team = world.settings.teams.get(name)
    if team is None:
        return f"team {name} is no longer in reconciler.yaml"
    if load.slots[name] >= team.slots:
        return f"team {name} is busy ({count(team.slots, 'slot')})"
    if elsewhere := busy_elsewhere(world, name):
        world.wake(world.now + 0.5)
        return f"team {name} is busy: {elsewhere}"
    return None


def _resting(world: World, team: str) -> str | None:
    rest = world.workspace.resting.get(team)
    return rest.reason if rest and not world.due(rest.until) else None


def _team_for(world: World, task: Task) -> str:
    """The task's own team, or its fallback while that is at its usage limit."""
    team = world.settings.teams.get(task.team)
    if not (team and team.fallback and task.spec.prompt_digest and _resting(world, task.team)):
        return task.team
    run = world.records.get(Run, task.run or "")
    allowed = run is None or team.fallback in run.allowed_teams
    return team.fallback if allowed and not _resting(world, team.fallback) else task.team


def _reservation(world: World, task: Task) -> int:
    budget = world.records.need(Budget, task.budget)
    return max(0, min(task.spec.token_estimate, budget.limit - budget.usage.tokens))


def wait_reason(world: World, task: Task, load: Load) -> str | None:
    """What a queued task waits for."""
    run = world.records.get(Run, task.run or "")
    if world.paused or (run and run.state == "pending"):
        return run_wait_reason(world) or "waits for its run to start"
    for failing in load.failing if run and run.blast_radius != "step" and not task.attempts else ():
        if run and failing.run == run.id and (run.blast_radius == "pipeline" or failing.team == task.team):
            return f"waits while {failing.id} fails"
    for upstream in () if task.run else task.after:
        if (found := world.find(Task, upstream)) and found.state != "done":
            return f"waits for {upstream}, which is {found.state}"
    if not world.due(task.not_before, "hold"):
        return f"{task.reason}; next attempt at {local_time(world, task.not_before):%H:%M:%S}"
    team = _team_for(world, task)
    return (
        (task.spec.prompt_digest and _resting(world, team))
        or team_wait_reason(world, team, load)
        or _cost(world, task, load)
    )


def _cost(world: World, task: Task, load: Load) -> str | None:
    if not task.spec.prompt_digest:
        return None
    wanted, budget = _reservation(world, task), world.records.need(Budget, task.budget)
    if budget.usage.tokens + load.reserved[budget.id] + wanted > budget.limit:
        return f"waits for {wanted:,} tokens of its run's budget, which other steps have reserved"
    limit = world.settings.limits.daily_tokens
    left = limit - today(world).usage.tokens
    if max(1, wanted) > left:
        world.wake(next_midnight(world))
        return f"waits for tomorrow's token budget: it needs {wanted:,}, and today has {max(0, left):,} left"
    if wanted > left - load.reserved_in_all:
        return f"waits for {wanted:,} tokens of the daily budget, which other tasks have reserved"
    return None


def _dead_end(world: World, task: Task) -> tuple[str, str] | None:
    """The outcome and reason, if waiting cannot help this task."""
    for upstream in () if task.run else task.after:
        found = world.find(Task, upstream)
        if found and (found.state in ("failed", "cancelled", "quarantined") or found.dismissed):
            return "cancelled", f"it comes after {upstream}, which is {found.state}"
    if task.team not in world.settings.teams:
        return "escalated", f"team {task.team} is no longer in reconciler.yaml"
    if (expires_at := task.scope_expires_at) and world.due(expires_at):
        return "escalated", "its scope expired (ttl_hours) before it could start"
    budget = world.records.need(Budget, task.budget)
    if budget.usage.tokens > budget.limit or (task.spec.prompt_digest and budget.usage.tokens == budget.limit):
        return "failed", spent_budget(budget, task)
    if problem := unaffordable(world, _reservation(world, task)):
        return "failed", problem
    return None


def unaffordable(world: World, tokens: int) -> str | None:
    limit = world.settings.limits.daily_tokens
    if tokens <= limit:
        return None
    return f"it reserves {tokens:,} tokens, more than the whole daily budget of {limit:,} (limits.daily_tokens)"


def _admit_tasks(world: World) -> None:
    teams = world.records.queued_teams()
    if not teams or world.paused:
        return
    load = Load(world)
    for name in teams:
        for task in world.records.queue(name):
            # The rest of a long queue is not even looked at while its team is full.
            if name in world.settings.teams and not _resting(world, name) and team_wait_reason(world, name, load):
                break
            if ending := _dead_end(world, task):
                finish(world, task, *ending)
            elif not wait_reason(world, task, load):
                load.add(_admit(world, task))


def _admit(world: World, task: Task) -> Task:
    name = _team_for(world, task)
    team = world.settings.teams[name]
    agent = team.agent if task.spec.prompt_digest else "command"
    executor = "temporal" if team.task_queue else agent if agent in ("cokacdir", "external") else "local"
    reserved = _reservation(world, task)
    attempt = Attempt(
        number=task.attempt + 1, team=name, executor=executor, agent=agent, started_at=world.now, reserved=reserved
    )
    reason = f"team {name} has a free slot" if name == task.team else f"team {name} stands in for {task.team}"
    reason += f"; {reserved:,} tokens reserved" if reserved else ""
    return world.transition(task, "admit", reason, team=name, attempts=(*task.attempts, attempt))


RUNS = (Controller(Run, ("pending",), _admit_run),)
TASKS = (each_pass(_admit_tasks),)
