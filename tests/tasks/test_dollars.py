"""What an attempt costs, and the daily limit on that."""

import pytest

from reconciler.config.validate import check_settings
from reconciler.store.reports import parse_report
from reconciler.tasks.controllers.budgets import today
from reconciler.tasks.model.preparation import Prepare, Prepared
from reconciler.tasks.model.report import AttemptStatus, Report
from reconciler.tasks.model.usage import Day, Usage, dollars

PRICES = {"input": 3, "output": "$15", "cache_read": 0.3, "cache_write": 3.75}
USED = Usage(tokens=600_000, output=100_000, cache_write=200_000, cache_read=1_000_000)
AT_THOSE_PRICES = 0.9 + 1.5 + 0.75 + 0.3


def start(planner, name="t", *, daily_usd=None, **team):
    limits = {"task_tokens": 10**7, "daily_tokens": 10**8, "daily_usd": daily_usd}
    planner.configure(teams={"a": {"command": ["agent"], "slots": 9} | team}, limits=limits)
    planner.dispatch(name, policy=None)
    planner.end_job(Prepare, Prepared(), name)


def uses(planner, usage, name="t"):
    planner.statuses[f"{name}@1"] = AttemptStatus(phase="running", usage=usage)
    planner.settle()


@pytest.mark.parametrize(
    ("team", "usage", "written", "cost", "complete"),
    [
        ({"prices": PRICES}, USED, None, AT_THOSE_PRICES, True),
        ({"prices": {"input": 1, "output": 2}}, USED, None, 1.7, True),
        ({"prices": PRICES}, Usage(tokens=5, cost_usd=0.5), None, 0.5, True),
        ({"prices": PRICES}, USED, 0.25, 0.25, True),
        ({}, USED, 0, 0, True),
        ({}, USED, None, 0, False),
        ({"agent": "codex", "prices": PRICES}, USED, 0, AT_THOSE_PRICES, True),
    ],
)
def test_an_agent_costs_its_own_figure_or_else_its_prices(planner, team, usage, written, cost, complete):
    start(planner, **team)
    planner.end_attempt(usage=usage, report=Report(status="ok", cost_usd=written))

    day = today(planner.world())
    for total in (planner.task().usage, day.usage, day.by_team["a"]):
        assert (total.cost_usd, total.cost_is_complete) == (pytest.approx(cost), complete)


def test_a_total_that_lacks_a_cost_says_so(planner):
    start(planner, "known")
    planner.end_attempt("known", usage=Usage(tokens=5, cost_usd=4.2))
    start(planner, "unknown")
    planner.end_attempt("unknown", usage=USED)

    assert [planner.task(name).usage.dollars for name in ("known", "unknown")] == ["$4.20", "cost unknown"]
    assert today(planner.world()).usage.dollars == "at least $4.20"


@pytest.mark.parametrize("team", [{}, {"prices": PRICES}])
def test_a_figure_that_comes_after_midnight_corrects_yesterday(planner, team):
    start(planner, agent="claude", **team)
    uses(planner, USED)
    yesterday = today(planner.world()).id
    planner.now += 86_400
    planner.end_attempt(usage=USED.plus(Usage(cost_usd=1)))

    days = [planner.world().find(Day, yesterday).usage, today(planner.world()).usage]
    assert sum(day.cost_usd for day in days) == pytest.approx(1)
    assert all(day.cost_is_complete and day.cost_usd >= 0 for day in days)


def test_the_daily_limit_warns_once_stops_agents_and_holds_the_rest_until_midnight(planner):
    start(planner, daily_usd=4, prices=PRICES)
    uses(planner, USED)
    uses(planner, USED.plus(Usage(tokens=1)))
    assert planner.state() == "running"
    assert planner.told("budget") == ["Today's work has cost over 80% of the daily limit: $3.45 of $4.00"]

    uses(planner, USED.plus(USED))
    planner.end_attempt(usage=USED.plus(USED))
    assert (planner.state(), "$6.90 of $4.00" in str(planner.task().reason)) == ("failed", True)

    planner.dispatch("next", policy=None)
    assert "limits.daily_usd" in planner.waits_for("next")
    planner.now += 86_400
    planner.settle()
    assert planner.state("next") == "starting"


@pytest.mark.parametrize(
    ("written", "cost", "malformed"),
    [("0.5", 0.5, False), ('"$1.25"', 1.25, False), ('"N/A"', None, False), ("-1", None, True), ('"1,5"', None, True)],
)
def test_a_result_file_may_name_its_cost(written, cost, malformed):
    report = parse_report(b'{"cost_usd": %b}' % written.encode())
    assert (report.cost_usd, bool(report.malformed)) == (cost, malformed)


def test_validate_names_the_teams_that_the_daily_limit_cannot_see(tmp_path):
    teams = "teams:\n  a: {agent: codex}\n  b: {agent: codex, prices: {input: 1, output: 2}}\n  c: {}\n"
    (tmp_path / "with.yaml").write_text(teams + "limits: {daily_usd: 5}\n")
    (tmp_path / "without.yaml").write_text(teams)

    assert [(found.line, found.severity) for found in check_settings(tmp_path / "with.yaml")[1]] == [(2, "warning")]
    assert not check_settings(tmp_path / "without.yaml")[1]


def test_a_tiny_cost_is_never_shown_as_zero():
    assert [dollars(0.00003), dollars(0.00003, complete=False)] == ["under $0.0001", "cost unknown"]
