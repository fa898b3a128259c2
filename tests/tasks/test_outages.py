"""What is no fault of the agent's spends none of its attempts."""

from types import SimpleNamespace

import pytest

from reconciler.cli.doctor.workspace import check_teams
from reconciler.tasks.controllers.budgets import today
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.preparation import Prepare, Prepared
from reconciler.tasks.model.report import OUTAGES, AttemptStatus


@pytest.fixture
def team(planner):
    def configure(**more):
        teams = {"a": {"command": ["agent"], "slots": 9} | more, "b": {"command": ["agent"], "slots": 9}}
        planner.configure(teams=teams, limits={"attempts_per_step": 1, "retry_delay_seconds": 10})

    configure()
    return configure


def wait_out_rest(planner):
    """Gives its length."""
    (rest,) = planner.world().workspace.resting.values()
    rest_s = rest.until - planner.now
    planner.now += rest_s
    planner.settle()
    return rest_s


@pytest.mark.parametrize("cause", [cause for cause in OUTAGES if cause not in ("no_remote", "no_service")])
def test_the_team_rests_longer_each_time_with_one_notice_and_then_goes_on(planner, team, cause):
    for name in ("t", "u"):
        planner.dispatch(name, policy=None)
    rests = []
    for _ in range(9):
        for name in ("t", "u"):
            planner.end_attempt(name, cause)
        assert "it rests until" in planner.waits_for("t")
        rests.append(wait_out_rest(planner))
    for name in ("t", "u"):
        planner.end_attempt(name)

    assert rests == [10, 20, 40, 80, 160, 320, 640, 900, 900]
    assert (planner.state("t"), planner.state("u"), len(planner.told("outage"))) == ("done", "done", 1)
    assert planner.world().workspace.resting == {}


def test_a_service_holds_only_its_tasks_and_retry_gives_them_the_edited_one(planner, team):
    planner.configure(repository={"services": {"db": {"command": ["typo"], "ready": ["ping"]}}})
    planner.dispatch()
    planner.end_attempt(cause="no_service")
    planner.dispatch("other", policy=None)
    assert (planner.state("t"), planner.state("other"), len(planner.told("outage"))) == ("queued", "starting", 1)

    planner.configure(repository={"services": {"db": {"command": ["db"], "ready": ["ping"]}}})
    assert "services was db: `typo`" in planner.submit(Retry("t"))

    assert (planner.state("t"), planner.task().sandbox.services["db"].command) == ("starting", ("db",))


def test_the_fallback_stands_in_while_the_team_rests(planner, team):
    team(fallback="b")
    planner.dispatch(policy=None)
    planner.end_attempt(cause="outage")
    assert planner.task().last_attempt.team == "b"

    wait_out_rest(planner)
    planner.dispatch("next", policy=None)
    assert planner.task("next").last_attempt.team == "a"


def test_an_outage_that_lasts_for_hours_asks_a_person(planner, team):
    planner.dispatch(policy=None)
    began = planner.now
    for _ in range(30):
        planner.end_attempt(cause="outage")
        if planner.state() != "queued":
            break
        wait_out_rest(planner)

    assert (planner.state(), "reconcile retry t" in str(planner.task().reason)) == ("escalated", True)
    assert 3 * 3600 < planner.now - began <= 3 * 3600 + 900


def test_a_failure_on_each_side_of_a_nights_sleep_is_no_long_outage(planner, team):
    planner.dispatch(policy=None)
    planner.end_attempt(cause="outage")
    planner.now += 8 * 3600
    planner.settle()
    planner.end_attempt(cause="outage")
    assert planner.state() == "queued"


@pytest.mark.parametrize("cause", ["outage", "usage_limit"])
@pytest.mark.parametrize(("replied", "tokens"), [(False, 0), (True, 6000)])
def test_time_spent_waiting_is_not_charged_and_time_at_work_is(planner, team, cause, replied, tokens):
    planner.dispatch(policy=None)
    planner.end_job(Prepare, Prepared())
    planner.statuses["t@1"] = AttemptStatus(phase="running", ran_s=120)
    planner.settle()
    assert planner.task().usage.estimated == 4000

    planner.end_attempt(cause=cause, ran_s=180, replied=replied)

    assert planner.task().usage.tokens == today(planner.world()).usage.estimated == tokens


def test_doctor_fails_while_tasks_wait_for_a_login(planner):
    planner.dispatch(policy=None)
    planner.end_attempt(cause="authentication")

    [found] = check_teams(SimpleNamespace(look=planner.world))

    assert (found.name, found.status) == ("team a", "error")
    assert "is not logged in" in found.detail
    assert "reconcile resume" in found.fix
