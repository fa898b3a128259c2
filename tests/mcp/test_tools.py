"""The server as a process, spoken to line by line, so that anything else on its stdout would fail the test."""

import json
import os
import subprocess

import pytest

from tests.support.project import Project
from tests.support.real_agents import RealAgent
from tests.support.workspace import RECONCILE, eventually, step

TASK = '---\nallowed_resources: {paths: ["src/**"], merge_policy: auto}\n---\n# 인사\n$ echo 안녕 | tee src/hello.txt\n'


class Session:
    def __init__(self, ws, **variables):
        self.process = ws.spawn("mcp", stdin=subprocess.PIPE, env=os.environ | variables, encoding="utf-8")
        client = {"name": "test", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        self._send(id=1, method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, tool, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]

    def refusal(self, tool, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert result["isError"], result
        return result["content"][0]["text"]


@pytest.fixture
def project(ws):
    return Project(ws, {"src/app.txt": "one\n"})


def test_a_coordinator_hands_out_work_and_keeps_its_word(ws, project):
    session = Session(ws)
    assert session.call("status")["teams"]["dev"] == {"agent": "command", "slots": 12}

    started = session.call("dispatch", team="dev", id="greet", text=TASK, followups=["Tell the operator"])
    assert started["id"] == "greet"
    assert "is taken" in session.refusal("dispatch", team="dev", id="greet", text=TASK)
    ws.spawn("watch", stdout=subprocess.DEVNULL)
    eventually(lambda: session.call("status")["ticking"])
    shown = session.call("show", id="greet", wait_seconds=120)
    assert (shown["state"], shown["commit"]) == ("done", project.git("rev-parse", "main"))
    assert session.call("logs", id="greet")["logs"] == [{"source": "greet, attempt 1", "text": "안녕\n"}]
    assert session.call("logs", id="greet", characters=2)["truncated"]

    added = session.call("promise_add", text="내일 보고")
    first, second = session.call("promises")["promises"]
    assert (first["description"], first["task_id"], second["id"]) == ("Tell the operator", "greet", added["id"])
    session.call("promise_resolve", id=first["id"])
    assert [promise["description"] for promise in ws.json("promise", "pending")["promises"]] == ["내일 보고"]

    assert session.process.communicate()[0] == ""
    assert session.process.returncode == 0


def test_it_can_neither_approve_nor_go_without_a_scope(ws, project):
    session = Session(ws)
    tools = {tool["name"]: set(tool["inputSchema"]["properties"]) for tool in session.ask("tools/list")["tools"]}
    assert tools.keys() == {
        *("dispatch", "run", "status", "show", "logs", "plan", "promises", "promise_add", "promise_resolve"),
        *("diff", "cancel"),
    }
    assert tools["dispatch"] == {"team", "text", "file", "id", "queue", "after", "followups"}

    for task in ({"text": "Do it.", "id": "t"}, {"file": str(ws.task_file("t", allow_no_scope=True))}):
        refusal = session.refusal("dispatch", team="dev", allow_no_scope=True, **task)
        assert "allowed_resources" in refusal
        assert "--allow-no-scope" not in refusal
    assert "either" in session.refusal("dispatch", team="dev")
    assert "`id`" in session.refusal("dispatch", team="dev", text=TASK)
    assert "no run, task or gate" in session.refusal("show", id="t")

    ws.pipeline(step("a", "true"), gates=[{"id": "ok", "approval": "each_run"}], params={"v": "1"})
    started = session.call("run", pipeline="p", params={"v": "2"})
    assert started["gates"]["ok"]["state"] == "awaiting_approval"
    assert "Nothing is ticking" in started["note"]
    ws.cli("approve", "p-1.ok")
    before = ws.snapshot()
    assert session.call("plan")["actions"] == ws.json("--dry-run")["actions"] != []
    assert ws.snapshot() == before


def test_it_reads_a_change_and_its_checks_and_cancels_only_its_own_tasks(ws, project):
    ws.configure(repository={"verify": [["echo", "all is well"]]})
    project.run("echo two > src/app.txt", "manual", "theirs")
    session = Session(ws)
    session.call("dispatch", team="dev", id="mine", text=TASK.replace("auto", "manual"))
    session.call("dispatch", team="dev", id="wide", text=TASK.replace("src/hello", "hello"))
    ws.settle()

    assert "+안녕" in session.call("diff", id="mine")["diff"]
    assert session.call("diff", id="mine", characters=5)["truncated"]
    assert "all is well\n" in session.call("logs", id="mine", checks=True)["logs"][-1]["text"]
    assert "only a person" in session.refusal("cancel", id="theirs")
    assert "waits for a person" in session.refusal("cancel", id="wide")
    session.call("cancel", id="mine")
    ws.settle()
    assert [ws.state("mine"), ws.state("theirs")] == ["cancelled", "awaiting_approval"]


def test_a_task_cannot_get_around_its_scope_by_handing_out_work(ws, project):
    ws.pipeline(step("a"))
    project.run("echo two > src/app.txt", "manual", "narrow")
    session = Session(ws, RECONCILE_TASK="narrow")
    assert "within a scope" in session.refusal("dispatch", team="dev", id="wide", text=TASK)
    assert "within a scope" in session.refusal("run", pipeline="p")


def test_the_real_claude_code_dispatches_a_task(ws, project, tmp_path):
    tool = "mcp__reconciler__dispatch"
    server = {"command": RECONCILE[0], "args": [*RECONCILE[1:], "-C", str(ws.root), "mcp"]}
    config = ws.write("../mcp.json", json.dumps({"mcpServers": {"reconciler": server}}))
    script = [{"tool": [tool, {"team": "dev", "id": "greet", "text": TASK}]}, {"text": "Dispatched."}]
    agent = RealAgent("claude", tmp_path, script)

    options = ("--mcp-config", config, "--strict-mcp-config", "--allowedTools", tool)
    events = agent.claude("Have dev write a greeting.", *options, cwd=tmp_path)

    [answer] = [block for event in events if event["type"] == "user" for block in event["message"]["content"]]
    assert not answer.get("is_error"), answer
    assert "greet" in json.dumps(answer["content"])
    ws.settle()
    assert project.git("show", "main:src/hello.txt") == "안녕"


def test_a_coordinator_cannot_replace_the_repositorys_verify(ws, project):
    text = TASK.replace("---\n#", "verify: []\nreplace_verify: true\n---\n#")

    assert "only a person may set replace_verify" in Session(ws).refusal("dispatch", team="dev", id="t", text=text)
