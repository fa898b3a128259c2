import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from reconciler.sandbox import bubblewrap
from tests.agents.replaying import deaths
from tests.support.project import Project
from tests.support.workspace import eventually, step


@pytest.fixture
def project(ws):
    if problem := bubblewrap.why_unavailable():
        pytest.skip(problem)
    project = Project(ws)
    project.team("dev", sandbox="required", writable=[str(project.out)])
    return project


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
        argv = bubblewrap.confine(["sh", str(tmp_path / "wrapper")], project.out, {}, bubblewrap.Listing())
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
    assert [each["status"] for each in diagnoses(ws, "sandbox") if "agents of dev" in each["detail"]] == ["warning"]

    project.team("dev", sandbox="required")
    shown = project.run("touch $OUT/ran")
    assert shown["state"] == "queued"
    assert "No permissions to create new namespace" in shown["reason"]
    assert not (project.out / "ran").exists()
    assert "install bubblewrap" in next(c["fix"] for c in diagnoses(ws, "sandbox") if c["status"] == "error")


def test_doctor_names_what_an_agent_lacks(ws):
    found = {"agent": "codex", "command": [shutil.which("sh"), "-c", "echo 1.2.3"], "env": ["UNSET"], "sandbox": "auto"}
    ws.configure(teams={"gone": {"agent": "claude", "command": ["no-such-program"]}, "found": found})
    [gone] = diagnoses(ws, "agent gone")
    assert (gone["status"], gone["fix"][:40]) == ("error", "npm install -g @anthropic-ai/claude-code")
    version, login, variable = (check["detail"] for check in diagnoses(ws, "agent found"))
    assert version.endswith("1.2.3")
    assert "no login or API key" in login
    assert "UNSET" in variable


def by_default(ws, **team):
    """A project whose team `dev` names no sandbox. Its agent runs the lines of its prompt that begin with `$ `."""
    project = Project(ws)
    script = f"OUT={project.out}; eval \"$(sed -n 's/^[$] //p')\""
    ws.configure(teams={"dev": {"command": ["sh", "-c", script], "writable": [str(project.out)]} | team})
    return project


def test_by_default_an_agent_has_no_home_folder_local_port_or_remotes_login(ws):
    if problem := bubblewrap.why_unavailable(strict=True):
        pytest.skip(problem)
    project = by_default(ws)
    (Path.home() / "private").touch()
    project.git("remote", "add", "mirror", "https://me:dummy-login@forge.test/a.git")
    with socket.create_server(("127.0.0.1", 0)) as server:
        tries = {
            "clone": "touch src/new",
            "home": "test -e ~/private",
            "port": f"bash -c ': < /dev/tcp/127.0.0.1/{server.getsockname()[1]}'",
            "login": f"grep -q dummy-login .git/config {project.root}/.git/config",
        }
        script = "; ".join(f"if ({command}); then echo {name} >> $OUT/could; fi" for name, command in tries.items())
        assert project.run(script)["state"] == "done"
    assert (project.out / "could").read_text().split() == ["clone"]


def test_without_bubblewrap_a_task_waits_until_the_operator_opts_out(ws, broken_bwrap):
    project = by_default(ws)
    ws.configure(repository={"setup": [["touch", str(project.out / "set-up")]]})
    shown = project.run("touch $OUT/ran src/new")
    assert (shown["state"], os.listdir(project.out), "`sandbox: auto`" in shown["reason"]) == ("queued", [], True)
    [found] = diagnoses(ws, "strict")
    assert found["status"] == "error"
    assert all(words in found["fix"] for words in ("install bubblewrap", "`sandbox: auto`"))

    project.team("dev", sandbox="auto")
    ws.cli("resume")
    ws.tick_until(lambda: ws.state("t") == "done")


def test_without_bubblewrap_only_a_command_with_a_scope_waits(ws, broken_bwrap):
    project = Project(ws)
    ws.configure(teams={"script": {}}, limits={"retry_delay_seconds": 600})
    ws.pipeline(step("scoped", f"touch {project.out}/ran", allowed_resources={"paths": ["**"]}), step("plain"))
    ws.cli("run", "p")
    ws.tick_until(lambda: ws.notices("outage") and ws.state("p-1.plain") == "done")

    assert (ws.lines(), os.listdir(project.out), ws.step_states()["scoped"]) == (["plain"], [], "running")
    assert [each["status"] for each in diagnoses(ws, "strict")] == ["warning"]
    assert [each["status"] for each in diagnoses(ws, "team script")] == ["error"]


@pytest.mark.parametrize("check", ["verify", "health_probe"])
def test_without_bubblewrap_an_outside_worker_starts_and_its_checks_wait(ws, broken_bwrap, check):
    project = Project(ws)
    ran = ["touch", str(project.out / "ran")]
    ws.configure(teams={"dev": {"agent": "external"}})
    ws.configure(repository={"setup": [ran], check: [ran] if check == "verify" else ran})
    shown = project.run("true")
    assert (shown["state"], "setup was not run" in Path(shown["prompt"]).read_text()) == ("running", True)

    Path(shown["workdir"], "src/new").touch()
    ws.write("memory/events/t.done", "")
    ws.tick_until(lambda: ws.state("t") not in ("running", "checking", "in_line", "integrating", "verifying"))
    assert (ws.state("t"), os.listdir(project.out), project.landings()) == ("blocked", [], [])
    assert "the checks of dev will wait" in diagnoses(ws, "strict")[0]["detail"]


@pytest.mark.parametrize(
    ("agent", "file", "text"),
    [
        ("claude", ".claude/settings.json", '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}'),
        ("claude", ".claude/settings.json", '{"apiKeyHelper": "get-key"}'),
        ("gemini", ".gemini/.env", "GOOGLE_GENAI_USE_VERTEXAI=true"),
        ("gemini", ".gemini/settings.json", '{"security": {"auth": {"selectedType": "vertex-ai"}}}'),
    ],
)
def test_a_login_that_strict_knows_nothing_of_waits_for_the_operator(ws, agent, file, text):
    if problem := bubblewrap.why_unavailable(strict=True):
        pytest.skip(problem)
    project = by_default(ws, agent=agent)
    (Path.home() / file).parent.mkdir()
    (Path.home() / file).write_text(text)

    shown = project.run("touch $OUT/ran")

    assert (shown["state"], "cannot log in" in shown["reason"], os.listdir(project.out)) == ("queued", True, [])
    assert "`sandbox: auto`" in next(each["fix"] for each in diagnoses(ws, "strict dev") if each["status"] == "error")
