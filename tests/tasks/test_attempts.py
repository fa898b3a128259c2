"""What an agent's events lead to."""

import re

import pytest

from tests.agents.replaying import TEAM, api_failure, deaths, lines, replay, reply, result
from tests.support.crashing import killed_at
from tests.support.project import Project
from tests.support.workspace import eventually, until_exists

HANG = "exec sleep 600"


def test_the_final_message_is_the_report(ws):
    replay(ws, "claude", lines(reply(1), result("Fixed it, with ghp_" + "a1B2" * 9)))
    ws.settle()
    assert (ws.state("t"), ws.show("t")["tokens"]) == ("done", 110)
    assert ws.lines("memory/reports/t.md") == ["Fixed it, with [redacted]"]
    assert ws.cli("logs", "t").out == "Working.\n-- finished (completed), $0.25\n"


@pytest.mark.parametrize(
    ("output", "then"), [(lines(reply(1)), "exit 0"), (lines(api_failure(400)), "exit 0"), (lines(result()), "exit 3")]
)
def test_success_needs_both_the_event_and_exit_0(ws, output, then):
    replay(ws, "claude", output, then)
    ws.settle()
    assert (ws.state("t"), deaths(ws)) == ("failed", ["error_crash"] * 2)


def test_a_budget_stops_a_running_agent(ws):
    replay(ws, "claude", lines(reply(1, fresh=2000)), HANG, token_budget=1000)
    ws.settle()
    shown = ws.show("t")
    assert (shown["state"], shown["attempt"], shown["tokens"]) == ("failed", 1, 2010)


def test_an_early_result_file_does_not_lift_the_budget(ws):
    early = """echo '{"status": "ok"}' > r; touch -d '1 minute ago' r; mv r $RECONCILE_RESULT"""
    ws.write("later", lines(reply(2, fresh=2000)))
    replay(ws, "claude", lines(reply(1)), f"{early}; cat later; {HANG}", token_budget=1000)
    ws.settle()
    assert "the token budget is spent" in ws.show("t")["reason"]


def test_a_kill_while_metering_counts_nothing_twice(ws):
    replay(ws, "claude", "", f"for n in 0 1 2 3 4 5; do {until_exists('$n.jsonl')}; cat $n.jsonl; done; {HANG}")
    for point in range(6):
        ws.write("next", lines(reply(point), reply(point))).rename(ws / f"{point}.jsonl")
        eventually(lambda point=point: len(ws.lines("state/logs/t@1.log")) == 2 * point + 2)
        killed_at(point, ws.tick)
        ws.tick()
        assert ws.show("t")["tokens"] == ws.json("status")["tokens"]["used_today"] == 110 * (point + 1)


def test_a_usage_limit_rests_the_team_until_its_reset(ws):
    limit = {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 4102444800}}
    replay(ws, "claude", lines(limit, api_failure(429)), HANG)
    ws.tick_until(lambda: deaths(ws) and ws.state("t") == "queued")
    assert deaths(ws) == ["usage_limit"]
    assert f"team {TEAM} is at its usage limit until 2100-01-01 00:00" in ws.show("t")["reason"]


def test_a_refused_key_rests_the_team_without_waiting_for_every_retry(ws):
    retries = [{"type": "system", "subtype": "api_retry", "attempt": n, "error_status": 401} for n in (1, 2, 3)]
    replay(ws, "claude", lines(*retries), HANG)
    ws.settle()
    assert (ws.state("t"), deaths(ws), len(ws.notices("outage"))) == ("queued", ["authentication"], 1)


def test_a_context_limit_hands_over_the_last_words(ws):
    full = result("Prompt is too long", is_error=True, terminal_reason="prompt_too_long")
    replay(ws, "claude", lines(reply(1, "The parser is done; the printer is next."), full), "cat > prompt; exit 1")
    ws.settle()
    assert deaths(ws) == ["context_limit"] * 2
    assert "The parser is done; the printer is next." in ws.lines("prompt")


def test_an_agent_that_reports_and_hangs_is_closed_out(ws, clock):
    replay(ws, "claude", lines(result()), HANG)
    ws.tick_until(lambda: ws.show("t")["tokens"])
    assert ws.state("t") == "running"
    clock.advance(61)
    ws.settle()
    assert (ws.state("t"), ws.lines("memory/reports/t.md"), deaths(ws)) == ("done", ["Done."], [])


def test_its_report_stands_when_only_the_timeout_ends_it(ws):
    replay(ws, "claude", lines(result()), HANG, timeout_minutes=0.02)
    ws.settle()
    assert (ws.state("t"), ws.show("t")["attempt"]) == ("done", 1)


@pytest.mark.parametrize(
    ("agent", "own"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY"), ("gemini", "GEMINI_API_KEY")]
)
def test_an_agent_gets_its_own_key_and_no_other(ws, monkeypatch, agent, own):
    names = {"ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "TELEGRAM_BOT_TOKEN", "MINE", "SSH_AUTH_SOCK"}
    for name in (*names, "CLAUDE_CODE_SIMPLE"):
        monkeypatch.setenv(name, "x")
    team = {"agent": agent, "command": ["sh", "-c", "env > env", agent], "env": ["MINE", "TELEGRAM_*"]}
    ws.configure(teams={TEAM: team | {"sandbox": "off"}}, limits={"attempts_per_step": 1})
    ws.cli("dispatch", ws.task_file("t"), "--team", TEAM, "--allow-no-scope", "--wait", code=1)
    assert {line.partition("=")[0] for line in ws.lines("env")} & {*names, "CLAUDE_CODE_SIMPLE"} == {own, "MINE"}


def test_dollars_are_given_for_each_task_and_team_and_a_missing_cost_is_named(ws):
    project = Project(ws)
    for team, prices in (("priced", {"prices": {"input": 5000, "output": 1}}), ("unpriced", {})):
        project.team(team, **prices)
        script = f"""touch src/{team}; echo '{{"tokens": 900}}' > $RECONCILE_RESULT"""
        ws.cli("dispatch", project.task_file(team, script), "--team", team)
    ws.settle()

    assert [(each["cost_usd"], each["cost_complete"]) for each in map(ws.show, ("priced", "unpriced"))] == [
        (4.5, True),
        (0, False),
    ]
    assert ws.json("status")["cost"] == {"usd_today": 4.5, "complete": False, "daily_limit": None}
    assert "$4.50" in ws.cli("show", "priced").out
    for said in (ws.cli("status").out, ws.cli("digest").out):
        assert re.search(r"at least \$4.50.*\n.*team priced: 900.*\$4.50.*\n.*team unpriced: 900.*cost unknown", said)
    digest = ws.json("digest")
    assert {each["id"]: each["cost_complete"] for each in digest["landed"]} == {"priced": True, "unpriced": False}
    assert digest["by_team"]["priced"]["cost_usd"] == 4.5
