"""Hands out slots and tokens. Nothing else does.

Admission makes a task's next attempt, and settles which team runs it. The functions that say why a task must wait
serve `status` too, so what a person is told is the very reason that holds the task.
"""

from collections import Counter

from reconciler.config.guards.text import count
from reconciler.config.values import replace
from reconciler.core.controller import Controller, each_pass
from reconciler.core.problems import isolated
from reconciler.core.reason import Action, Cause, Reason, as_reason
from reconciler.core.workspace import AtWork
from reconciler.core.world import World
from reconciler.merge.model.change import ON_THE_STACK, Change, ChangeState, Requirements
from reconciler.merge.model.queue import queue_id
from reconciler.people.model.dealings import Verb
from reconciler.pipelines.model.run import Run, RunState
from reconciler.tasks.controllers.adoption import adopt_closeout
from reconciler.tasks.controllers.budgets import out_of_dollars, spent_budget, today, unknown_cost
from reconciler.tasks.controllers.clock import local_time, next_midnight
from reconciler.tasks.controllers.dependencies import Lack, reason_to_stop, unmet_of
from reconciler.tasks.controllers.holds import crowded_out, standstill
from reconciler.tasks.controllers.lifecycle import expiry, finish
from reconciler.tasks.controllers.local_branch import task_waits_for_branch
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.controllers.outages import stalled
from reconciler.tasks.controllers.overlap import others_first
from reconciler.tasks.model.attempt import Attempt, ExecutorKind
from reconciler.tasks.model.effects import TeamLocked
from reconciler.tasks.model.queues import Pool, TaskQueues, pool_of
from reconciler.tasks.model.task import Task, TaskRole, TaskState, terms_of
from reconciler.tasks.model.usage import Budget

_ON_ITS_WAY = (ChangeState.CHECKING, ChangeState.IN_LINE, *ON_THE_STACK)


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


def run_wait_reason(world: World) -> Reason | str | None:
    limit = world.settings.limits.concurrent_pipelines
    if standstill(world):
        return standstill(world)
    if world.records.count(Run, RunState.RUNNING) >= limit:
        return f"waits for one of {count(limit, 'running pipeline')} to end (limits.concurrent_pipelines)"
    return None


def _admit_run(world: World, run: Run) -> None:
    if not run.cancelled_by and not run_wait_reason(world):
        world.transition(run, RunState.RUNNING, "there is room for another pipeline")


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


def _resting(world: World, team: str) -> Reason | None:
    rest = world.workspace.resting.get(team)
    return rest.reason if rest and not world.due(rest.until) else None


def _unable(world: World, team: str) -> Reason | None:
    """Why the team takes no prompt now, whether or not it has a free slot."""
    return _resting(world, team) or unknown_cost(world, team)


def _stand_in(world: World, task: Task, name: str) -> str:
    """That team, or its fallback while it is at its usage limit."""
    team = world.settings.teams.get(name)
    if not (team and team.fallback and task.spec.prompt_digest and _resting(world, name)):
        return name
    allowed = task.run is None or team.fallback in world.records.need(Run, task.run).allowed_teams
    return team.fallback if allowed and not _resting(world, team.fallback) else name


def team_for(world: World, task: Task, load: Load | None = None) -> str:
    """The first of the task's teams that can start it now, or else the first that is worth waiting for."""
    if not task.spec.pool:
        return _stand_in(world, task, task.team)
    load = load or Load(world)
    teams = [_stand_in(world, task, name) for name in task.spec.pool if name in world.settings.teams] or [task.team]
    awake = [name for name in teams if not _unable(world, name)] or teams
    return next((name for name in awake if not team_wait_reason(world, name, load)), awake[0])


def is_author(task: Task, team: str) -> bool:
    """Whether any attempt at the task was this team's. Even one that failed may have left work in the clone."""
    return any(attempt.team == team for attempt in task.attempts)


def _reservation(world: World, task: Task) -> int:
    budget = world.records.need(Budget, task.budget)
    return max(0, min(task.spec.token_estimate, budget.limit - budget.usage.tokens))


def wait_reason(world: World, task: Task, load: Load) -> Reason | str | None:
    """What a queued task waits for."""
    run = world.records.need(Run, task.run) if task.run else None
    if standstill(world) or (run and run.state is RunState.PENDING):
        return run_wait_reason(world) or "waits for its run to start"
    if run and run.blast_radius != "step" and not task.attempts:
        for failing in load.failing:
            if failing.run == run.id and (run.blast_radius == "pipeline" or failing.team == task.team):
                return f"waits while {failing.id} fails"
    for lacking in unmet_of(world, task):
        return f"waits for {lacking}"
    for name in () if run else task.after:
        if (upstream := world.find(Task, name)) and (lag := task_waits_for_branch(world, task, upstream)):
            return lag
    if not world.due(task.round.not_before, "hold"):
        return task.reason.noting(f"next attempt at {local_time(world, task.round.not_before):%H:%M:%S}")
    team = team_for(world, task, load)
    if task.role is TaskRole.REVIEWER and is_author(world.records.need(Task, task.owner), team):
        return f"team {team} wrote the change, and may not review it"
    resting = _unable(world, team) if task.spec.prompt_digest else None
    if resting and (kept := kept_sandbox(world, task)):
        return kept
    if (unable := resting or team_wait_reason(world, team, load)) and task.spec.pool:
        return as_reason(unable).about(f"none of its teams ({', '.join(task.spec.pool)}) is free: ")
    return unable or _lacks_a_sandbox(world, task, team) or _lacks_a_clone(world, task) or _cost(world, task, load)


