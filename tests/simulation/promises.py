"""What must be true of a history. The model checks the rest as things happen to it."""

from collections import Counter

from reconciler.checks.model.baseline import BaselineCheck
from reconciler.core.wording import is_rejection
from reconciler.engine.planner import plan
from reconciler.merge.model.change import Change
from reconciler.merge.model.landing import Landing
from reconciler.merge.model.pull_request import PullRequest
from reconciler.merge.model.queue import MergeQueue
from reconciler.people.controllers.explain import explain
from reconciler.people.model.input_request import InputRequest
from reconciler.pipelines.model.run import Gate, Run, Step
from reconciler.tasks.controllers.budgets import today
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.usage import Budget


def check_start(history, task):
    store, granted = history.store, history.machine.repository.granted
    history.person.check_start(task)
    unfinished = [each for name in task.after if (each := store.find(Task, name)).state != "done"]
    is_stacked = task.change and task.change.footing and not task.run
    assert not unfinished or is_stacked, f"{task.id} started early"
    assert all(each.spec.repository == task.spec.repository for each in unfinished)
    if step := store.find(Step, task.id):
        assert all(store.find(Step, need).state == "succeeded" for need in step.needs), f"{task.id} started early"
        assert all(store.find(Gate, f"{step.run}.{gate}").state == "passed" for gate in step.rule.gates)
        assert "ok" not in step.rule.gates or ("approval", f"{step.run}.ok") in granted, f"{task.id} was not approved"
        planner = step.parent and store.find(Task, f"{step.run}.{step.parent}")
        assert not planner or planner.state == "done", f"{task.id} started before its planner was done"
        assert not planner or planner.plan.approved_by or not planner.spec.spawns.approval, "its plan was not approved"


def check_commit(history, decided):
    records, settings = history.store.records, history.spec.settings
    assert records.count(Run, "running") <= settings.limits.concurrent_pipelines
    turns = Counter(history.store.find(Task, c.id).terms.target for c in records.of(Landing))
    assert all(holders == 1 for holders in turns.values()), "two changes work on one target"
    _check_parts(records)
    for mutation in decided.mutations:
        before, record = mutation.before, mutation.after
        if isinstance(record, Attempt) and before is None:
            _check_admission(history, record)
        elif isinstance(record, Task) and before and before.state == "ledgered" and record.final:
            _check_closing(history, record)
        elif isinstance(record, Step) and record.state == "succeeded":
            children = (history.store.find(Step, f"{record.run}.{name}") for name in record.children)
            assert all(child.state == "succeeded" for child in children), f"{record.id} ended before its tasks"
        elif isinstance(record, InputRequest) and before and before.answer:
            assert record.answer == before.answer, "a request was answered twice"
        elif record is not None and record.kind == "problem":
            raised = "Error" in record.reason.detail or "IllegalTransition" in record.reason.detail
            assert not raised, f"a controller raised: {record.reason}"
        elif record is not None and record.kind == "day":
            assert record.starts <= settings.limits.pipeline_starts_per_day
    for action in decided.actions:
        shown = history.shown.get((action.kind, action.subject))
        assert action.kind != "task" or action.source == shown, f"{action} does not follow from {shown}"
        history.shown[action.kind, action.subject] = action.target


def _check_parts(records):
    """No part outlives its task's need of it, and no task is left without the part that has the say."""
    attempting = {task.id for task in records.of(Task, "attempting")}
    assert sorted(attempt.task for attempt in records.of(Attempt)) == sorted(attempting)
    under_way = {change.id for change in records.of(Change) if change.state != "draft"}
    assert under_way == {task.id for task in records.of(Task, "merging")}
    assert all(not records.need(Task, draft.id).outcome for draft in records.of(Change, "draft"))
    watched = filter(None, (records.get(Task, found.id) for found in records.of(PullRequest)))
    assert all(task.pull_request for task in watched)


def _check_closing(history, task):
    if not task.parent:
        assert (task.id, task.closeouts) in history.machine.marked, f"{task.id} ended before its files were written"
    elif task.state == "done" and task.role == "reviewer":
        process, reviewed = history.machine.processes[task.attempts[-1].id], history.store.find(Task, task.parent)
        independent = task.attempts[-1].team not in {attempt.team for attempt in reviewed.attempts}
        if independent and process.tokens % 3 != 1 and not (process.report and process.report.status == "failed"):
            repository = history.machine.repository
            repository.granted.add(("review", repository.work_of(task_view(history.world(), reviewed))))


