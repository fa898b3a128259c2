import pytest

from reconciler.checks.model.baseline import BaselineChecked, CheckBaseline
from reconciler.checks.model.evidence import CheckRun
from reconciler.checks.model.jobs import Checked, Verify
from reconciler.merge.model.jobs import Land, TargetMoved
from reconciler.people.controllers.attention import needs_you

UNLIKE = {"a": {"command": ["agent"]}, "b": {"command": ["agent"], "env": ["DATABASE"]}}


def test_a_target_that_fails_for_want_of_a_host_is_checked_again_once_that_is_listed(planner):
    def tip_check():
        [job] = [job for job in planner.owed if isinstance(job, CheckBaseline)]
        return job

    def end_tip_check(*checks):
        name = tip_check().key.partition("@")[0]
        planner.end_job(CheckBaseline, BaselineChecked(commit="tip", found=Checked(checks=checks)), name)

    team = {"command": ["agent"], "sandbox": "strict"}
    planner.configure(teams={"a": team}, repository={"verify": [["test"]]})
    planner.dispatch()
    planner.work()
    planner.integrate()
    planner.verify(failure="refused")
    end_tip_check(CheckRun(stage="verify", tree="tip", command="test", exit_code=1, failure="refused"))
    assert planner.state() == "blocked"

    planner.configure(teams={"a": team | {"hosts": ["index.test"], "sandbox": "off"}})
    planner.settle()

    assert (tip_check().skip_commit, tip_check().environment.sandbox.settings.hosts) == (None, ("index.test",))
    end_tip_check()
    planner.integrate()
    settings = planner.job(Verify).check.environment.sandbox.settings
    assert (settings.hosts, settings.sandbox) == (("index.test",), "strict")


def _block_on_red_tip(planner, name, team="a"):
    planner.dispatch(name, team=team)
    planner.work(name)
    planner.integrate(name)
    planner.verify(name, failure="refused")
    red = Checked(checks=(CheckRun(stage="verify", tree="tip", command="test", exit_code=1, failure="refused"),))
    for job in [job for job in planner.owed if isinstance(job, CheckBaseline)]:
        planner.end_job(CheckBaseline, BaselineChecked(commit="tip", found=red), job.key.partition("@")[0])
    assert planner.state(name) == "blocked"


@pytest.mark.parametrize(("ignored", "team"), [([".env.test"], "a"), ([], "b")], ids=["lent files", "another team"])
def test_a_pass_with_more_within_reach_does_not_clear_the_target_for_a_task_with_less(planner, ignored, team):
    planner.configure(teams=UNLIKE, repository={"verify": [["test"]]})
    _block_on_red_tip(planner, "t")
    planner.configure(teams=UNLIKE, repository={"verify": [["test"]], "include_ignored": ignored})
    planner.now += 0.1

    planner.dispatch("other", team=team)
    planner.work("other")
    planner.integrate("other")
    planner.verify("other")
    planner.end_job(Land, TargetMoved(commit="other-merge"), "other")

    assert (planner.state("other"), planner.state()) == ("shelving", "blocked")
    [need] = needs_you(planner.world())
    assert ("`reconcile retry t --checks-only`" in need.action) == bool(ignored)


def test_a_target_that_fails_for_two_unlike_teams_is_told_once(planner):
    planner.configure(teams=UNLIKE, repository={"verify": [["test"]]})

    _block_on_red_tip(planner, "t")
    _block_on_red_tip(planner, "other", "b")

    assert len([text for text in planner.told("problem") if "fails by itself" in text]) == 1
