"""A cancellation holds through steady progress, and is refused once the work has stopped or somebody has stepped in."""

import pytest

from reconciler.config.compiled import GateRule, StepRule
from reconciler.errors import Refused
from reconciler.people.controllers.decisions import Cancel, Decide
from reconciler.people.controllers.explain import subject
from reconciler.people.controllers.fingerprints import fingerprint_of
from reconciler.people.controllers.stepping_in.questions import AnswerQuestion
from reconciler.people.controllers.stepping_in.takeover import Take
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.report import Report
from tests.support.planner import task_spec


def cancel_as_seen(planner, name="t"):
    """Look at the work now, and give what cancels it later."""
    world = planner.world()
    seen = fingerprint_of(world, subject(world, name))
    return lambda: planner.submit(Cancel(name), fingerprint=seen)


def ask(planner, name):
    planner.end_attempt(name, report=Report(status="needs_input", question="Won or dollars?"))


def answer(planner, name):
    ask(planner, name)
    planner.submit(AnswerQuestion(name, "won"), by="kim")


def await_approval(planner, name):
    planner.work(name)
    planner.integrate(name)
    assert planner.state(name) == "awaiting_approval"


def approve(planner, name):
    await_approval(planner, name)
    planner.submit(Decide(name, True), by="kim")


def take(planner, name):
    ask(planner, name)
    planner.submit(Take(name), by="kim")


def test_a_task_is_cancelled_however_far_it_has_got_by_itself(planner):
    planner.dispatch("first", policy=None)
    planner.dispatch(after=("first",))
    queued = cancel_as_seen(planner)
    planner.end_attempt("first")
    planner.end_attempt(cause="error_crash")
    planner.end_attempt()

    assert (planner.task().attempt, planner.state()) == (2, "checking")
    assert queued() == "Cancelling t."


@pytest.mark.parametrize("turn", [ask, answer, await_approval, approve, take])
def test_neither_a_task_nor_its_run_is_cancelled_after_a_turn_that_was_not_seen(planner, turn):
    planner.start_run(StepRule(id="a", team="a", spec=task_spec("manual")))
    stale = [cancel_as_seen(planner, name) for name in ("p-1", "p-1.a")]
    turn(planner, "p-1.a")

    for request in stale:
        with pytest.raises(Refused, match="has changed since you looked"):
            request()
    assert cancel_as_seen(planner, "p-1")() == "Cancelling p-1."


def test_a_stale_cancel_neither_dismisses_an_escalation_nor_stops_the_retry(planner):
    planner.configure(limits={"questions_per_task": 1})
    planner.dispatch(policy=None)
    answer(planner, "t")
    stale = cancel_as_seen(planner)
    ask(planner, "t")
    assert planner.state() == "escalated"

    with pytest.raises(Refused, match="has changed"):
        stale()
    planner.submit(Retry("t"), by="kim")
    with pytest.raises(Refused, match="has changed"):
        stale()


def test_a_run_is_cancelled_while_its_steps_go_by_but_not_past_a_gate(planner):
    def step(name, **more):
        return StepRule(id=name, team="a", spec=task_spec(None), **more)

    steps = step("a"), step("b", needs=("a",)), step("c", needs=("b",), gates=("ok",))
    for _ in range(2):
        planner.start_run(*steps, gates=(GateRule(id="ok", approval="each_run"),))
    first, second = (cancel_as_seen(planner, name) for name in ("p-1", "p-2"))
    for name in ("p-1.a", "p-2.a", "p-2.b"):
        planner.end_attempt(name)
    planner.submit(Decide("p-2.ok", True), by="kim")

    assert first() == "Cancelling p-1."
    with pytest.raises(Refused, match="has changed"):
        second()