def _check_admission(history, attempt):
    world, at_work = history.world(), history.store.records.of(Attempt)
    assert not world.paused
    assert attempt.team != history.machine.locked_team
    assert sum(other.team == attempt.team for other in at_work) <= world.settings.teams[attempt.team].slots
    if attempt.reserved:
        held = Counter()
        for other in at_work:
            held[task_of(world, other).budget] += max(0, other.reserved - other.usage.tokens)
        agents = {key for key, process in history.machine.alive.items() if process.task}
        assert agents <= {other.id for other in at_work}, "an agent outlives its reservation"
        budget = world.records.need(Budget, task_of(world, attempt).budget)
        assert budget.usage.tokens + held[budget.id] <= budget.limit, "a run's reservations pass its budget"
        assert today(world).usage.tokens + held.total() <= world.settings.limits.daily_tokens, "the day is overbooked"


def _waits_for_a_person(history, task):
    """An escalation does, and so does what was dispatched to come after it."""
    upstream = (history.store.find(Task, name) for name in task.after)
    return task.state == "escalated" or (
        task.state in ("queued", "merging") and any(_waits_for_a_person(history, t) for t in upstream)
    )


def is_at_rest(history):
    records = history.store.records
    live = records.of(Task)
    world = history.world()
    load = Load(world)
    assert all(explain(world, task_view(world, task), load) for task in live), "a task waits in silence"
    leftovers = records.of(Run) or records.of(BaselineCheck) or any(queue.stack for queue in records.of(MergeQueue))
    return not leftovers and all(_waits_for_a_person(history, task) for task in live)


def check_end(history):
    store, machine = history.store, history.machine
    assert not [key for key, process in machine.alive.items() if process.task], "an agent outlived its task"
    assert plan(history.world()).actions == [], "it does not stay settled"
    tasks = [task_view(history.world(), task) for name in set(history.known) if (task := store.find(Task, name))]
    asked = {request.subject for request in store.records.of(InputRequest)}
    assert asked == {task.id for task in store.records.of(Task, "escalated")}, "a request outlived its subject"
    spent = Counter()
    for task in tasks:
        spent[task.budget] += task.usage.tokens
        if task.final:
            _check_closed(history, task)
    assert all(store.find(Budget, name).usage.tokens == tokens for name, tokens in spent.items())
    assert spent.total() == sum(process.tokens for process in machine.processes.values()), "tokens were miscounted"
    assert all(any(store.find(kind, name) for kind in (Run, Task, Step, Gate)) for name in history.known), (
        "work is lost"
    )


def _check_closed(history, task):
    machine, told = history.machine, history.notices
    may_stay = told[task.id, "problem"] or (task.state == "escalated" and task.finished_by)
    assert may_stay or not (task.change and task.change.has_clone), f"the clone of {task.id} was left"
    if task.parent:
        return
    assert machine.marked[task.id, task.closeouts] == task.state
    completions = sum(machine.marked[task.id, number] == "done" for number in range(task.closeouts + 1))
    assert told[task.id, "completion"] == completions, f"{task.id} was not announced exactly once"
    history.person.check_delivery(task)
    if is_rejection(task.state, task.reason):
        assert told[task.id, "log"], f"the rejection of {task.id} was not noted"
    elif task.state in ("failed", "escalated", "quarantined"):
        assert any(told[task.id, topic] for topic in ("failure", "timeout", "escalation", "quarantine")), (
            f"nobody heard of {task.id}"
        )
    landed = machine.repository.in_effect[task.id, task.closeouts]
    lands = task.spec.scope and task.spec.scope.merge_policy not in ("pr", "none") and not task.resolution
    if task.reverts and task.state == "done" and lands:
        undone = task_view(history.world(), history.store.find(Task, task.reverts.task))
        was_retried = undone.change and task.reverts.commit in undone.change.earlier
        assert was_retried or undone.reverted.task == task.id, "a revert is not on record"
    if task.state == "done" and lands:
        assert landed, f"{task.id} is done, and its change is not on the branch"
    assert not landed or task.state in ("done", "escalated"), f"{task.id} is {task.state}, and its change has landed"
