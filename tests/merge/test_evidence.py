"""What follows from the runs with the target's tests, and with a change's tests alone."""

import pytest

from reconciler.checks.model.evidence import CheckRun
from reconciler.checks.model.jobs import Checked, Verify
from reconciler.merge.model.jobs import Land, Shelve, Shelved, TargetMoved
from reconciler.people.controllers.decisions import Decide


def _run(failure=None, stage="verify", **fields):
    return CheckRun(stage=stage, tree="t-tree", command="test", exit_code=int(bool(failure)), failure=failure, **fields)


def _verified(planner, *runs, **terms):
    planner.dispatch(verify=(("test",),), **terms)
    planner.work()
    planner.integrate()
    planner.end_job(Verify, Checked(checks=runs))


@pytest.mark.parametrize("policy", ["tiered", "manual", "auto", "none"])
def test_passing_only_with_its_own_tests_is_said_under_every_policy(planner, policy):
    second = _run("it failed", variant="targets_tests", restored="tests/a", excerpt=("FAIL: a",))
    _verified(planner, _run(), second, policy=policy)

    if policy in ("tiered", "manual"):
        assert "with the target's, it failed\n> FAIL: a" in planner.told("approval")[0]
        planner.submit(Decide("t", approved=True))
        planner.integrate()
    if policy != "none":
        planner.end_job(Land, TargetMoved(commit="c"))

    assert str(planner.task().reason).count("passes only with its own version of tests/a") == 1


@pytest.mark.parametrize(
    ("alone", "state", "said"),
    [
        ([_run("it failed", variant="tests_alone")], "landing", ""),
        ([_run(variant="tests_alone")], "starting", "also pass without the rest"),
        ([_run("no network", "setup", variant="tests_alone")], "starting", "could not be run"),
        ([], "starting", "no test"),
    ],
)
def test_proof_needs_tests_that_fail_without_the_change(planner, alone, state, said):
    _verified(planner, _run(), *alone, prove=True)

    failure = planner.task().attempts[0].failure
    assert planner.state() == state
    assert said in failure.detail if said else failure is None


def test_a_failures_notice_quotes_the_lines_that_matter(planner):
    planner.configure(limits={"attempts_per_step": 1})
    _verified(planner, _run("it failed", excerpt=("FAIL: a", "5 != 4")))
    planner.end_job(Shelve, Shelved())

    assert planner.told("failure")[0].endswith("\n> FAIL: a\n> 5 != 4\nAll of it: `reconcile logs t --checks`")
