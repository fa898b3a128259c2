import pytest

from reconciler.config.compiled import Ceiling, Scope, StepRule, TaskFile
from reconciler.errors import Refused
from reconciler.people.controllers.attention import needs_you
from reconciler.people.controllers.decisions import Cancel, Decide
from reconciler.people.controllers.stepping_in.revision import Revise
from reconciler.people.controllers.stepping_in.takeover import Resolve
from reconciler.pipelines.model.plan import CheckPlan, PlanChecked
from reconciler.pipelines.model.run import Run, Step
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.report import Report
from tests.support.planner import PROMPT, task_spec

PLANNER = "p-1.plan"
PLAN = PlanChecked(
    tasks=tuple(
        TaskFile(id=name, spec=task_spec(None, title=name.upper()), text=PROMPT, team="b", depends_on=tuple(needs))
        for name, needs in (("x", ""), ("y", "x"), ("z", ""))
    )
)


def start(planner, found=PLAN, approval=True, **status):
    ceiling = Ceiling(teams=("b",), max_tasks=5, scope=Scope(paths=("src/**",), merge_policy="auto"), approval=approval)
    plan = StepRule(id="plan", team="a", spec=task_spec(None, spawns=ceiling))
    planner.start_run(plan, StepRule(id="last", team="a", spec=task_spec(None), needs=("plan",)))
    write(planner, found, **status)


def write(planner, found=PLAN, **status):
    planner.end_attempt(PLANNER, **status)
    planner.end_job(CheckPlan, found, PLANNER)


def steps(planner):
    run = planner.store.find(Run, "p-1")
    return {name: planner.store.find(Step, run.part(name)).shown_state for name in run.steps}


def finish(planner, *names):
    for name in names:
        planner.end_attempt(f"p-1.{name}")


def test_nothing_starts_until_the_plan_is_approved_and_the_step_ends_after_its_tasks(planner):
    start(planner)
    assert (planner.state(PLANNER), list(steps(planner))) == ("awaiting_approval", ["plan", "last"])
    assert planner.told("approval")[0].splitlines()[1:] == ["1. x: X [b]", "1. z: Z [b]", "2. y (after x): Y [b]"]
    assert [need.id for need in needs_you(planner.world())] == [PLANNER]
    planner.submit(Decide(PLANNER, True), by="kim")
    with pytest.raises(Refused, match="not waiting"):
        planner.submit(Decide(PLANNER, True), by="kim")
    assert planner.task("p-1.plan.x").budget == "p-1"
    finish(planner, "plan.x", "plan.z")
    assert (steps(planner)["plan"], steps(planner)["last"]) == ("running", "pending")
    finish(planner, "plan.y", "last")
    assert planner.store.find(Run, "p-1").reason.detail == "5 steps succeeded"


def test_findings_go_back_to_the_planner_until_its_attempts_are_spent(planner):
    planner.configure(limits={"retry_delay_seconds": 0, "attempts_per_step": 2})
    start(planner, PlanChecked(findings=("too wide",)))
    assert planner.task(PLANNER).attempt == 2
    write(planner, PlanChecked(findings=("too wide",)))
    assert steps(planner) == {"plan": "failed", "last": "skipped"}


def test_a_revised_or_rejected_plan_is_asked_about_again(planner):
    start(planner)
    planner.submit(Revise(PLANNER, "Fewer, please."), by="kim")
    write(planner, PlanChecked(tasks=PLAN.tasks[:1]))
    planner.submit(Decide(PLANNER, False), by="kim")
    assert steps(planner) == {"plan": "failed", "last": "skipped"}
    planner.submit(Retry("p-1"), by="kim")
    write(planner, PlanChecked(tasks=PLAN.tasks[:1]))
    planner.submit(Decide(PLANNER, True), by="kim")
    assert list(steps(planner)) == ["plan", "last", "plan.x"]


def test_a_planners_own_warning_asks_even_where_no_approval_is_needed(planner):
    start(planner, approval=False, report=Report(relay_hints=("needs_review",)))
    assert planner.state(PLANNER) == "awaiting_approval"


def test_an_empty_plan_asks_nobody(planner):
    start(planner, PlanChecked())
    assert steps(planner) == {"plan": "succeeded", "last": "running"}


def test_a_plan_that_comes_back_empty_is_shown_to_whoever_sent_it_back(planner):
    start(planner)
    planner.submit(Revise(PLANNER, "Fewer, please."), by="kim")
    write(planner, PlanChecked())
    assert planner.state(PLANNER) == "awaiting_approval"
    planner.submit(Decide(PLANNER, True), by="kim")
    assert steps(planner) == {"plan": "succeeded", "last": "running"}


@pytest.mark.parametrize("retried", ["p-1", PLANNER, "p-1.plan.x"])
def test_a_retry_repeats_the_failed_child_and_neither_the_planner_nor_the_rest(planner, retried):
    planner.configure(limits={"attempts_per_step": 1})
    start(planner, approval=False)
    finish(planner, "plan.z")
    planner.end_attempt("p-1.plan.x", cause="error_crash")
    assert list(steps(planner).values()) == ["failed", "skipped", "failed", "skipped", "succeeded"]
    planner.submit(Retry(retried), by="kim")
    finish(planner, "plan.x", "plan.y", "last")
    assert set(steps(planner).values()) == {"succeeded"}
    assert (planner.task(PLANNER).attempt, planner.task("p-1.plan.z").attempt) == (1, 1)


@pytest.mark.parametrize("cancelled", ["p-1", PLANNER])
def test_a_cancel_reaches_the_children_and_a_retry_brings_them_back(planner, cancelled):
    start(planner, approval=False)
    planner.submit(Cancel(cancelled), by="kim")
    assert {state for name, state in steps(planner).items() if name != "last"} == {"cancelled"}
    planner.submit(Retry("p-1"), by="kim")
    finish(planner, "plan.x", "plan.y", "plan.z", "last")
    assert planner.store.find(Run, "p-1").state == "succeeded"


def test_a_cancel_just_after_the_approval_starts_nothing(planner):
    start(planner)
    planner.submit(Decide(PLANNER, True), by="kim", settle=False)
    planner.submit(Cancel("p-1"), by="kim")
    assert (planner.store.find(Run, "p-1").state, planner.task("p-1.plan.x")) == ("cancelled", None)


@pytest.mark.parametrize(("stepping_in", "state"), [(Cancel, "cancelled"), (Resolve, "succeeded")])
def test_a_plan_that_was_never_approved_never_starts(planner, stepping_in, state):
    start(planner)
    planner.submit(stepping_in(PLANNER))
    assert (steps(planner)["plan"], len(steps(planner))) == (state, 2)
