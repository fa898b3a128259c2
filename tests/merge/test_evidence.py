"""What follows from a change's evidence: its level, its findings, and the runs with the target's tests."""

import pytest

from reconciler.checks.model.baseline import BaselineChecked, CheckBaseline
from reconciler.checks.model.evidence import CheckRun, Comparison, Diffstat, Finding, TestEvidence
from reconciler.checks.model.jobs import Checked, Verify
from reconciler.config.values import replace
from reconciler.core.effects import EffectResult
from reconciler.merge.model.change import OnBranch
from reconciler.merge.model.jobs import (
    Integrate,
    Integrated,
    Land,
    ReviewVerdict,
    ReviewVerdictOf,
    Shelve,
    Shelved,
    Snapshot,
    Snapshotted,
    TargetMoved,
)
from reconciler.people.controllers.decisions import Decide
from reconciler.tasks.model.preparation import Gather
from reconciler.tasks.model.report import Report
from tests.support.planner import PROVEN


def _run(failure=None, stage="verify", **fields):
    return CheckRun(stage=stage, tree="t-tree", command="test", exit_code=int(bool(failure)), failure=failure, **fields)


def _verified(planner, *runs, tests=PROVEN, facts=None, **terms):
    planner.dispatch(verify=(("test",),), **terms)
    planner.work(**facts or {})
    planner.integrate()
    planner.end_job(Verify, Checked(checks=runs, tests={"t-merge": tests}))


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


_SOME_WORK = Comparison(tree="t-tree", diffstat=Diffstat(files=1))
_UNPROVEN = TestEvidence(why_unproven="its tests also pass without the rest of the change")
_STUB = Finding(rule="stub", path="src/a", line=3, text="is a stub")
_LEFTOVER = Finding(rule="leftover", path="src/a.bak", text="is a backup", mendable=True)


@pytest.mark.parametrize(
    ("repository", "terms", "tests", "facts", "state"),
    [
        ({}, {}, PROVEN, {}, "landing"),
        ({}, {}, _UNPROVEN, {}, "awaiting_approval"),
        ({}, {}, _UNPROVEN, {"may_hold_a_test": False}, "awaiting_approval"),
        ({}, {}, _UNPROVEN, {"needs_no_proof": True}, "landing"),
        ({}, {}, PROVEN, {"findings": (_STUB,)}, "awaiting_approval"),
        ({}, {}, replace(PROVEN, findings=(_STUB,)), {}, "awaiting_approval"),
        ({"tiered": {"min_evidence": "passing"}}, {}, _UNPROVEN, {}, "landing"),
        ({"tiered": {"min_evidence": "passing"}}, {}, _UNPROVEN, {"findings": (_STUB,)}, "awaiting_approval"),
        ({}, {"policy": "auto"}, _UNPROVEN, {"findings": (_STUB,)}, "landing"),
        ({}, {"prove": True}, PROVEN, {}, "landing"),
        ({}, {"prove": True}, _UNPROVEN, {}, "starting"),
        ({"prove": True}, {}, _UNPROVEN, {}, "starting"),
        ({"prove": True}, {}, _UNPROVEN, {"needs_no_proof": True}, "landing"),
        ({"prove": True}, {"prove": False}, _UNPROVEN, {}, "awaiting_approval"),
        ({"review": {"team": "b"}}, {}, PROVEN, {}, "reviewing"),
        ({"review": {"team": "b"}}, {"skips_review": True}, PROVEN, {}, "landing"),
    ],
)
def test_where_a_change_goes_on_its_evidence(planner, repository, terms, tests, facts, state):
    planner.configure(repository=repository)

    _verified(planner, _run(), tests=tests, facts=facts, **{"policy": "tiered"} | terms)

    assert planner.state() == state


def test_a_reviewers_doubt_asks_although_it_approves(planner):
    planner.configure(repository={"review": {"team": "b"}})
    planner.answers[ReviewVerdictOf, "t.review-1"] = ReviewVerdict(verdict="approve", doubts=("is 0 handled?",))
    _verified(planner, _run(), policy="tiered")

    planner.end_attempt("t.review-1")
    planner.finish_shelving("t.review-1")

    assert "its reviewer approved, with a doubt: is 0 handled?" in planner.told("approval")[0]


@pytest.mark.parametrize("cause", ["error_crash", "timeout", "budget"])
def test_the_earlier_change_stands_if_its_agent_fails_to_mend_it(planner, cause):
    planner.configure(limits={"attempts_per_step": 1})
    _verified(planner, _run(), facts={"findings": (_LEFTOVER,)}, policy="tiered")
    assert (planner.state(), planner.task().round.failures) == ("starting", 0)

    planner.end_attempt(cause=cause)

    assert (planner.job(Gather).handover.commit, planner.task().round.failures) == ("t-commit", 0)


def test_a_failures_notice_quotes_the_lines_that_matter(planner):
    planner.configure(limits={"attempts_per_step": 1})
    _verified(planner, _run("it failed", excerpt=("FAIL: a", "5 != 4")))
    planner.end_job(Shelve, Shelved())

    assert planner.told("failure")[0].endswith("\n> FAIL: a\n> 5 != 4\nAll of it: `reconcile logs t --checks`")


def test_a_commits_message_covers_the_work_and_not_only_its_mending(planner):
    planner.dispatch(verify=(("test",),), title="Add tax")
    planner.end_attempt(report=Report(summary="Added the tax.", commit_message="Add tax to the total"))
    planner.end_job(Snapshot, Snapshotted(comparison=_SOME_WORK, saved=OnBranch(branch="b", commit="c")))
    planner.end_job(Integrate, Integrated(target_sha="tip", conflicts=("CHANGES.md",)))

    planner.end_attempt(report=Report(summary="Resolved the conflict.", commit_message="Resolve a conflict"))

    assert planner.job(Snapshot).work.text.proposed == "Add tax to the total"
    assert planner.task().summary == "Added the tax. Resolved the conflict."


def test_a_red_target_names_the_landing_that_it_ends_in_and_is_not_run_again_once_a_change_mends_it(planner):
    planner.configure(repository={"verify": [["test"]]})

    def verify(name, failure=None):
        planner.dispatch(name)
        planner.work(name)
        planner.integrate(name)
        planner.verify(name, failure)

    verify("first")
    planner.end_job(Land, TargetMoved(commit="tip"), "first")
    planner.now += 1
    verify("held", "it failed")
    [check] = [job for job in planner.owed if isinstance(job, CheckBaseline)]
    red = BaselineChecked(commit="tip", landed_by="first", found=Checked(checks=(_run("it failed"),)))
    planner.results[check.key] = EffectResult(value=red)
    planner.settle()
    assert "That commit is the landing of first; `reconcile revert first`" in planner.told("problem")[0]

    planner.now += 0.5
    verify("mender")
    planner.end_job(Land, TargetMoved(commit="mended"), "mender")
    assert planner.state("held") == "integrating"
    assert not [job for job in planner.owed if isinstance(job, CheckBaseline)]
