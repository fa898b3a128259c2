import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.config.compiled import TaskFile
from reconciler.config.values import replace
from reconciler.core.records import Records
from reconciler.errors import Refused
from reconciler.tasks.controllers import admission
from reconciler.tasks.controllers.dispatch import Dispatch
from reconciler.tasks.model.queues import TaskQueues
from reconciler.tasks.model.task import Task, TaskState
from tests.support.planner import PROMPT, task_spec


def ticket(name, *needs, teams="a", **fields):
    spec = task_spec(None, pool=tuple(teams) if len(teams) > 1 else (), **fields)
    return TaskFile(id=name, spec=spec, text=PROMPT, team=teams[0], depends_on=needs)


@pytest.fixture
def queue(planner):
    planner.configure(teams={name: {"command": ["agent"], "slots": 1} for name in "ab"})
    return lambda *files, **more: planner.submit(Dispatch(files, "", **{"queue": True} | more))


def test_a_pool_gives_each_task_the_first_team_with_a_free_slot(planner, queue):
    queue(*(ticket(name, teams="ba") for name in "xyz"))
    assert [(planner.task(name).team, planner.state(name)) for name in "xy"] == [("b", "starting"), ("a", "starting")]
    assert "none of its teams (b, a) is free" in planner.waits_for("z")
    planner.end_attempt("y")
    assert (planner.task("z").team, planner.state("z")) == ("a", "starting")


def test_priority_holds_across_pools_that_share_a_team(planner, queue):
    queue(ticket("x"), ticket("busy", teams="b"))
    queue(ticket("old"), ticket("low", priority=-1), ticket("high", teams="ba", priority=1))
    for ending, following in (("x", "high"), ("high", "old"), ("old", "low")):
        assert planner.state(following) == "queued"
        planner.end_attempt(ending)
        assert planner.state(following) == "starting"


def test_a_task_waits_for_one_that_is_dispatched_with_it_whatever_its_priority(planner, queue):
    queue(ticket("second", "first", teams="b", priority=9), ticket("first"), queue=False)
    assert planner.waits_for("second") == "waits for first, which is starting"
    planner.end_attempt("first")
    assert planner.state("second") == "starting"


def test_without_queue_the_whole_pool_must_be_full_for_a_refusal(queue):
    queue(ticket("x", teams="ab"), ticket("y", teams="ab"), queue=False)
    with pytest.raises(Refused, match="--queue"):
        queue(ticket("z", teams="ab"), queue=False)


def test_a_pool_outlives_the_removal_of_its_first_team(planner, queue):
    queue(*(ticket(name, teams="ab") for name in "xyz"))
    planner.configure(teams={"b": {"command": ["agent"], "slots": 2}})
    planner.settle()
    assert (planner.task("z").team, planner.state("z")) == ("b", "starting")


def test_of_two_dispatches_of_a_folder_the_later_takes_only_what_is_new(queue):
    queue(ticket("x"))
    assert queue(ticket("x"), ticket("y", "x"), only_new=frozenset("xy")) == ["y"]


def test_a_pass_looks_at_few_of_the_tickets_that_wait_for_reserved_tokens(planner, queue, monkeypatch):
    planner.configure(
        teams={"a": {"command": ["agent"], "slots": 8}}, limits={"daily_tokens": 1500, "task_tokens": 1000}
    )
    queue(*(ticket(f"t{number}") for number in range(300)), replace(ticket("small"), token_budget=100))
    assert [planner.state(name) for name in ("t0", "t1", "small")] == ["starting", "queued", "starting"]
    looked_at, wait_reason = [], admission.wait_reason
    monkeypatch.setattr(admission, "wait_reason", lambda *args: looked_at.append(args[1].id) or wait_reason(*args))
    planner.run_pass()
    assert looked_at == ["t1"]
    planner.end_attempt("t0")
    assert planner.state("t1") == "starting"


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([None, *TaskState]), st.sets(st.integers(0, 5)))))
def test_the_queues_hold_exactly_the_tasks_that_wait_for_no_open_one(moves):
    records = Records()
    for number, state, needs in moves:
        spec, after = task_spec(None, priority=number % 2), tuple(map(str, needs))
        task = state and Task(id=str(number), state=state, team="ab"[number // 3], spec=spec, budget="", after=after)
        records.swap(records.get(Task, str(number)), task)
        unfinished = {task.id for task in records.of(Task, *Task.machine.open)}
        ready = [task for task in records.of(Task, TaskState.QUEUED) if unfinished.isdisjoint(task.after)]
        assert list(records.index(TaskQueues).in_turn()) == sorted(ready, key=lambda task: -task.spec.priority)
