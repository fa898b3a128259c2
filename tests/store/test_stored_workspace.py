"""`format-1/` is a workspace as release 0.1.0 left it. Every later release must open it, so it is never made anew."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.project import git

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def ws(ws):
    shutil.copytree(STORED / "workspace", ws.root, dirs_exist_ok=True)
    git(ws.root, "init", "-q", "-b", "main")
    history = (STORED / "repository.fast-export").read_bytes()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=ws.root, input=history, check=True)
    git(ws.root, "reset", "-q", "--hard")
    return ws


def states(ws):
    status = ws.json("status", "--all")
    return {item["id"]: item["state"] for item in status["runs"] + status["tasks"]}


def test_it_opens_whole(ws):
    assert states(ws) == {
        "finished-1": "succeeded",
        "finished-1.a": "done",
        "failing-1": "failed",
        "failing-1.bad": "failed",
        "gated-1": "running",
        "running-1": "running",
        "running-1.slow": "running",
        "landed": "done",
        "escalated": "escalated",
        "asks": "awaiting_approval",
        "queued": "queued",
    }
    assert (ws.show("finished-1.a")["tokens"], ws.show("finished-1.a")["summary"]) == (7, "끝")
    assert ws.show("landed")["commit"] == git(ws.root, "rev-parse", "main")
    assert [promise["description"] for promise in ws.json("promise", "pending")["promises"]] == ["배포하기"]
    assert [notice["subject"] for notice in ws.notices("completion")] == ["finished-1.a", "theirs", "landed"]
    assert "landed" in ws.cli("audit").out


def test_its_live_work_goes_on_and_nothing_finished_runs_again(ws):
    ws.write("go", "")
    ws.cli("approve", "asks", "gated-1.ok")
    ws.cli("retry", "failing-1")

    ws.settle()

    assert {name: state for name, state in states(ws).items() if state not in ("done", "succeeded")} == {
        "escalated": "escalated"
    }
    assert sorted(ws.lines()) == ["a", "bad", "next", "next", "slow"]
    assert git(ws.root, "diff", "--name-only", "main~2", "main").split() == ["src/asks.txt", "src/queued.txt"]
    assert ws.json("run", "finished")["id"] == "finished-2"
