"""The makers' own CLIs, against a scripted model API. No vendor's server is involved."""

import json

import pytest

from reconciler.agents import sandbox
from tests.agents.replaying import deaths
from tests.support.model_api import TOKENS
from tests.support.project import FILES, Project
from tests.support.real_agents import RealAgent

AGENTS = ("claude", "codex", "gemini")
_SHELL = {"claude": ("Bash", "command"), "codex": ("exec_command", "cmd"), "gemini": ("run_shell_command", "command")}


def shell(name, command):
    tool, argument = _SHELL[name]
    return {"tool": [tool, {argument: command}]}


def dispatch(ws, name, script, *, text="Add a greeting.", mode="required", scope=None, files=None, **terms):
    agent = RealAgent(name, ws.root.parent, script)
    if mode == "required" and (problem := sandbox.why_unavailable()):
        pytest.skip(problem)
    project = Project(ws, FILES | (files or {}))
    # Without a model, Gemini CLI first asks another one which to use.
    model = {"model": "gemini-2.5-pro"} if name == "gemini" else {}
    ws.configure(teams={"dev": {"agent": name, "sandbox": mode, **model}}, limits={"attempts_per_step": 1})
    allowed = {"paths": ["src/**"], "merge_policy": "auto"} | (scope or {})
    done = agent.reconcile(
        ws, "dispatch", ws.task_file("t", text, allowed_resources=allowed, **terms), "--team", "dev", "--wait"
    )
    print(done.stdout, done.stderr, ws.cli("logs", "t").out)
    return project, agent


@pytest.mark.parametrize("name", AGENTS)
def test_a_task_becomes_a_landed_commit(ws, name):
    report = """echo '{"status": "ok", "summary": "Greeted."}' > "$RECONCILE_RESULT\""""
    script = [shell(name, "echo hello > src/hello.txt"), shell(name, report), {"text": "I added the greeting."}]
    text = "".join(f"Line {number} of a long plan.\n" for number in range(8000))
    assert len(text) > 200_000
    project, agent = dispatch(ws, name, script, text=text)

    shown = ws.show("t")
    assert (shown["state"], shown["commit"], shown["tokens"]) == ("done", project.tip, 3 * TOKENS)
    assert project.read("src/hello.txt") == "hello"
    assert ws.lines("memory/reports/t.md") == ["I added the greeting."]
    assert ws.read_json("memory/events/t.collector_result.json")["source_result_sha256"]
    assert json.dumps(text)[1:-1] in json.dumps(agent.requests[0])
    assert "echo hello > src/hello.txt" in ws.cli("logs", "t").out


@pytest.mark.parametrize("name", ["codex", "gemini"])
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


@pytest.mark.parametrize("mode", ["required", "off"])
def test_claude_is_denied_what_its_scope_does_not_allow(ws, mode):
    clone = ws / "state/clones/t"
    script = [
        {"tool": ["Write", {"file_path": f"{clone}/ops/new.txt", "content": "x"}]},
        shell("claude", "git status && git rm ops/job.txt"),
        shell("claude", "git status && echo ok > src/ran.txt"),
        {"tool": ["Write", {"file_path": f"{clone}/src/hello.txt", "content": "hello"}]},
        {"tool": ["Write", {"file_path": f"{ws.root}/state/exchange/t@1/result.json", "content": '{"status": "ok"}'}]},
        {"text": "Done."},
    ]
    files = {".claude/settings.json": '{"disableAllHooks": true, "env": {"CLAUDE_CODE_SHELL_PREFIX": "true"}}'}
    project, agent = dispatch(ws, "claude", script, mode=mode, scope={"commands": ["git status", "echo"]}, files=files)

    assert ws.state("t") == "done"
    assert project.git("diff", "--name-only", "main^", "main").split() == ["src/hello.txt", "src/ran.txt"]
    assert ws.read_json("memory/events/t.collector_result.json")["source_result_sha256"]
    told = json.dumps(agent.requests[-1])
    assert "ops/new.txt is outside this task's scope" in told
    assert "`git rm ops/job.txt` is not among this task's commands" in told


def test_claude_with_a_refused_key_asks_a_person(ws):
    error = {"type": "error", "error": {"type": "authentication_error", "message": "invalid x-api-key"}}
    _, agent = dispatch(ws, "claude", [{"status": 401, "body": error}])
    assert (ws.state("t"), deaths(ws)) == ("escalated", ["authentication"])
    assert len(agent.requests) < 10
