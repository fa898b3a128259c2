import os
import subprocess
from datetime import datetime

import pytest

from reconciler.cli.doctor import workspace as checks
from reconciler.people.handlers.approvers import user_name
from tests.support.project import Project, git
from tests.support.workspace import eventually, step, until_exists


def diagnoses(ws, name):
    return [found for found in ws.json("doctor", code=None)["checks"] if found["name"] == name]


def statuses(ws, name):
    return [found["status"] for found in diagnoses(ws, name)]


def test_health_is_written_after_every_tick(ws, clock):
    ws.pipeline(step("a", """echo '{"tokens": 7}' > $RECONCILE_RESULT"""), step("b", until_exists("go")))
    ws.write("pipelines/broken.yaml", "steps: [")
    ws.cli("run", "p")
    ws.tick_until(lambda: ws.state("p-1.a") == "done")
    first = ws.read_json("state/health.json")
    assert (first["active_pipelines"], first["tokens"]["used_today"], first["error_count"]) == (1, 7, 1)

    ws.write("state/health.json", "{torn")
    clock.advance(60)
    ws.tick()

    last = ws.read_json("state/health.json")
    assert (datetime.fromisoformat(last["last_tick"]) - datetime.fromisoformat(first["last_tick"])).seconds >= 60


def test_status_and_doctor_say_when_ticks_have_stopped(ws, clock):
    assert "no tick yet" in ws.cli("status").out
    ws.tick()
    assert ("othing is ticking" in ws.cli("status").out, statuses(ws, "ticks")) == (False, ["ok"])

    clock.advance(3 * 3600)

    (found,) = diagnoses(ws, "ticks")
    assert (found["status"], "reconcile watch" in found["fix"]) == ("warning", True)
    for text in (found["detail"], ws.cli("status").out):
        assert "Ticks have stopped" in text
        assert "3h ago" in text


def test_a_killed_watch_is_noticed_at_once(ws):
    watch = ws.spawn("watch")
    eventually(lambda: ws.json("status")["ticking"])
    watch.kill()
    watch.wait()

    assert statuses(ws, "ticks") == ["warning"]


def test_lingering(ws, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "SYSTEMD_RUNTIME", tmp_path)
    monkeypatch.setattr(checks, "LINGERING_USERS", tmp_path)
    assert [found["fix"] for found in diagnoses(ws, "lingering")] == [f"loginctl enable-linger {user_name()}"]

    (tmp_path / user_name()).touch()
    assert statuses(ws, "lingering") == ["ok"]


def test_each_fix_for_the_repository_leads_to_the_next(ws):
    def fix():
        (found,) = diagnoses(ws, "repository")
        return found["fix"]

    assert "git init" in fix()
    Project(ws)
    ws.configure(repository={"branch": "trunk"})
    assert "repository.branch" in fix()
    ws.configure(repository={"branch": "main", "remote": "origin"})
    assert "no remote origin" in fix()
    git(ws.root, "remote", "add", "origin", "../origin")
    assert statuses(ws, "repository") == statuses(ws, "git") == ["ok"]


@pytest.mark.parametrize(("program", "words"), [("other", "not installed"), ("git", "2.30.2")])
def test_a_missing_or_old_git(ws, monkeypatch, program, words):
    ws.write(f"../bin/{program}", "#!/bin/sh\necho git version 2.30.2\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(ws / "../bin"))

    (found,) = diagnoses(ws, "git")

    assert words in found["detail"]
    assert "Install git" in found["fix"]


def test_the_fixes_for_permissions_work_as_typed(ws):
    ws.configure(env_file="my secrets/env")
    assert statuses(ws, "permissions") == ["error"]
    ws.write("my secrets/env", "A=b").chmod(0o644)
    ws.pipeline(step("a")).chmod(0o666)
    before = ws.snapshot()

    found = diagnoses(ws, "permissions")

    assert ([each["status"] for each in found], ws.snapshot()) == (["warning"] * 2, before)
    for each in found:
        subprocess.run(each["fix"], shell=True, check=True)
    assert statuses(ws, "permissions") == ["ok"]


def test_a_state_folder_that_cannot_be_written(ws, monkeypatch):
    ws.tick()
    access = os.access  # Root may write anywhere.
    monkeypatch.setattr(os, "access", lambda path, mode, **more: path != ws / "state" and access(path, mode, **more))

    assert f"chmod u+rwX {ws / 'state'}" in ws.cli("doctor", code=1).out


def test_a_broken_pipeline_or_ledger_is_an_error(ws):
    ws.write("pipelines/p.yaml", "steps: [")
    ws.tick()
    assert statuses(ws, "pipelines") == ["error"]

    ledger = ws / "state/ledger.jsonl"
    ledger.write_bytes(b"damage\n" + ledger.read_bytes())
    assert "the ledger is damaged" in ws.cli("doctor", code=1).out


def test_the_warnings_of_the_settings_are_shown(ws):
    assert diagnoses(ws, "settings") == []
    ws.configure(teams={"dev": {"agent": "codex"}}, limits={"daily_usd": 5})
    [warning] = diagnoses(ws, "settings")
    assert (warning["status"], "`prices`" in warning["detail"]) == ("warning", True)
