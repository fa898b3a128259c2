"""The archive's files are for reading. The ledger is the truth."""

import shutil
import subprocess

import pytest

from reconciler.store import ledger
from tests.support.workspace import step


@pytest.fixture
def finished(ws, monkeypatch):
    """`bad` has failed and `good` is done, and both are in a closed segment."""
    ws.configure(limits={"attempts_per_step": 1})
    ws.configure(
        teams={
            "dev": {
                "sandbox": "off",
                "command": ["sh", "-c", "echo $RECONCILE_TASK >> trace; [ $RECONCILE_TASK != bad ]"],
            }
        }
    )
    for name in ("bad", "good"):
        dispatch(ws, name, "--wait", code=None)
    ws.cli("dismiss", "bad")
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "SEGMENT_BYTES", 1)
        ws.tick()
    assert b'"id":"bad"' not in (ws / "state/ledger.jsonl").read_bytes()
    return ws


def dispatch(ws, name, *options, code=0):
    return ws.cli("dispatch", ws.task_file(name), "--team", "dev", "--allow-no-scope", *options, code=code)


def file_of(ws, name):
    return ws / f"state/archive/tasks/{name}.json"


@pytest.mark.parametrize("index", ["kept", "deleted"])
def test_an_edit_releases_no_dependant_and_is_put_right(finished, index):
    ws, original = finished, file_of(finished, "bad").read_bytes()
    file_of(ws, "bad").write_bytes(original.replace(b'"failed"', b'"done"'))
    if index == "deleted":
        shutil.rmtree(ws / "state/archive-index")

    assert ws.state("bad") == "failed"
    assert "which is failed" in dispatch(ws, "next", "--after", "bad", code=1).err

    ws.tick()
    assert file_of(ws, "bad").read_bytes() == original
    assert ws.lines() == ["bad", "good"]


@pytest.mark.parametrize("gone", ["state/archive/tasks/good.json", "state/archive"])
def test_what_is_deleted_is_still_known_and_the_next_tick_rebuilds_it(finished, gone):
    ws, original = finished, file_of(finished, "good").read_bytes()
    subprocess.run(["rm", "-r", ws / gone, ws / "memory"], check=True)
    before = ws.snapshot()

    assert ws.state("good") == "done"
    assert {task["id"] for task in ws.json("status", "--all")["tasks"]} == {"good", "bad"}
    assert ws.snapshot() == before
    assert "is taken" in dispatch(ws, "good", code=1).err

    ws.tick()
    assert file_of(ws, "good").read_bytes() == original


def test_a_file_that_somebody_has_planted_is_no_record(finished):
    file_of(finished, "planted").write_bytes(file_of(finished, "good").read_bytes().replace(b"good", b"planted"))

    assert "which is no task" in dispatch(finished, "next", "--after", "planted", code=1).err


def test_a_record_that_is_lost_for_good_stops_only_what_needs_it(finished):
    ws = finished
    ws.cli("pause")
    dispatch(ws, "needs-it", "--after", "good")
    dispatch(ws, "free", "--queue")
    file_of(ws, "good").write_text("{")
    shutil.rmtree(ws / "state/ledger")

    ws.cli("resume")
    ws.settle()

    assert (ws.state("free"), ws.state("needs-it")) == ("done", "queued")
    assert "good.json is damaged" in ws.show("needs-it")["reason"]
    assert all("good.json is damaged" in problem for problem in ws.json("status", "--all")["problems"])
    assert len(ws.notices("problem")) == 1


def test_a_live_tasks_file_has_the_state_that_show_gives(ws):
    ws.pipeline(step("a", "sleep 60"))
    ws.cli("run", "p")

    stored = ws.read_json("state/tasks/p-1.a.json")

    assert (stored["state"], len(stored["attempts"])) == ("running", 1)
