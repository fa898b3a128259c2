"""Admission prefers work that overlaps none in progress."""

from reconciler.config.compiled import Scope, TaskFile
from reconciler.config.values import replace
from reconciler.tasks.controllers.dispatch import Dispatch
from tests.support.planner import PROMPT, task_spec


def _start(planner, slots, priorities=None, **paths):
    planner.configure(teams={"a": {"command": ["agent"], "slots": slots}})
    files = []
    for name, path in paths.items():
        spec = task_spec(priority=(priorities or {}).get(name, 0))
        files.append(
            TaskFile(id=name, spec=replace(spec, scope=Scope(paths=(path,), merge_policy="auto")), text=PROMPT)
        )
    planner.submit(Dispatch(tuple(files), "a", queue=True))
    return [name for name in paths if planner.state(name) != "queued"]


def test_other_work_goes_first(planner):
    assert _start(planner, 2, one="src/**", two="src/app/*.py", docs="docs/**") == ["one", "docs"]


def test_no_slot_stays_idle_for_an_overlap(planner):
    assert _start(planner, 3, one="src/**", two="src/**", three="src/**", docs="docs/**") == ["one", "two", "docs"]


def test_priority_counts_for_more(planner):
    assert _start(planner, 2, {"one": 1, "two": 1}, one="src/**", two="src/**", docs="docs/**") == ["one", "two"]


def test_a_task_does_not_give_way_to_much_younger_ones(planner):
    _start(planner, 1, one="src/**", two="src/**")
    planner.now += 7200
    _start(planner, 1, docs="docs/**")

    planner.configure(teams={"a": {"command": ["agent"], "slots": 2}})
    planner.settle()

    assert (planner.state("two"), planner.state("docs")) == ("starting", "queued")
