import os

import pytest

from tests.support.workspace import eventually, is_alive, step

ASK = {"id": "ok", "approval": "each_run"}


def waiting(ws):
    return [approval["id"] for approval in ws.json("status")["approvals"]]


def test_a_failed_check_fails_the_run_before_anybody_is_asked(ws):
    ws.pipeline(step("a"), gates=[ASK, {"id": "clean", "check": ["sh", "-c", "echo dirty; exit 4"]}])
    assert "exited 4: dirty" in ws.cli("run", "p", "--wait", code=1).err
    assert (ws.lines(), ws.notices("approval"), waiting(ws)) == ([], [], [])


def test_a_waiting_check_is_run_again_until_it_passes(ws):
    ws.pipeline(step("a"), gates=[{"id": "ready", "check": ["test", "-e", "ready"], "on_fail": "wait"}])
    ws.cli("run", "p")
    ws.settle()
    assert "gate ready" in ws.show("p-1.a")["reason"]

    ws.write("ready", "")
    ws.settle()
    assert ws.state("p-1") == "succeeded"


def test_recheck_seconds_holds_for_a_new_tick_too(ws, clock):
    gate = {"id": "ready", "check": ["test", "-e", "ready"], "on_fail": "wait", "recheck_seconds": 600}
    ws.pipeline(step("a"), gates=[gate])
    ws.cli("run", "p")
    ws.settle()
    ws.write("ready", "")
    ws.settle()
    assert ws.state("p-1") == "running"

    clock.advance(600)
    ws.settle()
    assert ws.state("p-1") == "succeeded"


def test_cancelling_a_run_ends_its_check(ws):
    ws.pipeline(step("a"), gates=[{"id": "slow", "check": ["sh", "-c", "echo $$ > pid; exec sleep 600"]}])
    ws.spawn("run", "p", "--wait")
    eventually(lambda: ws.lines("pid"))
    ws.cli("cancel", "p-1")
    assert (ws.state("p-1"), is_alive(ws.lines("pid")[0])) == ("cancelled", False)


def test_an_approval_is_for_one_gate_of_one_run(ws):
    ws.pipeline(step("a"), step("b", depends_on="a"), gates=[ASK | {"before": "b"}])
    ws.cli("run", "p")
    ws.cli("run", "p")
    ws.settle()
    assert (waiting(ws), ws.lines()) == (["p-1.ok", "p-2.ok"], ["a", "a"])

    ws.cli("approve", "p-1.ok")
    ws.settle()

    assert (ws.state("p-1"), waiting(ws)) == ("succeeded", ["p-2.ok"])
    assert "not waiting" in ws.cli("approve", "p-1.ok", code=1).err


def test_a_rejection_fails_the_run_and_a_retry_asks_again(ws):
    ws.pipeline(step("a"), gates=[ASK])
    ws.cli("run", "p")
    ws.cli("reject", "p-1.ok", "--note", "not today")
    ws.settle()
    assert (ws.state("p-1"), "not today" in ws.show("p-1")["reason"], ws.lines()) == ("failed", True, [])

    ws.cli("retry", "p-1")
    ws.settle()
    assert waiting(ws) == ["p-1.ok"]


def test_approval_of_a_version_lapses_when_the_pipeline_or_its_template_changes(ws):
    ws.configure(teams={"agent": {"sandbox": "off", "command": ["cat"]}})
    prompted = {"id": "a", "target_team": "agent", "task_file": "templates/a.md", "allow_no_scope": True}
    gates = [ASK | {"approval": "each_version"}]
    ws.write("pipelines/templates/a.md", "One")
    ws.pipeline(prompted, gates=gates)
    ws.cli("run", "p")
    ws.cli("approve", "p-1.ok")
    ws.cli("run", "p", "--wait")

    ws.write("pipelines/templates/a.md", "Two")
    ws.cli("run", "p")
    ws.write("pipelines/templates/a.md", "One")
    ws.pipeline(prompted, gates=gates, description="changed")
    ws.cli("run", "p")
    ws.settle()

    assert waiting(ws) == ["p-3.ok", "p-4.ok"]


@pytest.mark.parametrize("kind", ["symlink", "fifo", "stranger", "regular"])
def test_only_an_approvers_regular_file_approves(ws, kind):
    ws.pipeline(step("a"), gates=[ASK])
    ws.cli("run", "p")
    path = ws.write("state/gates/real", "").with_name("p-1.ok.approved")
    {"symlink": lambda: path.symlink_to("real"), "fifo": lambda: os.mkfifo(path)}.get(kind, path.touch)()
    if kind == "stranger":
        ws.configure(approvers=["somebody-else"])
        assert "not among the approvers" in ws.cli("approve", "p-1.ok", code=1).err

    ws.settle()

    assert ws.lines() == (["a"] if kind == "regular" else [])
    assert len(ws.notices("problem")) == (kind != "regular")


def test_a_task_cannot_approve(ws, monkeypatch):
    ws.pipeline(step("a"), gates=[ASK])
    ws.cli("run", "p")
    monkeypatch.setenv("RECONCILE_TASK", "other")
    assert "only a person" in ws.cli("approve", "p-1.ok", code=1).err


def test_a_task_cannot_take_a_failure_off_the_list(ws, monkeypatch):
    ws.pipeline(step("a"), gates=[{"id": "red", "check": ["false"]}])
    ws.cli("run", "p", "--wait", code=1)
    monkeypatch.setenv("RECONCILE_TASK", "other")
    assert "only a person" in ws.cli("dismiss", "p-1", code=1).err
    assert ws.json("digest")["needs_you"]


def test_approve_works_beside_watch(ws):
    ws.pipeline(step("a"), gates=[ASK])
    watcher = ws.spawn("watch")
    eventually(lambda: ws.json("status")["ticking"])
    assert ws.cli("run", "p").err == ""

    ws.cli("approve", "p-1.ok")

    eventually(lambda: ws.state("p-1") == "succeeded")
    assert any("p-1.a  done" in line for line in watcher.stdout)  # It prints a little after it commits.
    watcher.terminate()
    watcher.communicate()
    assert (watcher.returncode, ws.json("status")["ticking"]) == (0, False)
