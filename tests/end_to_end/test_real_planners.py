"""The makers' own CLIs can write a plan, although their clone is read-only. The model API is scripted."""

import json

import pytest

from reconciler.sandbox import bubblewrap
from tests.support.crashing import THOROUGH
from tests.support.project import Project
from tests.support.real_agents import RealAgent, shell
from tests.support.workspace import RECONCILE

_FILE_TOOLS = {"claude": "Write", "gemini": "write_file"}
_ALL = [(name, mode) for name in ("claude", "codex", "gemini") for mode in ("required", "off")]


@pytest.mark.parametrize(("name", "mode"), _ALL if THOROUGH else _ALL[:1])
def test_a_planner_writes_tasks_with_its_shell_and_with_its_file_tool(ws, name, mode):
    if mode == "required" and (problem := bubblewrap.why_unavailable()):
        pytest.skip(problem)
    folder, tool = ws / "state/exchange/p-1.plan@1/tasks", _FILE_TOOLS.get(name)
    by_tool = {"tool": [tool, {"file_path": f"{folder}/b.md", "content": "Two."}]}
    script = [shell(name, 'echo One. > "$RECONCILE_TASKS/a.md"'), *([by_tool] if tool else []), {"text": "Planned."}]
    agent, _ = RealAgent(name, ws.root.parent, script), Project(ws)
    model = {"model": "gemini-2.5-pro"} if name == "gemini" else {}
    ws.configure(teams={"dev": {"agent": name, "sandbox": mode, **model}}, limits={"attempts_per_step": 1})
    spawns = {"allowed_resources": {"paths": ["src/**"]}}
    ws.pipeline({"id": "plan", "target_team": "dev", "task_desc": "Split the work.", "spawns": spawns})
    agent.run("sh", "-c", '"$@" run p && "$@" watch --until-idle', "sh", *RECONCILE, cwd=ws.root)

    shown = ws.show("p-1.plan")
    assert shown["state"] == "awaiting_approval", ws.cli("logs", "p-1.plan").out
    assert [task["text"] for task in shown["plan"]] == ["One.", "Two."][: len(script) - 1]
    assert "How to plan" in json.dumps(agent.requests[0])
