"""Which team is credited and blamed for what, and that `stats` adds it up and keeps it."""

import pytest
from msgspec.structs import asdict

from reconciler.checks.model.evidence import Finding
from reconciler.config.compiled import Review
from reconciler.engine.reconciler import Reconciler
from reconciler.merge.model.jobs import Land, TargetMoved
from reconciler.people.controllers.decisions import Decide
from reconciler.people.controllers.stepping_in.revision import Revise
from reconciler.people.controllers.stepping_in.takeover import Resolve
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.tally import tally_of
from reconciler.tasks.model.usage import Usage


@pytest.fixture(autouse=True)
def _two_models(planner):
    team = {"command": ["agent"], "sandbox": "auto"}
    planner.configure(teams={"a": team | {"model": "small", "fallback": "b"}, "b": team | {"model": "large"}})


def marks(planner, name="t"):
    """By team, the names of what is true of its share."""
    shares = tally_of(planner.task(name), is_in_place=True).shares
    return {share.team: {key for key, value in asdict(share).items() if value is True} for share in shares}


def work(planner, **facts):
    planner.work(**facts)
    integrate(planner)


def integrate(planner):
    if planner.state() == "integrating":  # A change that can land as it is needs no merge.
        planner.integrate()


def land(planner):
    integrate(planner)
    planner.end_job(Land, TargetMoved(commit="t-merge"))
    planner.finish_shelving()


LANDED_AT_ONCE = {"tried", "first_try", "kept"}


def test_a_team_that_gave_up_is_blamed_and_pays_and_the_one_that_landed_it_is_credited(planner):
    planner.dispatch()
    planner.end_attempt(cause="gave_up", usage=Usage(tokens=5, cost_usd=0.25))
    assert marks(planner) == {"a": {"tried"}}
    planner.end_attempt(cause="gave_up", usage=Usage(tokens=5, cost_usd=0.5))
    planner.finish_shelving()
    planner.submit(Retry("t", team="b"))
    work(planner)
    land(planner)

    tally = tally_of(planner.task(), is_in_place=True)
    assert marks(planner) == {"a": {"tried", "failed"}, "b": LANDED_AT_ONCE}
    assert [(share.model, share.usd) for share in tally.shares] == [("small", 0.75), ("large", 0)]
    assert tally.causes == ("gave_up",)


def test_a_team_has_failed_once_its_task_waits_for_a_stronger_one(planner):
    team = {"command": ["agent"], "sandbox": "auto"}
    planner.configure(teams={"a": team | {"stronger": "b"}, "b": team})
    planner.dispatch("busy", policy=None, team="b")
    planner.dispatch(attempts=1)
    planner.end_attempt(cause="gave_up")
    assert (planner.state(), marks(planner)) == ("queued", {"a": {"tried", "failed"}})

    planner.end_attempt("busy")
    work(planner)
    land(planner)

    assert marks(planner) == {"a": {"tried", "failed"}, "b": LANDED_AT_ONCE}


def test_a_usage_limit_is_no_failure_of_the_team(planner):
    planner.dispatch()
    planner.end_attempt(cause="usage_limit")
    work(planner)
    land(planner)

    assert marks(planner) == {"a": set(), "b": LANDED_AT_ONCE}


def test_a_team_that_only_mends_a_finding_does_not_get_the_change(planner):
    planner.dispatch()
    work(planner, findings=(Finding(rule="leftover", text="is left over", mendable=True),))
    planner.end_attempt(cause="usage_limit")
    work(planner)
    land(planner)

    assert marks(planner) == {"a": LANDED_AT_ONCE, "b": {"tried"}}
    assert tally_of(planner.task(), is_in_place=True).findings == ("leftover",)


def test_a_rejection_stays_with_its_team_after_a_retry(planner):
    planner.dispatch(policy="manual")
    work(planner)
    assert marks(planner) == {"a": {"tried", "asked"}}
    planner.submit(Decide("t", False))
    planner.finish_shelving()
    planner.submit(Retry("t", team="b"))
    for decision in (Revise("t", "Smaller."), Decide("t", True)):
        work(planner)
        planner.submit(decision)
    land(planner)

    assert marks(planner) == {"a": {"tried", "asked", "rejected"}, "b": {"tried", "asked", "kept"}}


def test_work_that_was_done_another_way_has_not_landed(planner):
    planner.dispatch()
    for _ in range(2):
        planner.end_attempt(cause="timeout")
    planner.finish_shelving()
    planner.submit(Resolve("t", "theirs"))

    assert (planner.state(), marks(planner)) == ("done", {"a": {"tried", "failed"}})


def test_a_review_costs_its_own_team_and_is_no_task_of_it(planner):
    planner.dispatch(review=Review(team="b", rounds=1))
    work(planner)
    planner.end_attempt("t.review-1", usage=Usage(tokens=5, cost_usd=0.5))

    tally = tally_of(planner.task("t.review-1"), is_in_place=True)
    assert (tally.is_helper, tally.shares[0].usd, marks(planner, "t.review-1")) == (True, 0.5, {"b": set()})


def _close_segment(ws):
    """From then on, the finished tasks are counted from their lines."""
    with Reconciler(ws.root) as reconciler, reconciler.context.store.writing(10):
        reconciler.context.store.checkpoint(close_segment=True)


def test_stats_counts_both_kinds_of_revert_and_outlives_pruning(project, clock):
    ws = project.ws
    project.team("dev", model="small")
    for name in ("kept", "ours", "theirs"):
        project.start(f"""echo > src/{name}; echo '{{"cost_usd": 0.5}}' > $RECONCILE_RESULT""", name=name)
    assert project.settled("kept")["attempts"][0]["model"] == "small"
    _close_segment(ws)
    ws.cli("revert", "ours")
    ws.settle()
    project.git("revert", "--no-edit", ws.show("theirs")["commit"])

    before = ws.json("stats")
    [row] = before["teams"]
    assert [row[key] for key in ("tasks", "landed", "reverted", "usd", "usd_per_kept")] == [3, 3, 2, 1.5, 1.5]
    assert "dev small 3 3 3 0 0 2 0 $1.50 $1.50" in " ".join(ws.cli("stats").out.split())

    _close_segment(ws)
    assert ws.json("stats") == before

    clock.advance(31 * 86400)
    assert ws.json("gc")["tasks"] == 4
    lines = (ws / "state/tallies.jsonl").read_bytes()
    ws.write("state/tallies.jsonl", lines[:30] + lines + lines)  # As prunings that were killed would leave it.
    assert ws.json("stats") == before
    assert ws.json("stats", "--since", "7d")["teams"] == []
    assert "is not a time" in ws.cli("stats", "--since", "lately", code=1).err
