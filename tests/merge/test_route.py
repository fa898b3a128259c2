"""Where a change goes, by its policy and its evidence."""

import pytest

from reconciler.checks.model.jobs import Checked, ProbeFirst, Verify
from reconciler.config.compiled import Review
from reconciler.core.effects import Job
from reconciler.errors import Refused
from reconciler.merge.model.change import Blocker
from reconciler.merge.model.jobs import Integrate, Integrated, Land, TargetMoved
from reconciler.merge.model.queue import MergeQueue
from reconciler.people.controllers.decisions import Decide
from reconciler.people.model.input_request import Answer, InputRequest

VERIFY = (("test",),)


@pytest.mark.parametrize(
    ("policy", "files", "review", "state"),
    [
        ("auto", 99, None, "landing"),
        ("tiered", 20, None, "landing"),
        ("tiered", 21, None, "awaiting_approval"),
        ("manual", 1, None, "awaiting_approval"),
        ("pr", 99, None, "publishing"),
        ("none", 99, None, "shelving"),
        ("auto", 1, "b", "reviewing"),
        ("manual", 1, "b", "reviewing"),
        ("auto", 1, "a", "awaiting_approval"),
        ("pr", 1, "a", "awaiting_approval"),
    ],
)
def test_what_follows_verification(planner, policy, files, review, state):
    planner.dispatch(policy=policy, verify=VERIFY, review=review and Review(team=review, rounds=2))
    planner.work(files=files)
    planner.integrate()
    assert planner.state() == "verifying"

    planner.verify()

    assert planner.state() == state


@pytest.mark.parametrize(("merged_tree", "state"), [("t-tree", "landing"), ("with newer commits", "verifying")])
def test_an_approved_change_is_verified_again_only_if_its_tree_differs(planner, merged_tree, state):
    planner.dispatch(policy="manual", verify=VERIFY)
    planner.work()
    planner.integrate()
    planner.verify()

    planner.submit(Decide("t", approved=True))
    planner.integrate(tree=merged_tree)

    assert planner.state() == state


@pytest.mark.parametrize(
    ("job", "failure", "state", "spent"),
    [
        (Integrate, {"error": "the remote is down"}, "blocked", 0),
        (Integrate, {"error": "was interrupted", "lost": True}, "integrating", 0),
        (Integrate, {"value": {"patch": {}}}, "integrating", 0),
        (Integrate, {"value": None}, "integrating", 0),
        (Integrate, {"value": Integrated(target_sha="new", conflicts=("src/a",))}, "starting", 0),
        (Verify, {"error": "no space left"}, "shelving", 0),
        (Verify, {"value": Checked()}, "shelving", 0),
        (Verify, {"value": Checked(blocker=Blocker(text="no worker"))}, "blocked", 0),
    ],
)
def test_only_the_works_own_fault_costs_an_attempt(planner, job, failure, state, spent):
    planner.dispatch(verify=VERIFY)
    planner.work()
    if job is Verify:
        planner.integrate()
    first = planner.job(job).key

    planner.end_job(job, **failure)

    assert (planner.state(), planner.task().round.failures) == (state, spent)
    assert first not in [effect.key for effect in planner.owed]


def test_a_job_that_is_always_killed_gives_up_the_turn_with_one_notice(planner):
    planner.dispatch(verify=VERIFY)
    planner.work()
    for _ in range(10):
        planner.end_job(Integrate, error="was interrupted", lost=True)

    assert planner.state() == "blocked"
    assert ["killed 10 times" in text for text in planner.told("problem")] == [True]


def test_each_target_has_its_own_queue_in_order_of_arrival(planner):
    for name in ("first", "second", "third"):
        planner.dispatch(name)
    planner.configure(repository={"branch": "release"})
    planner.dispatch("other")
    for name in ("first", "third", "second", "other"):
        planner.work(name)

    assert {queue.stack for queue in planner.store.records.of(MergeQueue)} == {("first",), ("other",)}
    assert "which first has (landing since 08:00:00); in line since 08:00:00" in planner.waits_for("second")

    planner.end_job(Land, TargetMoved(commit="c"), "first")
    assert (planner.state("third"), planner.state("second")) == ("integrating", "in_line")


def test_an_answer_is_taken_once_and_only_for_what_was_shown(planner):
    planner.dispatch(policy="manual")
    planner.work()
    planner.integrate()
    [request] = planner.store.records.of(InputRequest)

    with pytest.raises(Refused, match="has changed since you looked"):
        planner.submit(Decide("t", True), fingerprint="of an earlier snapshot")
    planner.submit(Decide("t", True), fingerprint=request.id, settle=False)
    with pytest.raises(Refused, match="has changed since you looked"):
        planner.submit(Decide("t", False), by="you", fingerprint=request.id)

    assert planner.store.records.need(InputRequest, request.id).answer == Answer(by="me", approved=True)


@pytest.mark.parametrize(("parallel", "merged_ahead"), [(1, False), (2, True)])
def test_a_run_that_is_free_does_not_wait_for_a_landing_unless_there_is_only_one(planner, parallel, merged_ahead):
    planner.configure(repository={"queue": {"parallel": parallel}})
    names = ["t1", "t2", "t3"][: parallel + 1]
    for name in names:
        planner.dispatch(name, verify=VERIFY)
        planner.work(name)
    for name in names[: parallel + merged_ahead]:
        planner.integrate(name)
    assert sum(isinstance(job, Verify) for job in planner.owed) == parallel

    planner.verify("t1")

    assert (planner.state("t1"), planner.state(names[-1])) == ("landing", "verifying" if merged_ahead else "in_line")


def test_a_health_probe_takes_one_of_the_runs(planner):
    planner.configure(repository={"queue": {"parallel": 2}, "health_probe": ["probe"]})
    for name in ("t1", "t2", "t3"):
        planner.dispatch(name, verify=VERIFY)
        planner.work(name)
    for name in ("t1", "t2"):
        planner.integrate(name)

    planner.verify("t1")

    assert {type(job) for job in planner.owed if isinstance(job, Job)} == {ProbeFirst, Verify}
    assert (planner.job(Verify, "t2").check.commit, planner.state("t3")) == ("t2-merge", "in_line")
