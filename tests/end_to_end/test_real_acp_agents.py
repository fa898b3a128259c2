"""Agents that speak ACP, from their makers' packages, in the sandbox and against a scripted model API."""

import json

import pytest

from reconciler.process import claims
from tests.agents.replaying import deaths
from tests.support.model_api import SUBTASK, TOKENS, error
from tests.support.real_agents import prepare, sample, shell, thorough

COMMANDS = {
    "opencode": ["opencode", "acp"],
    "copilot": ["copilot", "--acp"],
    "codex-acp": ["codex-acp"],
    "claude-agent-acp": ["claude-agent-acp"],
    "qwen": ["qwen", "--acp", "--auth-type", "anthropic", "--approval-mode", "default"],
    "gemini": ["gemini", "--acp", "--skip-trust", "-m", "gemini-2.5-pro"],
}
AS_WRITTEN = "/help is wrong about @src/b.txt,  @job  and lodash@4.17.21.\n@@ -1 +1 @@"
EXCHANGE = "state/exchange/t@1"
WAITS = 'touch "$RECONCILE_HEARTBEAT"; while [ -e "$RECONCILE_HEARTBEAT" ]; do sleep 0.1; done'
WAITING = {"src/wait.sh": f"[ -e src/hello.txt ] || {{ {WAITS}; }}; echo hello > src/hello.txt\n"}
UNTIL_AT_WORK = f"for _ in $(seq 2000); do [ -e {EXCHANGE}/heartbeat ] || ! kill -0 $! && break; sleep 0.1; done"


def acp_team(ws, name, *commands, args=(), **options):
    """The model runs these commands, or gives these replies."""
    script = [shell(name, each) if isinstance(each, str) else each for each in commands]
    team = {"agent": "acp", "command": [*COMMANDS[name], *args], "model": None}
    team |= {"env": ["ANTHROPIC_*"]} if name == "qwen" else {}
    return prepare(ws, name, script, team=team, **options)


def check_bill(ws, agent):
    """It is either true or marked."""
    shown = ws.show("t")
    assert (shown["tokens"], shown["tokens_estimated"]) in ((len(agent.keys) * TOKENS, 0), (shown["tokens"],) * 2)
    assert shown["tokens"] >= TOKENS


@pytest.mark.parametrize("name", sample("opencode", of=COMMANDS))
def test_a_task_lands_although_the_reconciler_is_killed(ws, name):
    project, agent, task = acp_team(ws, name, "sh src/wait.sh", {"text": "I added it."}, files=WAITING, text=AS_WRITTEN)
    steps = f"""$RECONCILE dispatch {task} --team dev --wait & {UNTIL_AT_WORK}
        kill -9 $!; wait; rm {EXCHANGE}/heartbeat; reconcile watch --until-idle"""
    print(agent.in_shell(ws, steps).stdout, transcript := ws.cli("logs", "t").out)

    shown = ws.show("t")
    assert (shown["state"], shown["attempt"], project.read("src/hello.txt")) == ("done", 1, "hello")
    assert ws.lines("memory/reports/t.md") == ["I added it."]
    assert "> execute sh src/wait.sh" in transcript
    assert any(json.dumps(AS_WRITTEN)[1:-1] in json.dumps(request) for request in agent.requests)
    assert "nightly" not in json.dumps(agent.requests)
    check_bill(ws, agent)


@thorough
@pytest.mark.parametrize("name", COMMANDS)
def test_a_cancel_ends_the_turn_and_leaves_nothing_running(ws, name):
    project, agent, task = acp_team(ws, name, "sh src/wait.sh", {"text": "Done."}, files=WAITING)
    steps = f"""$RECONCILE dispatch {task} --team dev --wait & {UNTIL_AT_WORK}; reconcile cancel t; wait"""
    print(agent.in_shell(ws, steps).stdout, transcript := ws.cli("logs", "t").out)

    assert (ws.state("t"), project.landings()) == ("cancelled", [])
    assert claims.probe(ws / "state/jobs/t@1").phase == "ended"
    assert "its turn ended" in transcript


@thorough
@pytest.mark.parametrize("name", COMMANDS)
def test_the_session_goes_on_after_a_failed_check(ws, name):
    first = ["echo half > src/half.txt", {"text": "First try."}]
    verify = [["test", "-e", "src/rest.txt"]]
    project, agent, task = acp_team(
        ws, name, *first, "touch src/rest.txt", {"text": "Done."}, attempts=2, verify=verify
    )
    print(agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait").stdout, ws.cli("logs", "t").out)

    assert (project.landings(), deaths(ws), ws.lines("memory/reports/t.md")) == (["t"], [], ["Done."])
    assert "First try." in json.dumps(agent.requests[-1])
    check_bill(ws, agent)


SUBAGENT_TOOLS = {
    "claude-agent-acp": ["Agent", {"description": "A part", "prompt": SUBTASK, "run_in_background": False}],
    "copilot": ["task", {"description": "A part", "name": "part", "prompt": SUBTASK, "agent_type": "general-purpose"}],
    "gemini": ["invoke_agent", {"agent_name": "generalist", "prompt": SUBTASK}],
}


@thorough
@pytest.mark.parametrize("name", SUBAGENT_TOOLS)
def test_a_count_that_is_not_marked_holds_the_subagent(ws, name):
    part = [shell(name, "echo half > src/half.txt"), {"text": "My part is done."}]
    args = ("--approval-mode", "yolo") if name == "gemini" else ()  # Otherwise it refuses its own subagents.
    delegates = {"tool": SUBAGENT_TOOLS[name], "subagent": part}
    project, agent, task = acp_team(ws, name, delegates, {"text": "Done."}, args=args)
    print(agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait").stdout, ws.cli("logs", "t").out)
    assert project.read("src/half.txt") == "half"
    check_bill(ws, agent)


@thorough
def test_a_turn_that_ends_at_a_refused_edit_has_not_succeeded(ws):
    write = {"tool": ["write", {"filePath": "ops/new.txt", "content": "x"}]}
    _, agent, task = acp_team(ws, "opencode", "echo half > src/half.txt", write, {"text": "Done."})
    agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait")
    assert (ws.state("t"), deaths(ws)) == ("failed", ["unfinished"])
    assert "ops/new.txt is outside this task's scope" in ws.show("t")["reason"]


@thorough
def test_a_refused_key_that_ends_the_turn_as_usual_rests_the_team(ws):
    _, agent, task = acp_team(ws, "copilot", "echo half > src/half.txt", error(401, "authentication_error", "no"))
    ws.configure(limits={"retry_delay_seconds": 600})
    for words in (["pause"], ["dispatch", task, "--team", "dev"], ["resume"]):
        ws.cli(*words)
    agent.reconcile(ws, "watch", "--until-idle")
    assert (ws.state("t"), deaths(ws)) == ("queued", ["authentication"])


@thorough
def test_opencode_that_hangs_is_stopped(ws):
    _, agent, task = acp_team(ws, "opencode", {"stalls": True})
    ws.configure(watchdog={"stale_seconds": 10})
    agent.reconcile(ws, "dispatch", task, "--team", "dev", "--wait")
    assert ([cause[:15] for cause in deaths(ws)], len(agent.requests)) == (["heartbeat_stale"], 1)
