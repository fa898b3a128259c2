"""Hands out slots and tokens. Nothing else does.

Admission makes a task's next attempt, and settles which team runs it. The functions that say why a task must wait
serve `status` too, so what a person is told is the very reason that holds the task.
"""

from itertools import chain

from reconciler.config.guards.text import count
from reconciler.config.values import replace
from reconciler.core.controller import Controller, each_pass
from reconciler.core.problems import isolated
from reconciler.core.reason import Action, Cause, Reason, as_reason
from reconciler.core.workspace import AtWork
from reconciler.core.world import World
from reconciler.merge.controllers.footing import footing_for, may_start_early, present_footing
from reconciler.merge.model.change import ON_THE_STACK, Change, ChangeState, Requirements
from reconciler.merge.model.queue import queue_id
from reconciler.people.model.dealings import Verb
from reconciler.pipelines.model.run import Run, RunState
from reconciler.tasks.controllers.access import (
    kept_sandbox,
    lacks_a_sandbox,
    next_settings,
    with_a_late_choice_of_sandbox,
)
from reconciler.tasks.controllers.adoption import adopt_closeout
from reconciler.tasks.controllers.budgets import out_of_dollars, share_of, spent_budget, today, unknown_cost
from reconciler.tasks.controllers.clock import local_time, next_midnight
from reconciler.tasks.controllers.dependencies import Lack, reason_to_stop, unmet_of
from reconciler.tasks.controllers.holds import crowded_out, standstill
from reconciler.tasks.controllers.lifecycle import expiry, finish
from reconciler.tasks.controllers.local_branch import task_waits_for_branch
from reconciler.tasks.controllers.lookup import is_missing, task_of, with_instructions
from reconciler.tasks.controllers.outages import stalled
from reconciler.tasks.controllers.overlap import others_first
from reconciler.tasks.controllers.services import has_outdated_services, waits_for_a_service, waits_for_turn
from reconciler.tasks.controllers.teams import (
    Load,
    is_author,
    resting_reason,
    stand_in_for,
    team_for,
    team_wait_reason,
    why_unable,
)
from reconciler.tasks.model.attempt import Attempt, ExecutorKind, attempt_id
from reconciler.tasks.model.queues import Demand, TaskQueues, demand_of, pool_of
from reconciler.tasks.model.task import Task, TaskRole, TaskState, terms_of
from reconciler.tasks.model.usage import Budget

_LOOK_FOR_A_REPOSITORY_S = 5
_ON_ITS_WAY = (ChangeState.CHECKING, ChangeState.IN_LINE, *ON_THE_STACK)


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
    for lacking in () if footing_for(world, task) else unmet_of(world, task):
        return f"waits for {lacking}"
    if obstacle := _missing_repository(world, task) or has_outdated_services(world, task):
        return obstacle
    for name in () if run else task.after:
        if (upstream := world.find(Task, name)) and (lag := task_waits_for_branch(world, task, upstream)):
            return lag
    if not world.due(task.round.not_before, "hold"):
        return task.reason.noting(f"next attempt at {local_time(world, task.round.not_before):%H:%M:%S}")
    team = team_for(world, task, load)
    if task.role is TaskRole.REVIEWER and is_author(world.records.need(Task, task.owner), team):
        return f"team {team} wrote the change, and may not review it"
    resting = why_unable(world, team) if task.spec.prompt_digest else None
    if resting and (kept := kept_sandbox(world, task)):
        return kept
    if (unable := resting or team_wait_reason(world, team, load)) and task.spec.pool:
        return as_reason(unable).about(f"none of its teams ({', '.join(task.spec.pool)}) is free: ")
    unable = unable or lacks_a_sandbox(world, task, team) or waits_for_turn(world, task, team)
    return unable or _lacks_a_clone(world, task) or _cost(world, task, load)


def _missing_repository(world: World, task: Task) -> Reason | None:
    if not (task.terms and is_missing(world, task.terms.target)):
        return None
    world.wake(world.now + _LOOK_FOR_A_REPOSITORY_S)
    return Reason(detail=f"waits for the repository {task.spec.repository}: {task.terms.target.repository} is missing")


def person_needed(world: World, task: Task) -> Reason | None:
    """What a person must put right before this queued task can start, if waiting cannot help it."""
    if obstacle := _missing_repository(world, task) or has_outdated_services(world, task):
        return obstacle
    if waits_for_a_service(task):
        return task.reason
    teams = [name for name in pool_of(task) if name in world.settings.teams]
    if not (teams and task.spec.prompt_digest):
        return None
    reasons = [
        stalled(world, name) or unknown_cost(world, name) or lacks_a_sandbox(world, task, name)
        for name in (stand_in_for(world, task, name) for name in teams)
    ]
    return (kept_sandbox(world, task) or as_reason(reasons[0] or "")) if all(reasons) else None


def _lacks_a_clone(world: World, task: Task) -> str | None:
    """Why it would be wasteful to give the task its clone now, if it would.

    Tasks that conflict in the same file take turns. If they all began from one commit again, only one could win.
    """
    change = world.records.get(Change, task.id)
    for rival in world.records.of(Change) if change and change.contested else ():
        is_at_it = task_of(world, rival).state is TaskState.ATTEMPTING or rival.state in _ON_ITS_WAY
        if (
            change
            and is_at_it
            and rival.queue == change.queue
            and (shared := sorted({*change.contested} & {*rival.contested}))
        ):
            return f"waits while {rival.id} resolves its conflict in {shared[0]}"
    return crowded_out(world) if task.spec.scope else None


