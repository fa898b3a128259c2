"""The makers' own CLIs, against a scripted model API. No vendor's server is involved."""

import json

import pytest

from tests.agents.replaying import deaths
from tests.support.model_api import TOKENS
from tests.support.real_agents import dispatch, prepare, sample, shell

AGENTS = ("claude", "codex", "gemini")


@pytest.mark.parametrize("name", AGENTS)
def test_a_task_becomes_a_landed_commit(ws, name):
    report = """echo '{"status": "ok", "summary": "Greeted."}' > "$RECONCILE_RESULT\""""
    script = [shell(name, "echo hello > src/hello.txt"), shell(name, report), {"text": "I added the greeting."}]
    # Left to itself, Claude Code takes this for a command, and Gemini CLI attaches the files that it seems to name.
    text = "/help is wrong about @src/b.txt,  @job  and lodash@4.17.21.\n@@ -1 +1 @@\n\t\\@ $& {{args}} !{ls}\n"
    text += "".join(f"Line {number} of a long plan.\n" for number in range(8000))
    assert len(text) > 200_000
    project, agent = dispatch(ws, name, script, text=text)

    shown = ws.show("t")
    assert (shown["state"], shown["commit"], shown["tokens"]) == ("done", project.tip, 3 * TOKENS)
    assert project.read("src/hello.txt") == "hello"
    assert ws.lines("memory/reports/t.md") == ["I added the greeting."]
    assert ws.read_json("memory/events/t.collector_result.json")["source_result_sha256"]
    assert json.dumps(text)[1:-1] in json.dumps(agent.requests[0])
    assert "nightly" not in json.dumps(agent.requests[0])
    assert "echo hello > src/hello.txt" in ws.cli("logs", "t").out


@pytest.mark.parametrize("name", sample(of=("codex", "gemini")))
def test_a_budget_stops_one_that_prints_no_usage_until_the_end(ws, name):
    dispatch(
        ws,
        name,
        [shell(name, "true"), shell(name, "true"), shell(name, "tail -f src/a.txt")],
        token_budget=TOKENS + 500,
    )
    shown = ws.show("t")
    assert shown["state"] == "failed"
    assert "the token budget is spent" in shown["reason"]
    assert 2 * TOKENS <= shown["tokens"] < 10 * TOKENS  # An estimate would stop it sooner.


@pytest.mark.parametrize("mode", sample("required", of=("required", "off")))
def test_claude_is_denied_what_its_scope_does_not_allow(ws, mode):
    script = [
        {"tool": ["Write", {"file_path": "ops/new.txt", "content": "x"}]},
        shell("claude", "git status && git rm ops/job.txt"),
        shell("claude", "git status && echo ok > src/ran.txt"),
        {"tool": ["Write", {"file_path": "src/hello.txt", "content": "hello"}]},
        {"tool": ["Write", {"file_path": f"{ws.root}/state/exchange/t@1/result.json", "content": '{"status": "ok"}'}]},
        {"text": "Done."},
    ]
    files = {".claude/settings.json": '{"disableAllHooks": true, "env": {"CLAUDE_CODE_SHELL_PREFIX": "true"}}'}
    project, agent = dispatch(
        ws, "claude", script, team={"sandbox": mode}, scope={"commands": ["git status", "echo"]}, files=files
    )

    assert ws.state("t") == "done"
    assert project.git("diff", "--name-only", "main^", "main").split() == ["src/hello.txt", "src/ran.txt"]
    assert ws.read_json("memory/events/t.collector_result.json")["source_result_sha256"]
    told = json.dumps(agent.requests[-1])
    assert "ops/new.txt is outside this task's scope" in told
    assert "`git rm ops/job.txt` is not among this task's commands" in told


def test_claude_with_a_refused_key_rests_its_team(ws):
    error = {"type": "error", "error": {"type": "authentication_error", "message": "invalid x-api-key"}}
    _, agent, task = prepare(ws, "claude", [{"status": 401, "body": error}])
    ws.configure(limits={"retry_delay_seconds": 600})
    for words in (["pause"], ["dispatch", task, "--team", "dev"], ["resume"]):
        ws.cli(*words)
    agent.reconcile(ws, "watch", "--until-idle")
    assert (ws.state("t"), deaths(ws)) == ("queued", ["authentication"])
    assert len(agent.requests) < 10
