"""Who runs a task, and who may judge it."""

import pytest

from reconciler.config.compiled import Review
from reconciler.errors import Refused
from reconciler.people.controllers.decisions import Pause
from reconciler.tasks.controllers.budgets import today
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.preparation import Prepare, Prepared
from reconciler.tasks.model.report import AttemptStatus
from reconciler.tasks.model.usage import Day, Usage

_AGENT = {"command": ["agent"], "slots": 9}


def at_limit(planner, name="t"):
    planner.end_attempt(name, "usage_limit")


def test_a_fallback_stands_in_for_one_attempt_and_the_task_keeps_its_team(planner):
    planner.configure(teams={"a": _AGENT | {"fallback": "b"}, "b": _AGENT})
    planner.dispatch()
    at_limit(planner)
    assert (planner.task().team, planner.task().assigned_team) == ("b", "a")

    planner.now += 3600
    planner.end_attempt(cause="error_crash")

    assert [attempt.team for attempt in planner.task().attempts] == ["a", "b", "a"]


def test_a_fallback_that_wrote_the_change_does_not_review_it(planner):
    planner.configure(teams={"a": _AGENT | {"fallback": "b"}, "b": _AGENT})
    planner.dispatch(review=Review(team="b", rounds=2))
    at_limit(planner)
    planner.work()
    planner.integrate()

    assert planner.state() == "awaiting_approval"
    assert "team b wrote the change" in planner.told("approval")[0]
    assert planner.task("t.review-1") is None


def test_the_author_does_not_stand_in_for_its_reviewer(planner):
    planner.configure(teams={"a": _AGENT, "b": _AGENT | {"fallback": "a"}})
    planner.dispatch(review=Review(team="b", rounds=2))
    planner.work()
    planner.integrate()

    at_limit(planner, "t.review-1")

    assert planner.state() == "awaiting_approval"
    assert [attempt.team for attempt in planner.task("t.review-1").attempts] == ["b"]


def test_a_task_whose_team_is_gone_says_how_to_go_on(planner):
    planner.submit(Pause())
    planner.dispatch()
    planner.configure(teams={"renamed": _AGENT})
    planner.submit(Pause(paused=False))
    assert planner.state() == "escalated"
    assert "--team" in str(planner.task().reason)

    with pytest.raises(Refused, match="team 'nobody' is not configured"):
        planner.submit(Retry("t", team="nobody"))
    assert "its team was a, and is now renamed" in planner.submit(Retry("t", team="renamed"))
    assert planner.task().last_attempt.team == "renamed"


@pytest.mark.parametrize(
    ("cause", "state", "spent"),
    [
        ("error_crash", "starting", 1),
        ("timeout", "starting", 1),
        ("context_limit", "starting", 1),
        ("usage_limit", "queued", 0),
        ("authentication", "queued", 0),
        ("displaced", "escalated", 0),
        ("not_owner", "quarantined", 0),
    ],
)
def test_the_cause_decides_what_follows(planner, cause, state, spent):
    planner.dispatch(policy=None)

    planner.end_attempt(cause=cause)

    assert (planner.state(), planner.task().round.failures) == (state, spent)


def test_an_estimate_is_taken_back_from_the_day_that_was_charged(planner):
    planner.configure(limits={"task_tokens": 100_000})
    planner.dispatch(policy=None)
    planner.end_job(Prepare, Prepared())
    planner.statuses["t@1"] = AttemptStatus(phase="running", ran_s=300)
    planner.settle()
    yesterday = today(planner.world())
    assert yesterday.usage.estimated == 10_000

    planner.now += 86_400
    planner.end_attempt(usage=Usage(tokens=700))

    days = planner.world().find(Day, yesterday.id), today(planner.world())
    assert [(day.usage.tokens, day.by_team["a"].tokens) for day in days] == [(0, 0), (700, 700)]
