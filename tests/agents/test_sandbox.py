import os
import shutil
import subprocess
import tempfile

import pytest

from reconciler.agents import sandbox
from tests.agents.replaying import deaths
from tests.support.project import Project
from tests.support.workspace import eventually


@pytest.fixture
def project(ws):
    if problem := sandbox.why_unavailable():
        pytest.skip(problem)
    project = Project(ws)
    project.team("dev", sandbox="required", writable=[str(project.out)])
    return project


@pytest.fixture
def broken_bwrap(tmp_path, monkeypatch):
    program = tmp_path / "bin/bwrap"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


def test_an_agent_writes_only_what_is_its_own_and_cannot_read_our_keys(project, tmp_path):
    ws = project.ws
    ws.configure(env_file=str(ws.write("../keys.env", "TELEGRAM_BOT_TOKEN=1:x\n")))
    scratch = f"/tmp/$RECONCILE_TASK-{os.getpid()}"
    tries = {
        "clone": "echo new > src/new.txt && git add -A && git commit -qm mine",
        "exchange": "touch $RECONCILE_HEARTBEAT",
        "tmp": f"touch {scratch}",
        "workspace": f"touch {ws.root}/reconciler.yaml",
        "repository": f"touch {ws.root}/.git/config",
        "approval": f"mkdir -p {ws.root}/state/gates && touch {ws.root}/state/gates/t.approved",
        "marker": f"mkdir -p {ws.root}/memory/events && touch {ws.root}/memory/events/t.done",
        "home": "touch $HOME/.profile",
        "keys": f"grep -q TELEGRAM {tmp_path}/keys.env",
        "ledger": f"test -e {ws.root}/state/ledger.jsonl",
        "reconciler": f"test -e /proc/{os.getpid()}",
    }
    script = "; ".join(f"if ({command}); then echo {name} >> $OUT/could; fi" for name, command in tries.items())
    assert project.run(script)["state"] == "done"
    assert (project.out / "could").read_text().split() == ["clone", "exchange", "tmp"]
    assert project.read("src/new.txt") == "new"
    assert not os.path.exists(f"/tmp/t-{os.getpid()}")


def test_a_writable_folder_above_the_workspace_does_not_open_it(project, tmp_path):
    project.team("dev", sandbox="required", writable=[str(tmp_path), "~/.cache/new"])
    project.ws.configure(repository={"setup": [["sh", "-c", "touch ~/.cache/new/made"]]})
    verify = [["sh", "-c", f"! touch {project.root}/by-verify"]]
    shown = project.run(f"touch src/c {tmp_path}/beside; ! touch {project.root}/by-agent", verify=verify)
    assert shown["state"] == "done"
    assert (tmp_path / "beside").exists()
    assert not list(project.root.glob("by-*"))


def test_of_the_real_tmp_only_what_a_wrapper_names_is_seen(project, tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as named, tempfile.NamedTemporaryFile(dir="/tmp") as other:
        (tmp_path / "wrapper").write_text(f"ls -d {named}/. /tmp/*\n")
        argv = sandbox.confine(["sh", str(tmp_path / "wrapper")], project.out, {}, sandbox.SandboxMounts())
        seen = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()
    assert named in seen
    assert other.name not in seen


def test_a_sandboxed_agent_gets_its_grace_period(project):
    project.ws.configure(watchdog={"stop_grace_seconds": 30})
    project.start("trap 'sleep 0.3; touch $OUT/saved; exit' TERM; touch $OUT/held; while :; do sleep 0.05 || :; done")
    eventually((project.out / "held").exists)
    project.ws.cli("cancel", "t")
    assert project.settled()["state"] == "cancelled"
    assert (project.out / "saved").exists()


def test_a_killed_agent_is_told_from_a_crash(project):
    project.ws.configure(limits={"attempts_per_step": 1})
    project.run("kill -9 $$")
    assert deaths(project.ws) == ["process_gone"]


def diagnoses(ws, name):
    return [check for check in ws.json("doctor", code=None)["checks"] if check["name"] == name]


def test_without_bubblewrap_auto_goes_on_and_required_does_not(ws, broken_bwrap):
    project = Project(ws)
    project.team("dev", sandbox="auto")
    assert project.run("touch src/c", name="auto")["state"] == "done"
    assert [check["status"] for check in diagnoses(ws, "sandbox")] == ["warning"]

    project.team("dev", sandbox="required")
    shown = project.run("touch $OUT/ran")
    assert shown["state"] == "queued"
    assert "No permissions to create new namespace" in shown["reason"]
    assert not (project.out / "ran").exists()
    assert "install bubblewrap" in next(c["fix"] for c in diagnoses(ws, "sandbox") if c["status"] == "error")


def test_doctor_names_what_an_agent_lacks(ws):
    found = {"agent": "codex", "command": [shutil.which("sh"), "-c", "echo 1.2.3"], "env": ["UNSET"]}
    ws.configure(teams={"gone": {"agent": "claude", "command": ["no-such-program"]}, "found": found})
    [gone] = diagnoses(ws, "agent gone")
    assert (gone["status"], gone["fix"][:40]) == ("error", "npm install -g @anthropic-ai/claude-code")
    version, login, variable = (check["detail"] for check in diagnoses(ws, "agent found"))
    assert version.endswith("1.2.3")
    assert "no login or API key" in login
    assert "UNSET" in variable
