"""The endings and the bills that the makers' own CLIs misstate, against a scripted model API."""

import pytest

from reconciler.agents.dialects import CLIS
from tests.agents.replaying import deaths
from tests.support.model_api import SUBTASK, TOKENS
from tests.support.real_agents import dispatch, prepare, sample, shell, thorough

HALF = "echo half > src/half.txt"


@thorough
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        pytest.param([shell("gemini", HALF), {"text": "Next I", "finish": "MAX_TOKENS"}], "gave_up", id="cut"),
        pytest.param([shell("gemini", HALF), {"text": "N", "finish": "SAFETY"}], "gave_up", id="safety"),
        pytest.param([shell("gemini", HALF)], "gave_up", id="loop"),
        pytest.param([shell("gemini", HALF) | {"prompt_tokens": 1_048_570}], "context_limit", id="full"),
    ],
)
def test_gemini_has_not_succeeded_when_it_gives_up(ws, script, cause):
    project, _ = dispatch(ws, "gemini", script)
    assert (ws.state("t"), deaths(ws), project.landings()) == ("failed", [cause], [])


def test_claude_writes_the_dotfiles_that_its_scope_allows(ws):
    names = [".husky/pre-commit", ".npmrc", ".vscode/settings.json"]
    script = [{"tool": ["Write", {"file_path": name, "content": "x"}]} for name in (*names, ".bashrc")]
    script += [shell("claude", "echo x > .pre-commit-config.yaml"), {"text": "Done."}]
    names.append(".pre-commit-config.yaml")
    project, _ = dispatch(ws, "claude", script, scope={"paths": names})
    assert project.git("diff", "--name-only", "main^", "main").split() == sorted(names)


@thorough
def test_claude_has_not_succeeded_when_a_write_was_refused(ws):
    write = {"tool": ["Write", {"file_path": ".npmrc", "content": "x"}]}
    team = {"args": ["--permission-mode", "acceptEdits"]}
    dispatch(ws, "claude", [shell("claude", HALF), write, {"text": "Done."}], team=team, scope={"paths": ["**"]})
    assert (ws.state("t"), deaths(ws)) == ("failed", ["unfinished"])
    assert "kept it from writing .npmrc" in ws.show("t")["reason"]


@thorough
def test_claude_is_not_closed_out_while_its_background_command_runs(ws):
    report = """echo '{"status": "ok"}' > "$RECONCILE_RESULT\""""
    later = shell("claude", "sleep 3; echo rest > src/rest.txt", run_in_background=True)
    ws.configure(watchdog={"report_grace_seconds": 1})
    project, _ = dispatch(ws, "claude", [later, shell("claude", f"{HALF}; {report}"), {"text": "Done."}])
    assert project.read("src/rest.txt") == "rest"


@thorough
def test_claude_has_not_succeeded_when_its_background_work_is_cut_off(ws):
    part = {"description": "A part", "prompt": SUBTASK, "run_in_background": True}
    script = [shell("claude", HALF), {"tool": ["Agent", part], "subagent": [{"stalls": True}]}, {"text": "Done."}]
    _, agent, task = prepare(ws, "claude", script, team={"env": ["CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"]})
    agent.env["CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"] = "200"
    agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait")
    assert (ws.state("t"), deaths(ws)) == ("failed", ["unfinished"])


def delegating(name, *subagent):
    tools = {
        "claude": ["Agent", {"description": "A part", "prompt": SUBTASK, "run_in_background": False}],
        "codex": ["spawn_agent", {"task_name": "part", "message": SUBTASK}],
        "gemini": ["invoke_agent", {"agent_name": "generalist", "prompt": SUBTASK}],
    }
    return {"tool": tools[name], "subagent": subagent}


@pytest.mark.parametrize("name", sample("codex", of=CLIS))
def test_a_budget_stops_a_subagent(ws, name):
    """Five replies are over the budget only with all of the subagent's output."""
    work = [*(shell(name, f"echo {number}") for number in range(3)), shell(name, "sleep 60")]
    _, agent = dispatch(ws, name, [delegating(name, *work), shell(name, "sleep 60")], token_budget=5 * TOKENS - 50)
    shown = ws.show("t")
    assert "the token budget is spent" in shown["reason"]
    assert 5 * TOKENS <= shown["tokens"] <= len(agent.requests) * TOKENS


@thorough
@pytest.mark.parametrize("name", CLIS)
def test_the_bill_holds_every_reply_of_the_agent_and_its_subagent(ws, name):
    prices = {"input": 1000, "output": 2000, "cache_read": 0}
    waits = [{"tool": ["wait_agent", {"timeout_ms": 100_000}]}] if name == "codex" else []
    script = [delegating(name, shell(name, HALF), {"text": "My part is done."}), *waits, {"text": "Done."}]
    _, agent = dispatch(ws, name, script, team={"prices": prices})

    shown, replies = ws.show("t"), len(agent.requests)
    assert replies >= 4
    assert (shown["tokens"], shown["tokens_estimated"], shown["cost_complete"]) == (replies * TOKENS, 0, True)
    at_those_prices = pytest.approx(replies * 1.1)
    assert 0 < shown["cost_usd"] < 1 if name == "claude" else shown["cost_usd"] == at_those_prices
