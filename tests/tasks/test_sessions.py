"""Which session the next attempt goes on with."""

import pytest

from reconciler.tasks.model.session import session_to_resume
from reconciler.tasks.model.usage import Usage

USED = Usage(tokens=100, output=10)


def resumed(planner):
    planner.now += 3600
    planner.settle()
    return session_to_resume(planner.task().attempts)


@pytest.mark.parametrize(
    ("cause", "goes_on"),
    [
        *((cause, True) for cause in ("usage_limit", "outage", "unfinished")),
        *((cause, False) for cause in ("context_limit", "gave_up", "error_crash", "heartbeat_stale")),
    ],
)
def test_it_starts_cold_where_its_memory_may_be_the_fault(planner, cause, goes_on):
    planner.dispatch(policy=None)
    planner.end_attempt(cause=cause, session="s", usage=USED)
    assert bool(resumed(planner)) == goes_on


@pytest.mark.parametrize(
    ("status", "knows_task"),
    [
        ({"usage": USED}, True),
        ({"usage": Usage(tokens=100, estimated=100, output=10)}, True),
        ({"ran_s": 3, "replied": True}, False),
        ({}, False),
    ],
)
def test_the_task_is_told_again_unless_the_model_is_known_to_have_it(planner, status, knows_task):
    planner.dispatch(policy=None)
    planner.end_attempt(cause="usage_limit", session="s", **status)
    assert resumed(planner).knows_task == knows_task


def test_a_resume_that_fails_starts_cold_and_spends_nothing(planner):
    planner.dispatch(policy=None)
    planner.end_attempt(cause="unfinished", session="s", usage=USED)
    planner.end_attempt(cause="resume_failed", ran_s=5)

    assert (resumed(planner), planner.state()) == (None, "starting")
    assert (planner.task().round.failures, planner.task().usage.tokens) == (1, USED.tokens)


def test_a_fallback_is_not_given_another_teams_session(planner):
    planner.configure(teams={"a": {"command": ["agent"], "fallback": "b"}, "b": {"command": ["agent"]}})
    planner.dispatch(policy=None)
    planner.end_attempt(cause="usage_limit", session="s", usage=USED)
    assert (session_to_resume(planner.task().attempts), planner.task().last_attempt.team) == (None, "b")
