"""Chooses the team that runs a task: one of its own with a free slot, or a fallback while that one rests."""

from collections import Counter

from reconciler.config.guards.text import count
from reconciler.core.reason import Reason
from reconciler.core.world import World
from reconciler.pipelines.model.run import Run
from reconciler.tasks.controllers.budgets import unknown_cost
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.controllers.windows import full_window
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.effects import TeamLocked
from reconciler.tasks.model.task import Task, TaskState


class Load:
    """The slots and tokens that attempts hold."""

    def __init__(self, world: World) -> None:
        self.slots: Counter[str] = Counter()
        self.reserved: Counter[str] = Counter()
        """What is reserved and not yet used, by budget."""
        self.reserved_in_all = 0
        self.failing = [
            task
            for task in world.records.of(Task, TaskState.SHELVING, TaskState.LEDGERED)
            if task.run and task.outcome and task.outcome.state not in (TaskState.DONE, TaskState.CANCELLED)
        ]
        """Their steps fail once they are closed out, and the blast radius must hold until then."""
        for attempt in world.records.of(Attempt):
            self.add(world, attempt)

    def add(self, world: World, attempt: Attempt) -> None:
        self.slots[attempt.team] += 1
        if tokens := attempt.still_reserved:
            self.reserved[task_of(world, attempt).budget] += tokens
            self.reserved_in_all += tokens


def team_wait_reason(world: World, name: str, load: Load) -> str | None:
    """Why this team can start nothing now."""
    team = world.settings.teams.get(name)
    if team is None:
        return f"team {name} is no longer in reconciler.yaml"
    if load.slots[name] >= team.slots:
        return f"team {name} is busy ({count(team.slots, 'slot')})"
    locked = world.query(TeamLocked(key=name)) and f"another program holds the lock of team {name}"
    if elsewhere := locked or world.workspace.busy_elsewhere.get(name):
        world.wake(world.now + 0.5)
        return f"team {name} is busy: {elsewhere}"
    return None


def resting_reason(world: World, team: str) -> Reason | None:
    rest = world.workspace.resting.get(team)
    return rest.reason if rest and not world.due(rest.until) else full_window(world, team)


def why_unable(world: World, team: str) -> Reason | None:
    """Why the team takes no prompt now, whether or not it has a free slot."""
    return resting_reason(world, team) or unknown_cost(world, team)


def stand_in_for(world: World, task: Task, name: str) -> str:
    """That team, or its fallback while it is at its usage limit."""
    team = world.settings.teams.get(name)
    if not (team and team.fallback and task.spec.prompt_digest and resting_reason(world, name)):
        return name
    allowed = task.run is None or team.fallback in world.records.need(Run, task.run).allowed_teams
    return team.fallback if allowed and not resting_reason(world, team.fallback) else name


def team_for(world: World, task: Task, load: Load | None = None) -> str:
    """The first of the task's teams that can start it now, or else the first that is worth waiting for."""
    if not task.spec.pool:
        return stand_in_for(world, task, task.team)
    load = load or Load(world)
    teams = [stand_in_for(world, task, name) for name in task.spec.pool if name in world.settings.teams] or [task.team]
    awake = [name for name in teams if not why_unable(world, name)] or teams
    return next((name for name in awake if not team_wait_reason(world, name, load)), awake[0])


def is_author(task: Task, team: str) -> bool:
    """Whether any attempt at the task was this team's. Even one that failed may have left work in the clone."""
    return any(attempt.team == team for attempt in task.attempts)