def person_needed(world: World, task: Task) -> Reason | None:
    """What a person must put right before this queued task can start, if waiting cannot help it."""
    teams = [name for name in pool_of(task) if name in world.settings.teams]
    if not (teams and task.spec.prompt_digest):
        return None
    reasons = [
        stalled(world, name) or unknown_cost(world, name) or _lacks_a_sandbox(world, task, name)
        for name in (_stand_in(world, task, name) for name in teams)
    ]
    return (kept_sandbox(world, task) or as_reason(reasons[0] or "")) if all(reasons) else None


def kept_sandbox(world: World, task: Task) -> Reason | None:
    """Why a queued task waits for a sandbox that its team has since opted out of, if it does."""
    failure = task.attempts[-1].failure if task.attempts else None
    if not (task.terms and failure and failure.cause is Cause.NO_SANDBOX):
        return None
    team = world.settings.teams.get(name := task.attempts[-1].team)
    if team is None or _takes_a_late_choice(world, task, name):
        return None
    if (kept := task.terms.sandbox_for(name, team)) == team.sandbox:
        return None
    return Reason(
        detail=f"it was dispatched with `sandbox: {kept}`, which cannot be had here",
        actions=(Action(Verb.RETRY, task.owner, purpose=f"gives it `sandbox: {team.sandbox}`"),),
    )


def _lacks_a_clone(world: World, task: Task) -> str | None:
    """Why it would be wasteful to give the task its clone now, if it would.

    Tasks that conflict in the same file take turns. If they all began from one commit again, only one could win.
    """
    change = world.records.get(Change, task.id)
    for rival in world.records.of(Change) if change and change.contested else ():
        is_at_it = task_of(world, rival).state is TaskState.ATTEMPTING or rival.state in _ON_ITS_WAY
        if change and is_at_it and (shared := sorted({*change.contested} & {*rival.contested})):
            return f"waits while {rival.id} resolves its conflict in {shared[0]}"
    return crowded_out(world) if task.spec.scope else None


def _lacks_a_sandbox(world: World, task: Task, name: str) -> str | None:
    """A prompt with no scope works in the workspace itself, which no sandbox can allow. The operator must say so."""
    team = world.settings.teams[name]
    if not (task.spec.needs_named_sandbox and team.sandbox_is_default):
        return None
    if not ExecutorKind.of(team, team.agent).starts_process:
        return None
    return (
        f"it has no scope, so its agent would work in the workspace as you, and team {name} has the strict sandbox by "
        "default. To allow that, give the team `sandbox: auto`; or cancel the task, and give it allowed_resources"
    )


def _cost(world: World, task: Task, load: Load) -> str | None:
    if not task.spec.prompt_digest:
        return None
    wanted, budget = _reservation(world, task), world.records.need(Budget, task.budget)
    if budget.usage.tokens + load.reserved[budget.id] + wanted > budget.limit:
        return f"waits for {wanted:,} tokens of its run's budget, which other steps have reserved"
    if spent := out_of_dollars(world):
        world.wake(next_midnight(world))
        return spent
    limit = world.settings.limits.daily_tokens
    left = limit - today(world).usage.tokens
    if max(1, wanted) > left:
        world.wake(next_midnight(world))
        return f"waits for tomorrow's token budget: it needs {wanted:,}, and today has {max(0, left):,} left"
    if wanted > left - load.reserved_in_all:
        return f"waits for {wanted:,} tokens of the daily budget, which other tasks have reserved"
    return None


def _dead_end(world: World, task: Task) -> tuple[TaskState, Reason] | None:
    """The outcome and reason, if waiting cannot help this task."""
    for lacking in unmet_of(world, task):
        if lacking.lack is Lack.ENDED_BADLY:
            return TaskState.CANCELLED, Reason(cause=Cause.DEPENDENCY, detail=f"it comes after {lacking}")
        if lacking.lack in (Lack.REVERTED, Lack.NO_RECORD):
            return TaskState.ESCALATED, reason_to_stop(task, lacking)
    if world.settings.teams.keys().isdisjoint(pool_of(task)):
        detail = f"team {task.team} is no longer in reconciler.yaml"
        way_on = Action(Verb.RETRY, task.owner, purpose="goes on once it is back, or with --team")
        return TaskState.ESCALATED, Reason(cause=Cause.NO_TEAM, detail=detail, actions=(way_on,))
    if (expires_at := task.scope_expires_at) and world.due(expires_at):
        return TaskState.ESCALATED, expiry("it could start")
    if problem := budget_problem(world, task):
        return TaskState.FAILED, problem
    return None


