"""What `validate`, the prompt and an outside worker's hook make of a scope."""

import json
import os
import subprocess

import pytest

from tests.support.project import Project
from tests.support.workspace import RECONCILE


@pytest.mark.parametrize(
    ("team", "commands", "warning"),
    [
        ({"agent": "claude"}, ["pytest"], None),
        ({"agent": "codex"}, ["pytest"], "cannot be enforced for team 'dev' (a codex agent)"),
        ({"agent": "claude", "fallback": "other"}, [], "team 'other', the fallback of 'dev'"),
        ({"agent": "claude", "args": ["--bare"]}, ["pytest"], "--bare in its args"),
        ({"agent": "claude"}, ["make && make test"], "list each one by itself"),
    ],
)
def test_validate_says_where_commands_are_not_enforced(ws, team, commands, warning):
    ws.configure(teams={"dev": team, "other": {"agent": "gemini"}})
    scope = {"paths": ["src/**"], "commands": commands}
    ws.pipeline({"id": "a", "target_team": "dev", "task_desc": "Work.", "allowed_resources": scope})
    found = [finding for finding in ws.json("validate")["findings"] if finding["rule"] == "commands"]
    assert [(each["severity"], warning in each["message"]) for each in found] == [("warning", True)] * bool(warning)


def test_the_prompt_states_the_scope(ws):
    project = Project(ws)
    project.run("touch src/c", scope={"forbidden_paths": ["src/b.txt"], "commands": ["make"]}, verify=[["true"]])
    listed = [line for line in project.prompt(1).partition("## How")[0].splitlines() if line.startswith("- ")]
    assert listed == ["- `src/**`", "- `src/b.txt`", "- `make`", "- `true`"]


def test_an_outside_worker_can_use_the_hook(ws):
    project = Project(ws)
    ws.configure(teams={"dev": {"agent": "external"}})
    project.start("true")
    clone = ws.tick_until(lambda: ws.state("t") == "running" and ws.show("t")["workdir"])
    assert f"Work only in {clone}," in (ws / "state/prompts/t@1.md").read_text()

    def answer(path):
        call = json.dumps({"tool_name": "Write", "tool_input": {"file_path": f"{clone}/{path}"}})
        argv, env = [*RECONCILE, "-C", ws.root, "hook", "pre-tool-use"], os.environ | {"RECONCILE_TASK": "t"}
        return subprocess.run(argv, input=call, env=env, capture_output=True, text=True, check=True).stdout

    assert answer("src/c") == ""
    assert '"deny"' in answer("ops/job.txt")
