"""A subscription's usage windows: how they are read, and when they hold a team."""

import time

import pytest

from reconciler.agents.windows import claudes_windows, codex_windows
from reconciler.core.workspace import UsageWindow, newest_windows
from tests.support.real_agents import prepare, shell, thorough

HOUR = 3600


def window(percent, resets_at, name="five-hour", **more):
    return UsageWindow(name=name, used_percent=percent, resets_at=resets_at, **more)


def configure(planner, limit=80, **more):
    team = {"agent": "claude", "sandbox": "auto"}
    strong = team | {"model": "opus", "max_window_percent": limit} | more
    planner.configure(teams={"a": strong, "b": team | {"model": "haiku"}, "c": team | {"command": ["other-login"]}})


def report(planner, team, *windows):
    planner.dispatch("earlier", policy=None, team=team)
    planner.end_attempt("earlier", windows=windows)
    planner.dispatch(policy=None)


@pytest.mark.parametrize(
    ("team", "percent", "resets_in", "is_for_model", "state"),
    [
        ("a", 79, HOUR, False, "starting"),
        ("a", 80, HOUR, False, "queued"),
        ("b", 80, HOUR, False, "queued"),
        ("c", 80, HOUR, False, "starting"),
        ("a", 80, HOUR, True, "queued"),
        ("b", 80, HOUR, True, "starting"),
        ("a", 99, -1, False, "starting"),
        ("a", 99, 9000 * HOUR, False, "starting"),
    ],
)
def test_a_full_window_of_its_login_holds_a_team(planner, team, percent, resets_in, is_for_model, state):
    configure(planner)
    report(planner, team, window(percent, planner.now + resets_in, is_for_model=is_for_model))

    assert (planner.state(), len(planner.told("usage_limit"))) == (state, state == "queued")


def test_it_goes_on_when_every_full_window_has_reset_or_the_limit_is_raised(planner):
    configure(planner)
    report(planner, "a", window(90, planner.now + HOUR), window(85, planner.now + 9 * HOUR, "weekly"))
    assert min(planner.run_pass().wakes.values()) == planner.now + 9 * HOUR

    planner.now += 2 * HOUR
    planner.settle()
    assert "85% of its weekly window is used" in planner.waits_for("t")

    configure(planner, "90%")
    planner.settle()
    assert planner.state() == "starting"


def test_its_fallback_stands_in(planner):
    configure(planner, fallback="c")
    report(planner, "a", window(90, planner.now + HOUR))

    assert (planner.state(), planner.task().team) == ("starting", "c")


def test_an_older_reading_does_not_undo_a_newer_one():
    assert newest_windows([window(90, 1000), window(40, 1005)]) == (window(90, 1000),)
    assert newest_windows([window(5, 19000), window(90, 1000)]) == (window(5, 19000),)


@pytest.mark.parametrize(
    ("read", "said", "windows"),
    [
        (claudes_windows, {"status": "allowed", "isUsingOverage": False}, []),
        (claudes_windows, {"status": "rejected", "resetsAt": 9, "rateLimitType": "five_hour"}, [window(100, 9)]),
        (
            claudes_windows,
            {"unifiedWindows": {"seven_day_opus": {"utilization": 0.55, "resetsAt": 9}}},
            [window(55, 9, "weekly opus", is_for_model=True)],
        ),
        (claudes_windows, {"unifiedWindows": ["another shape"]}, []),
        (codex_windows, {"limit_id": "codex", "primary": None, "secondary": None}, []),
        (
            codex_windows,
            {"primary": {"used_percent": 30.5, "window_minutes": 10080, "resets_at": 9}},
            [window(30.5, 9, "weekly")],
        ),
        (codex_windows, {"primary": {"used_percent": "most"}}, []),
    ],
)
def test_what_the_agents_say(read, said, windows):
    assert read(said) == windows


def test_validate_says_where_the_limit_cannot_hold(ws):
    ws.configure(teams={"dev": {"agent": "gemini", "max_window_percent": 80}})

    assert "max_window_percent has no effect" in ws.json("validate")["findings"][0]["message"]


@thorough
@pytest.mark.parametrize("sandbox", ["required", "strict"])
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_real_agents_tell_of_their_windows(ws, name, sandbox):
    soon, later = int(time.time()) + HOUR, int(time.time()) + 50 * HOUR
    claudes = {"status": "allowed", "5h-utilization": 0.85, "5h-reset": soon, "7d-utilization": 0.1, "7d-reset": later}
    codex = {"primary-used-percent": 85, "primary-window-minutes": 300, "primary-reset-at": soon}
    codex |= {"secondary-used-percent": 10, "secondary-window-minutes": 10080, "secondary-reset-at": later}
    headers = {f"anthropic-ratelimit-unified-{key}": str(value) for key, value in claudes.items()}
    headers |= {f"x-codex-{key}": str(value) for key, value in codex.items()}
    script = [shell(name, "echo hello > src/hello.txt") | {"headers": headers}, {"text": "Done."}]
    project, agent, task = prepare(ws, name, script, team={"max_window_percent": 80, "sandbox": sandbox})
    if name == "claude":
        agent.env["CLAUDE_CODE_OAUTH_TOKEN"] = agent.env.pop("ANTHROPIC_API_KEY")
    steps = f"reconcile dispatch {task} --team dev --wait; reconcile dispatch {task} --team dev --id next"

    print(agent.in_shell(ws, steps).stdout)

    assert (project.landings(), ws.state("next")) == (["t"], "queued")
    [team] = ws.json("status")["subscriptions"]
    assert [(each["name"], each["used_percent"]) for each in team["windows"]] == [("five-hour", 85), ("weekly", 10)]
    assert "five-hour 85% used" in ws.cli("status").out
