"""Whose fault a failure is can still be settled when the times on record lie in the future."""

import pytest

from reconciler.checks.model.baseline import BaselineChecked, CheckBaseline
from reconciler.checks.model.evidence import CheckRun
from reconciler.checks.model.jobs import Checked


def tip_checks(planner):
    return [job for job in planner.owed if isinstance(job, CheckBaseline)]


def end_tip_check(planner, failure=None):
    [job] = tip_checks(planner)
    run = CheckRun(stage="verify", tree="tip", command="test", exit_code=int(bool(failure)), failure=failure)
    planner.end_job(
        CheckBaseline, BaselineChecked(commit="tip", found=Checked(checks=(run,))), job.key.partition("@")[0]
    )


@pytest.fixture
def suspect(planner):
    planner.configure(repository={"verify": [["test"]]})
    planner.dispatch()
    planner.work()
    planner.integrate()
    planner.verify(failure="`test` exited 1")


def test_one_pass_of_the_target_is_enough(planner, suspect):
    planner.set_clock_back(3600)

    end_tip_check(planner)

    assert (tip_checks(planner), planner.task().round.failures) == ([], 1)


def test_a_failing_target_is_run_again_without_waiting_for_the_clock(planner, suspect):
    end_tip_check(planner, "`test` exited 1")

    planner.set_clock_back(3600)
    planner.now += 2
    planner.settle()

    assert [job.skip_commit for job in tip_checks(planner)] == [None]
