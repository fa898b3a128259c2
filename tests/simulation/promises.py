"""What must be true of a history. The model checks the rest as things happen to it."""

from collections import Counter

from reconciler.controllers.budgets import today
from reconciler.controllers.explain import explain
from reconciler.controllers.task.admission import Load
from reconciler.engine.planner import plan
from reconciler.model.change_machine import HOLDING_THE_TURN
from reconciler.model.pipeline import Gate, Run, Step
from reconciler.model.task import Task
from reconciler.model.task_machine import IN_ATTEMPT
from reconciler.model.usage import Budget


def check_start(history, task):
    store, granted = history.store, history.machine.repository.granted
    assert all(store.find(Task, upstream).state == "done" for upstream in task.after), f"{task.id} started early"
    if step := store.find(Step, task.id):
        assert all(store.find(Step, need).state == "succeeded" for need in step.needs), f"{task.id} started early"
        assert all(store.find(Gate, f"{step.run}.{gate}").state == "passed" for gate in step.rule.gates)
        assert "ok" not in step.rule.gates or ("approval", f"{step.run}.ok") in granted, f"{task.id} was not approved"


def check_commit(history, changes):
    records, settings = history.store.records, history.spec.settings
    assert records.count(Run, "running") <= settings.limits.concurrent_pipelines
    assert records.count(Task, *HOLDING_THE_TURN) <= 1
    for change in changes:
        record = change.after
        if change.trigger == "admit":
            _check_admission(history, record)
        elif change.trigger == "done" and record.parent:
            _note_review(history, record)
        elif record is not None and record.kind == "problem":
            assert "Error" not in record.reason, f"a controller raised: {record.reason}"
        elif record is not None and record.kind == "day":
            assert record.starts <= settings.limits.pipeline_starts_per_day


def _note_review(history, review):
    process = history.machine.processes[review.attempt_key]
    if process.tokens % 3 != 1 and not (process.report and process.report.status == "failed"):
        history.machine.repository.granted.add(("review", history.store.find(Task, review.parent).patch.tree))


def _check_admission(history, task):
    world, at_work = history.world(), history.store.records.of(Task, *IN_ATTEMPT)
    assert not world.paused
    assert task.team != history.machine.locked_team
    assert sum(other.team == task.team for other in at_work) <= world.settings.teams[task.team].slots
    if task.attempts[-1].reserved:
        held = Counter()
        for other in at_work:
            if other.attempts[-1].ended_at:  # What is being stopped is its verification, which spends no tokens.
                assert other.attempt_key not in history.machine.alive, "an agent outlives its reservation"
            else:
                held[other.budget] += max(0, other.attempts[-1].reserved - other.attempts[-1].usage.tokens)
        budget = world.records.need(Budget, task.budget)
        assert budget.usage.tokens + held[task.budget] <= budget.limit, "a run's reservations pass its budget"
        assert today(world).usage.tokens + held.total() <= world.settings.limits.daily_tokens, "the day is overbooked"


def _waits_for_a_person(history, task):
    """An escalation does, and so does what was dispatched to come after it."""
    upstream = (history.store.find(Task, name) for name in task.after)
    return task.state == "escalated" or (
        task.state == "queued" and any(_waits_for_a_person(history, t) for t in upstream)
    )


def is_at_rest(history):
    records = history.store.records
    live = records.of(Task)
    world = history.world()
    load = Load(world)
    assert all(explain(world, task, load) for task in live), "a task waits in silence"
    return not records.of(Run) and all(_waits_for_a_person(history, task) for task in live)


def check_end(history):
    store, machine = history.store, history.machine
    assert not [key for key, process in machine.alive.items() if process.task], "an agent outlived its task"
    assert plan(history.world()).actions == [], "it does not stay settled"
    tasks = [task for name in set(history.known) if (task := store.find(Task, name))]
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
    assert not (task.patch and task.patch.workdir) or told[task.id, "problem"], f"the clone of {task.id} was left"
    if task.parent:
        return
    assert machine.marked[task.id, task.closeouts] == task.state
    assert told[task.id, "completion"] == (task.state == "done"), f"{task.id} was not announced exactly once"
    if task.state in ("failed", "escalated", "quarantined"):
        assert any(told[task.id, topic] for topic in ("failure", "timeout", "escalation", "quarantine")), (
            f"nobody heard of {task.id}"
        )
    landed = machine.repository.in_effect[task.id, task.closeouts]
    if task.state == "done" and task.spec.scope and task.spec.scope.merge_policy not in ("pr", "none"):
        assert landed, f"{task.id} is done, and its change is not on the branch"
    assert not landed or task.state in ("done", "escalated"), f"{task.id} is {task.state}, and its change has landed"
