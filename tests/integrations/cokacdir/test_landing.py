from pathlib import Path

import pytest

from tests.support.claims import collected, report
from tests.support.project import Project


@pytest.fixture
def project(ws):
    ws.configure(teams={"people": {"agent": "external", "sandbox": "off"}})
    return Project(ws)


def hand_out(project, team="people", **terms):
    ws = project.ws
    ws.cli("dispatch", project.task_file("t", "", **terms), "--team", team)
    ws.tick_until(lambda: ws.state("t") == "running")
    return Path(ws.show("t")["workdir"])


def test_finish_from_the_clone_lands_the_change(ws, project):
    project.git("add", "--force", "reconciler.yaml")
    project.git("commit", "-qm", "keep the settings")
    clone = hand_out(project)
    assert str(clone) in Path(ws.show("t")["prompt"]).read_text()
    (clone / "src/b.txt").write_text("new")

    assert ws.spawn("finish", "t", cwd=clone / "src").wait() == 0

    assert (ws.state("t"), project.read("src/b.txt"), project.landings()) == ("done", "new", ["t"])


@pytest.mark.parametrize("way", ["finish", "result", "marker"])
def test_every_kind_of_claim_meets_the_scope_guard(ws, project, way):
    (hand_out(project) / "ops/job.txt").write_text("hourly")

    if way == "finish":
        assert "ops/job.txt" in ws.cli("finish", "t", code=1).err
    elif way == "result":
        report(ws)
    else:
        ws.write("memory/events/t.done", "")

    assert (project.settled()["state"], project.landings()) == ("escalated", [])
    assert ws.events() == ["t.collector_result.json", "t.escalate", "t.scope-violation.json"]


def test_finish_says_when_the_checks_fail(ws, project):
    (hand_out(project, verify=[["false"]]) / "src/b.txt").write_text("new")

    assert "not accepted" in ws.cli("finish", "t", code=1).err
    assert project.landings() == []


def test_finish_does_not_wait_for_a_person(ws, project):
    (hand_out(project, policy="manual") / "src/b.txt").write_text("new")

    assert ws.json("finish", "t")["state"] == "awaiting_approval"

    ws.write("memory/events/t.done", "")
    ws.tick()
    assert ws.events() == []


def test_a_bots_change_lands_once_its_owner_is_proved(ws, project, server):
    server.install(ws)
    clone = hand_out(project, "bot")
    ws.tick_until(server.schedules)
    (clone / "src/b.txt").write_text("new")
    server.move("running")

    assert "--attempt" in ws.cli("finish", "t", code=1).err
    (clone / "stray").write_text("")
    assert "out of scope: stray" in ws.cli("finish", "t", "--attempt", 1, code=1).err
    (clone / "stray").unlink()
    assert "NOOP_NOT_READY" in ws.json("finish", "t", "--attempt", 1)["reason"]
    assert project.landings() == []

    server.move("finished")
    assert (project.settled()["state"], project.landings()) == ("done", ["t"])
    assert collected(ws)["owner_proof"]["l2_verdict"] == "owner"


def test_a_rehearsal_calls_no_bot(ws, project, server):
    server.install(ws)
    ws.pipeline({"id": "a", "target_team": "bot", "task_desc": "Tidy.", "allowed_resources": {"paths": ["src/**"]}})

    assert "succeeded" in ws.cli("run", "p", "--dry-run").out
    assert server.calls("--version") == []
