from reconciler.model.change_jobs import Checked, Verify
from reconciler.model.evidence import CheckRun
from reconciler.model.tip import CheckTip, TipChecked


def test_a_target_that_fails_for_want_of_a_host_is_checked_again_once_that_is_listed(planner):
    def tip_check():
        [job] = [job for job in planner.owed if isinstance(job, CheckTip)]
        return job

    def end_tip_check(*checks):
        name = tip_check().key.partition("@")[0]
        planner.end_job(CheckTip, TipChecked(commit="tip", found=Checked(checks=checks)), name)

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

    assert (tip_check().unless, tip_check().task.last_attempt.settings.hosts) == (None, ("index.test",))
    end_tip_check()
    planner.integrate()
    settings = planner.job(Verify).task.last_attempt.settings
    assert (settings.hosts, settings.sandbox) == (("index.test",), "strict")