def budget_problem(world: World, task: Task) -> Reason | None:
    """Why no day would let it start: its budget is spent, or it reserves more than a day has."""
    budget = world.records.need(Budget, task.budget)
    if budget.usage.tokens > budget.limit or (task.spec.prompt_digest and budget.usage.tokens == budget.limit):
        return spent_budget(budget, task)
    problem = unaffordable(world, _reservation(world, task))
    return Reason(cause=Cause.BUDGET, detail=problem) if problem else None


def unaffordable(world: World, tokens: int) -> str | None:
    limit = world.settings.limits.daily_tokens
    if tokens <= limit:
        return None
    return f"it reserves {tokens:,} tokens, more than the whole daily budget of {limit:,} (limits.daily_tokens)"


def _admit_tasks(world: World) -> None:
    if not world.records.index(TaskQueues) or standstill(world):
        return
    load = Load(world)

    def consider(world: World, task: Task) -> None:
        if ending := _dead_end(world, task):
            if not adopt_closeout(world, task):
                finish(world, task, *ending)
        elif wait_reason(world, task, load) or adopt_closeout(world, task):
            return
        elif (pid := world.query(AtWork(key=task.id))) is not None:
            unknown = "an attempt that this ledger does not know is at work on it, as happens when state/ is restored"
            way_on = Action(Verb.RETRY, task.id, purpose=f"goes on when its supervisor, process {pid}, has ended")
            reason = Reason(cause=Cause.LEDGER_RESTORED, detail=unknown, actions=(way_on,))
            finish(world, task, TaskState.ESCALATED, reason)
        elif reverted := next(unmet_of(world, task, ask_git=True), None):
            finish(world, task, TaskState.ESCALATED, reason_to_stop(task, reverted))
        else:
            load.add(world, _admit(world, task, load))

    def has_room(pool: Pool) -> bool:
        """The rest of a long queue is not even looked at while its teams are full."""
        teams = [name for name in pool if name in world.settings.teams]
        if not teams:
            return True  # Each of its tasks is at a dead end.
        return any(_resting(world, name) or not team_wait_reason(world, name, load) for name in teams)

    for task in others_first(world.records, world.records.index(TaskQueues).in_turn(has_room)):
        isolated(world, task, consider)


def _admit(world: World, task: Task, load: Load) -> Attempt:
    name, number, reserved = team_for(world, task, load), len(task.attempts) + 1, _reservation(world, task)
    team = world.settings.teams[name]
    if task.spec.scope:
        task = _with_a_late_choice_of_sandbox(world, task, name)
        team = replace(team, sandbox=terms_of(task).sandbox_for(name, team))
        open_change(world, task)
    elif team.sandbox_is_default:
        team = replace(team, sandbox="auto")  # See `_lacks_a_sandbox` for the work that does not get this far.
    agent = team.agent if task.spec.prompt_digest else "command"
    budget = world.records.need(Budget, task.budget)
    attempt = Attempt(
        id=f"{task.id}@{number}",
        task=task.id,
        number=number,
        team=name,
        settings=team,
        executor=ExecutorKind.of(team, agent),
        agent=agent,
        started_at=world.now,
        needs_clone=task.spec.scope is not None,
        reserved=reserved,
        allowance=budget.limit - budget.usage.tokens if team.sandbox == "strict" else None,
    )
    reason = f"team {name} has a free slot" if name in pool_of(task) else f"team {name} stands in for {task.team}"
    reason += f"; {reserved:,} tokens reserved" if reserved else ""
    world.transition(task, TaskState.ATTEMPTING, "", change=None, checks_as=None)
    return world.create(attempt, reason)


def _takes_a_late_choice(world: World, task: Task, name: str) -> bool:
    """Whether the task has never run in its default sandbox, and its operator has named one since."""
    is_waiting = all(attempt.failure and attempt.failure.cause is Cause.NO_SANDBOX for attempt in task.attempts)
    return is_waiting and name in terms_of(task).default_sandboxes and not world.settings.teams[name].sandbox_is_default


def _with_a_late_choice_of_sandbox(world: World, task: Task, name: str) -> Task:
    terms, team = terms_of(task), world.settings.teams[name]
    if not _takes_a_late_choice(world, task, name):
        return task
    others = tuple(other for other in terms.default_sandboxes if other != name)
    sandboxes = dict(terms.sandboxes)
    sandboxes[name] = team.sandbox
    return world.update(task, terms=replace(terms, sandboxes=sandboxes, default_sandboxes=others))


def open_change(world: World, task: Task) -> None:
    """A retried task goes on from its closed change. One that was sent back still has a draft."""
    if not world.records.get(Change, task.id):
        requires = Requirements(
            verify=bool(task.verify_commands),
            review=task.spec.review is not None,
            replaces_verify=task.spec.replace_verify and bool(terms_of(task).verify),
        )
        queue = queue_id(terms_of(task).target)
        change, budget = task.change or Change(id=task.id), world.find(Budget, task.budget)
        dispatched_at = budget and budget.created_at
        world.create(replace(change, queue=queue, requires=requires, has_clone=True, dispatched_at=dispatched_at))


RUNS = (Controller(Run, (RunState.PENDING,), _admit_run),)
TASKS = (each_pass(_admit_tasks),)
