"""A person's way through every stop, with the reconciler or one of its jobs killed all along it."""

import json
from pathlib import Path

import pytest

from tests.merge.test_crashes import git_that_kills
from tests.support.crashing import THOROUGH, killed_at
from tests.support.project import Project

ASK = json.dumps({"status": "needs_input", "question": "Which?"})
AGENT = f"""echo $RECONCILE_ATTEMPT >> $OUT/starts; echo $RECONCILE_ATTEMPT >> src/new; \
if [ $RECONCILE_ATTEMPT = 1 ]; then echo '{ASK}' > $RECONCILE_RESULT; else echo hourly > ops/job.txt; fi"""


def take_next_step(project):
    """It goes by what `show` says, as a person would who does not know whether their last command got through."""
    ws = project.ws
    ws.settle()
    task = ws.show("t")
    match task["state"]:
        case "awaiting_input":
            ws.cli("answer", "t", "This one.")
        case "escalated":
            ws.cli("approve", "t", "--allow", "ops/**")
        case "awaiting_approval" if task["attempt"] == 2:
            ws.cli("revise", "t", "--note", "Once more.")
        case "awaiting_approval":
            ws.cli("approve" if task["finished_by"] else "take", "t")
        case "taken":
            Path(task["workdir"], "src/mine").write_text("by hand\n")
            ws.cli("submit", "t")
        case "done" if not task["reverted"]:
            ws.cli("revert", "t")


def test_every_decision_takes_effect_once_however_often_the_reconciler_is_killed(ws):
    project = Project(ws)
    project.start(AGENT, "manual")

    stride = 1 if THOROUGH else 5
    kills = rounds = point = 0
    while not ws.show("t")["reverted"]:
        rounds += 1
        assert rounds < 2000, ws.show("t")
        # Each step is killed ever later until it gets through, so none escapes by being short.
        killed = killed_at(point, lambda: take_next_step(project))
        kills += killed
        point = point + stride if killed else 0
    ws.settle()

    task = ws.show("t")
    assert kills > 10
    assert ((project.out / "starts").read_text(), project.landings()) == ("1\n2\n3\n", ["t.revert", "t"])
    assert ([note["text"] for note in task["notes"]], len(task["widened"])) == (["This one.", "Once more."], 1)
    assert (project.read("src/new", task["commit"]), project.read("src/mine", task["commit"])) == ("1\n2\n3", "by hand")
    assert (project.git("diff", "main~2", "main"), project.leftovers()) == ("", [])


@pytest.mark.parametrize("command", ["refs/heads/reconcile/t", "read-tree --reset"])
def test_a_killed_handover_loses_neither_the_agents_files_nor_a_persons(ws, monkeypatch, command):
    project = Project(ws)
    killed = git_that_kills(project, monkeypatch, command)
    killed.mkdir()
    Path(project.run(AGENT)["workdir"], "src/mine").write_text("by hand\n")
    killed.rmdir()

    folder = Path(ws.json("take", "t")["workdir"])

    assert killed.exists()
    assert [(folder / "src" / name).read_text() for name in ("new", "mine")] == ["1\n", "by hand\n"]
