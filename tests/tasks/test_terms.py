"""Terms are frozen at dispatch or at a run's start, and only `retry` takes newer ones."""

import pytest

from reconciler.checks.model.jobs import ProbedFirst, ProbeFirst, Verify
from reconciler.config.compiled import StepRule
from reconciler.errors import Refused
from reconciler.merge.model.jobs import Land, Shelve, Shelved, TargetMoved
from reconciler.people.controllers.decisions import Decide, Pause
from reconciler.tasks.controllers.retry import Retry
from tests.support.planner import task_spec

FIRST = {"branch": "main", "setup": [["install"]], "verify": [["test", "{{ task.branch }}"]], "health_probe": ["probe"]}
LATER = {"branch": "release", "tiered": {"max_files": 99}}


def test_an_edit_reaches_no_task_that_was_dispatched(planner):
    planner.configure(repository=FIRST)
    planner.dispatch(policy="tiered")
    planner.configure(repository=LATER)

    planner.work(files=21)
    planner.integrate()
    assert planner.job(Verify).check.commands == (("test", "reconcile/t"),)
    planner.verify()
    assert planner.state() == "awaiting_approval"
    planner.submit(Decide("t", True))
    planner.integrate()
    planner.end_job(ProbeFirst, ProbedFirst())
    assert planner.job(Land).work.terms.target.branch == "main"
    planner.end_job(Land, TargetMoved(commit="c"))
    assert planner.state() == "probing"


def test_a_step_that_starts_late_has_the_terms_of_its_runs_start(planner):
    planner.configure(
        repository=FIRST | {"setup": [["install", "{{ params.v }}", "{{ params.other }}", "{{ run.id }}"]]}
    )
    steps = (
        StepRule(id="one", team="a", spec=task_spec(None)),
        StepRule(id="lock", team="a", spec=task_spec(), needs=("one",)),
    )
    planner.start_run(*steps, params={"v": "7"})
    planner.configure(repository=LATER)

    planner.end_attempt("p-1.one")

    task = planner.task("p-1.lock")
    assert task.terms.target.branch == "main"
    assert task.filled(task.terms.setup[0]) == ("install", "7", "{{ params.other }}", "p-1")
    assert task.verify_commands == (("test", "reconcile/p-1.lock_"),)


@pytest.mark.parametrize("in_run", [False, True])
def test_retry_takes_the_present_terms_and_says_what_differs(planner, in_run):
    planner.configure(repository=FIRST)
    name = "p-1.t" if in_run else "t"
    planner.start_run(StepRule(id="t", team="a", spec=task_spec())) if in_run else planner.dispatch()
    planner.end_attempt(name, "displaced")
    planner.end_job(Shelve, Shelved(), name)
    planner.configure(repository=LATER)

    said = planner.submit(Retry(name))

    assert "the target was main, and is now release;" in said
    assert "verify was `test '{{ task.branch }}'`, and is now unset" in said
    assert "tiered.max_files was 20, and is now 99" in said
    assert (planner.task(name).terms.target.branch, planner.task(name).change.requires.verify) == ("release", False)


@pytest.mark.parametrize(
    ("at_dispatch", "later", "used"),
    [("required", "off", "required"), ("auto", "off", "auto"), ("off", "required", "required")],
)
def test_an_edit_can_tighten_the_sandbox_and_not_loosen_it(planner, at_dispatch, later, used):
    planner.configure(teams={"a": {"command": ["agent"], "sandbox": at_dispatch}})
    planner.submit(Pause())
    planner.dispatch()
    planner.configure(teams={"a": {"command": ["agent"], "sandbox": later}})

    planner.submit(Pause(paused=False))

    assert planner.task().last_attempt.settings.sandbox == used


def test_only_a_steps_text_has_placeholders(planner):
    planner.dispatch()
    planner.start_run(StepRule(id="s", team="a", spec=task_spec()))

    assert [planner.task(name).filled_text("{{ task.id }}") for name in ("t", "p-1.s")] == ["{{ task.id }}", "p-1.s"]


def test_retry_is_refused_while_the_team_is_missing(planner):
    planner.submit(Pause())
    planner.dispatch(policy=None)
    planner.configure(teams={"renamed": {"command": ["agent"]}})
    planner.submit(Pause(paused=False))
    assert planner.state() == "escalated"

    with pytest.raises(Refused, match="retry with --team"):
        planner.submit(Retry("t"))
    planner.submit(Retry("t", team="renamed"))

    assert planner.task().team == "renamed"
