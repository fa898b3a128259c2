"""A supervisor ends all that is below it, so work that a task starts must be started by somebody else's tick."""

import shlex

import pytest

from tests.support.workspace import RECONCILE, step, until_exists

COMMAND = shlex.join(RECONCILE)


@pytest.fixture(autouse=True)
def _inner(ws):
    ws.pipeline(step("inner", until_exists("go")), name="inner")


def finish_inner(ws):
    ws.write("go", "")
    ws.settle()
    assert (ws.state("inner-1"), ws.lines().count("inner")) == ("succeeded", 1)


@pytest.mark.parametrize(
    "script",
    [
        f"{COMMAND} run inner",
        f"env -u RECONCILE_TASK {COMMAND} run inner",  # As an MCP client that passes its server few variables does.
        f"{COMMAND} run inner; {COMMAND}; ! {COMMAND} watch --until-idle",
    ],
    ids=["run", "without its variable", "tick"],
)
def test_a_run_outlives_the_step_that_started_it(ws, script):
    ws.pipeline(step("outer", script))
    ws.cli("run", "p")
    ws.tick_until(lambda: ws.state("p-1") == "succeeded" and "inner" in ws.lines())

    finish_inner(ws)


def test_a_run_outlives_the_gates_check_that_started_it(ws):
    ws.pipeline(step("outer"), gates=[{"id": "start", "check": [*RECONCILE, "run", "inner"]}])
    ws.cli("run", "p")
    ws.tick_until(lambda: ws.state("p-1") == "succeeded" and "inner" in ws.lines())

    finish_inner(ws)


def test_a_step_can_wait_for_the_run_that_it_started(ws):
    ws.write("go", "")
    ws.pipeline(step("outer", f"{COMMAND} run inner --wait && echo after >> trace"))

    ws.cli("run", "p", "--wait")

    assert ws.lines() == ["outer", "inner", "after"]


def test_a_run_in_another_workspace_outlives_the_step_too(ws, make_workspace):
    other = make_workspace("other")
    other.pipeline(step("outer", f"{COMMAND} -C {ws.root} run inner"))
    other.cli("run", "p", "--wait")

    finish_inner(ws)
