"""An error holds the record that it is about, and no other."""

from reconciler.checks.model.jobs import Verify
from reconciler.config.compiled import GateRule, StepRule
from reconciler.core.effects import AbandonedJob, Archived, EndJob
from reconciler.core.problems import isolated
from reconciler.core.workspace import Problem
from reconciler.engine.planner import owed_effects
from reconciler.errors import Refused
from reconciler.merge.model.change import Change
from reconciler.people.controllers.decisions import Cancel, Pause
from reconciler.people.model.promise import ForeignView, Promise
from reconciler.pipelines.model.run import Check, Gate, Run
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.effects import Drive
from reconciler.tasks.model.preparation import Prepare, Prepared
from reconciler.tasks.model.report import Report
from reconciler.tasks.model.task import Task
from tests.support.planner import task_spec


def test_an_unreadable_upstream_holds_its_dependant_alone_until_it_can_be_read(planner):
    planner.dispatch("up", policy=None)
    planner.end_attempt("up")
    planner.submit(Pause())
    planner.dispatch("down", after=("up",))
    planner.dispatch("same-team")
    planner.dispatch("other-team", team="b")
    planner.answers[Archived, "task/up"] = Refused("up.json is damaged")

    planner.submit(Pause(paused=False))

    assert [planner.state(name) for name in ("down", "same-team", "other-team")] == ["queued", "starting", "starting"]
    assert planner.told("problem") == ["task down cannot go on: up.json is damaged"]
    assert planner.waits_for("down") == "up.json is damaged"

    planner.answers.clear()
    planner.settle()
    assert (planner.state("down"), planner.store.records.of(Problem)) == ("starting", [])


def test_an_upstream_that_is_not_on_record_releases_nobody(planner):
    planner.dispatch("up", policy=None)
    planner.submit(Pause())
    planner.dispatch("down", after=("up",))
    planner.end_attempt("up")
    del planner.store.retired[Task, "up"]

    planner.submit(Pause(paused=False))

    assert (planner.state("down"), planner.task("down").attempt) == ("escalated", 0)


def test_a_preparation_that_made_no_clone_starts_nothing(planner):
    planner.dispatch()

    planner.end_job(Prepare, Prepared())

    assert planner.state() == "starting"
    assert not [effect for effect in planner.owed if isinstance(effect, Drive)]
    assert ["starts only in a clone" in text for text in planner.told("problem")] == [True]


def test_no_later_controller_acts_on_a_task_for_which_an_earlier_one_raised(planner):
    planner.dispatch()
    planner.dispatch("other")
    world, reached = planner.world(), []

    def fail(world, attempt):
        world.update(attempt, reserved=1)
        raise KeyError("a fault")

    isolated(world, world.records.need(Attempt, "t@1"), fail)
    for record in (*world.records.of(Task), *world.records.of(Change)):
        isolated(world, record, lambda _, record: reached.append(record.id))

    assert reached == ["other", "other"]
    assert world.records.need(Attempt, "t@1").reserved == 1000


def test_what_follows_from_an_outcome_is_tried_again_if_any_of_it_raises(planner):
    planner.start_run(StepRule(id="s", team="a", spec=task_spec(None)))
    planner.answers[ForeignView, ""] = OSError("pending-actions.json cannot be read")

    planner.end_attempt("p-1.s", report=Report(status="ok", followups=("ship it",)))
    assert (planner.state("p-1.s"), planner.told("completion")) == ("ledgered", [])

    planner.answers.clear()
    planner.settle()
    assert [promise.description for promise in planner.store.records.of(Promise)] == ["ship it"]
    assert (len(planner.told("completion")), planner.store.find(Run, "p-1").state) == (1, "succeeded")


def test_a_step_that_is_retried_while_its_gate_is_being_dropped_goes_on(planner):
    gate = GateRule(id="g", check=("check",))
    planner.start_run(StepRule(id="s", team="a", spec=task_spec(None), gates=("g",)), gates=(gate,))
    planner.submit(Cancel("p-1.s"), settle=False)
    planner.run_pass()
    assert planner.store.find(Gate, "p-1.g").state == "dropped"
    assert [job.owner for job in planner.store.records.of(AbandonedJob)] == ["p-1.g"]

    planner.submit(Retry("p-1.s"))
    planner.end_job(Check, name="p-1.g")

    assert planner.state("p-1.s") == "starting"


def test_a_cancelled_task_owes_nothing_more_until_its_abandoned_job_has_ended(planner):
    planner.configure(repository={"verify": [["suite"]]})
    planner.dispatch()
    planner.work()
    planner.integrate()
    check = planner.job(Verify)

    planner.submit(Cancel("t"), settle=False)
    for _ in range(3):
        planner.run_pass()
    [(_, ending)] = owed_effects(planner.world())
    assert (type(ending), ending.job, ending.force) == (EndJob, check.key, False)

    planner.settle()
    planner.finish_shelving()
    assert (planner.state(), planner.store.records.of(AbandonedJob)) == ("cancelled", [])
