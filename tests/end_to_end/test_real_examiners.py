"""The makers' own CLIs each serve as an examiner. The model API is scripted."""

import json

import pytest

from reconciler.sandbox import bubblewrap
from tests.support.project import Project
from tests.support.real_agents import RealAgent, shell
from tests.support.workspace import RECONCILE


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_its_test_confirms_the_change(ws, name):
    if problem := bubblewrap.why_unavailable():
        pytest.skip(problem)
    script = [shell(name, "echo 'grep -q mended src/b.txt' > tests/test.sh"), {"text": "I wrote a test."}]
    agent = RealAgent(name, ws.root.parent, script)
    project = Project(ws, {"src/b.txt": "b\n", "tests/test.sh": "true\n"})
    model = {"model": "gemini-2.5-pro"} if name == "gemini" else {}
    ws.configure(
        teams={"tester": {"agent": name, "sandbox": "strict", **model}},
        repository={"verify": [["sh", "tests/test.sh"]], "examiner": {"team": "tester"}},
    )
    file = project.task_file("t", "echo mended > src/b.txt", "tiered")

    commands = f'"$@" dispatch {file} --team dev && "$@" watch --until-idle'
    agent.run("sh", "-c", commands, "sh", *RECONCILE, cwd=ws.root)

    shown = ws.show("t")
    assert (shown["state"], shown["evidence"]["level"]) == ("done", "confirmed"), shown["evidence"]["text"]
    assert "You are the examiner" in json.dumps(agent.requests[0])