def _cost(world: World, task: Task, load: Load) -> str | None:
    if not task.spec.prompt_digest:
        return None
    wanted, budget = _reservation(world, task), world.records.need(Budget, task.budget)
    if wanted and budget.usage.tokens + load.reserved[budget.id] + wanted > budget.limit:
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


def _holds_up_its_queue(world: World, task: Task, load: Load) -> bool:
    """Whether it lacks something that the tasks behind it need as well, apart from a slot."""
    team = team_for(world, task, load)
    return bool(
        _missing_repository(world, task)
        or (task.spec.prompt_digest and why_unable(world, team))
        or lacks_a_sandbox(world, task, team)
        or waits_for_turn(world, task, team)
        or (task.spec.scope and crowded_out(world))
        or _cost(world, task, load)
    )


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
    early = may_start_early(world)
    if not (world.records.index(TaskQueues) or early) or standstill(world):
        return
    load, held_up = Load(world), set[Demand]()

    def consider(world: World, task: Task) -> None:
        if ending := _dead_end(world, task):
            if not adopt_closeout(world, task):
                finish(world, task, *ending)
        elif wait_reason(world, task, load):
            # With nothing at work, every task is looked at, so that none is left at a dead end.
            if load.slots and _holds_up_its_queue(world, task, load):
                held_up.add(demand_of(task))
        elif not adopt_closeout(world, task):
            _start_unless_barred(world, task, load)

    def has_room(demand: Demand) -> bool:
        """The rest of a long queue is not even looked at while it is held up, or its teams are full."""
        if demand in held_up:
            return False
        teams = [name for name in demand.pool if name in world.settings.teams]
        if not teams:
            return True  # Each of its tasks is at a dead end.
        return any(resting_reason(world, name) or not team_wait_reason(world, name, load) for name in teams)

    in_turn = others_first(world.records, world.records.index(TaskQueues).in_turn(has_room))
    for task in chain(in_turn, early):  # The early ones' work may be in vain, so they get the slots that are left.
        if has_room(demand_of(task)):
            isolated(world, task, consider)


def _start_unless_barred(world: World, task: Task, load: Load) -> None:
    """These questions go to the machine and to git, so they are asked only of a task that waits for nothing else."""
    if (pid := world.query(AtWork(key=task.id))) is not None:
        unknown = "an attempt that this ledger does not know is at work on it, as happens when state/ is restored"
        way_on = Action(Verb.RETRY, task.id, purpose=f"goes on when its supervisor, process {pid}, has ended")
        finish(world, task, TaskState.ESCALATED, Reason(cause=Cause.LEDGER_RESTORED, detail=unknown, actions=(way_on,)))
    elif reverted := next((u for u in unmet_of(world, task, ask_git=True) if u.lack is not Lack.UNFINISHED), None):
        finish(world, task, TaskState.ESCALATED, reason_to_stop(task, reverted))
    else:
        load.add(world, _admit(world, task, load))


def _admit(world: World, task: Task, load: Load) -> Attempt:
    name, number, reserved = team_for(world, task, load), len(task.attempts) + 1, _reservation(world, task)
    team = next_settings(world, task, name)
    if task.spec.scope:
        task = world.update(task, terms=with_instructions(world, terms_of(task)))
        task = with_a_late_choice_of_sandbox(world, task, name)
        open_change(world, task)
    agent = team.agent if task.spec.prompt_digest else "command"
    budget = world.records.need(Budget, task.budget)
    attempt = Attempt(
        id=attempt_id(task.id, number),
        task=task.id,
        number=number,
        team=name,
        settings=team,
        executor=ExecutorKind.of(team, agent),
        agent=agent,
        started_at=world.now,
        needs_clone=task.spec.scope is not None,
        reserved=reserved,
        allowance=min(budget.limit - budget.usage.tokens, share_of(budget, task)) if team.sandbox == "strict" else None,
    )
    reason = f"team {name} has a free slot" if name in pool_of(task) else f"team {name} stands in for {task.team}"
    reason += f"; {reserved:,} tokens reserved" if reserved else ""
    world.transition(task, TaskState.ATTEMPTING, "", change=None, checks_as=None)
    return world.create(attempt, reason)


def open_change(world: World, task: Task) -> None:
    """A retried task goes on from its closed change. One that was sent back still has a draft."""
    requires = Requirements(
        keeps_tests=task.reverts is None or bool(task.finished_by),
        verify=task.has_checks,
        review=task.review is not None,
        replaces_verify=task.spec.replace_verify and bool(terms_of(task).verify),
    )
    if draft := world.records.get(Change, task.id):
        world.update(draft, requires=requires)  # The task may have been edited since.
    else:
        queue = queue_id(terms_of(task).target)
        change, budget = task.change or Change(id=task.id), world.find(Budget, task.budget)
        dispatched_at = budget and budget.created_at
        world.create(replace(change, queue=queue, requires=requires, has_clone=True, dispatched_at=dispatched_at))
    change = world.records.need(Change, task.id)
    footing = present_footing(world, task, change.footing)
    world.update(change, footing=footing, stood_on=footing.task if footing else change.stood_on)


RUNS = (Controller(Run, (RunState.PENDING,), _admit_run),)
TASKS = (each_pass(_admit_tasks),)
