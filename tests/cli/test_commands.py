import json
import os
import subprocess

import pytest

from reconciler.cli.main import run
from reconciler.cli.output import at_work
from tests.support.project import Project, git
from tests.support.workspace import RECONCILE, eventually, step, until_exists


def test_the_older_flags_work(ws):
    path = ws.pipeline(step("a"))

    ws.cli("--validate", path)
    assert "p" in ws.cli("--list").out
    ws.cli("--run", "p")
    ws.settle()
    ws.cli("--scan")
    assert json.loads(ws.cli("--status").out)["tasks"] == []
    assert ws.lines() == ["a"]


@pytest.mark.parametrize("args", [["statsu"], ["run"], ["status", "--nope"], ["run", "p", "--param", "x"]])
def test_bad_usage_exits_2(ws, args):
    assert ws.cli(*args, code=2).err


@pytest.mark.parametrize("command", ["show", "logs", "approve", "reject", "cancel", "retry", "run", "graph"])
def test_an_unknown_name_exits_1_and_is_named(ws, command):
    assert "nope" in ws.cli(command, "nope", code=1).err


def test_a_new_workspace_runs_its_example_and_init_overwrites_nothing(tmp_path, capsys):
    assert run(["init", str(tmp_path)]) == 0
    assert run(["-C", str(tmp_path), "validate", "--strict"]) == 0
    assert run(["-C", str(tmp_path), "run", "hello", "--wait"]) == 0
    (tmp_path / "reconciler.yaml").write_text("teams: {mine: {}}\n")

    assert run(["init", str(tmp_path)]) == 0
    assert (tmp_path / "reconciler.yaml").read_text() == "teams: {mine: {}}\n"


@pytest.mark.parametrize("branch", ["master", "#12/수정"])
def test_after_init_a_task_lands_on_the_current_branch_and_leaves_no_litter(tmp_path, branch, monkeypatch):
    monkeypatch.setattr("reconciler.cli.starter.CLIS", ())  # Whatever this machine has installed.
    root, task = tmp_path / "project", tmp_path / "task.md"
    task.write_text("---\nallowed_resources: {paths: [new.md]}\nverify: test -e new.md\n---\nMake new.md.\n")
    git(tmp_path, "init", "-b", branch, root)
    assert run(["init", str(root)]) == 0
    settings = root / "reconciler.yaml"
    settings.write_text(
        settings.read_text().replace("teams:\n", "teams:\n  dev1: {command: touch new.md, sandbox: auto}\n")
    )
    git(root, "add", ".")
    git(root, "commit", "-m", "Start")

    assert run(["-C", str(root), "dispatch", str(task), "--team", "dev1", "--wait"]) == 0
    assert "new.md" in git(root, "ls-tree", branch)
    assert git(root, "status", "--porcelain") == ""


def test_init_does_not_hide_a_memory_folder_of_the_project(tmp_path):
    (tmp_path / "memory").mkdir()

    assert run(["init", str(tmp_path)]) == 0
    assert not (tmp_path / "memory/.gitignore").exists()


def test_the_workspace_is_found_from_below_and_its_absence_is_explained(ws, tmp_path):
    ws.pipeline(step("a"))

    below = subprocess.run([*RECONCILE, "list", "--json"], cwd=ws / "pipelines", capture_output=True, check=True)
    outside = subprocess.run([*RECONCILE, "list"], cwd=tmp_path, capture_output=True, text=True)

    assert [pipeline["id"] for pipeline in json.loads(below.stdout)["pipelines"]] == ["p"]
    assert outside.returncode == 1
    assert "reconcile init" in outside.stderr
    assert "Traceback" not in outside.stderr


def test_the_graph_is_drawn_as_text_and_as_mermaid(ws):
    ws.pipeline(step("first"), step("end", depends_on="first"))

    text, mermaid = ws.cli("graph", "p").out, ws.cli("graph", "p", "--format", "mermaid").out

    assert text.index("first") < text.index("end")
    assert mermaid.startswith("flowchart")
    assert "-->" in mermaid


def test_logs_are_followed_to_the_end_of_the_task(ws):
    ws.pipeline(step("a", f"echo early; {until_exists('go')}; echo late"))
    ws.cli("run", "p")
    following = ws.spawn("logs", "-f", "p-1.a")
    eventually(lambda: following.stdout.readline() == "early\n")

    ws.write("go", "")
    ws.settle()

    assert (following.stdout.read(), following.wait()) == ("late\n", 0)


def test_work_left_with_nothing_ticking_is_pointed_out(ws):
    ws.pipeline(step("a", until_exists("go")))

    assert "Nothing is ticking" in ws.cli("run", "p").err


def test_a_reader_that_goes_away_causes_no_traceback(ws):
    reader, writer = os.pipe()
    os.close(reader)

    assert ws.spawn("status", stdout=writer).stderr.read() == ""
    os.close(writer)


def test_a_changed_schema_is_drift(ws):
    ws.cli("schema", ws / "schemas")
    ws.cli("schema", "--check", ws / "schemas")
    ws.write("schemas/pipeline.schema.json", "{}")

    assert "pipeline.schema.json" in ws.cli("schema", "--check", ws / "schemas", code=1).err


def test_a_rejected_run_has_ended_and_can_be_retried_at_once(ws):
    ws.pipeline(step("a"), gates=[{"id": "ok", "approval": "each_run"}])
    ws.cli("run", "p")

    ws.cli("reject", "p-1.ok")

    assert ws.state("p-1") == "failed"
    ws.cli("retry", "p-1")


def test_run_and_watch_say_that_work_is_held(ws):
    ws.pipeline(step("a"))
    ws.cli("pause")

    assert "has not started: the workspace is paused" in ws.cli("run", "p").out
    assert "has not ended" in ws.cli("watch", "--until-idle").err
    ws.cli("resume")
    assert "has not ended" not in ws.cli("watch", "--until-idle").err


def test_slow_work_shows_itself_on_a_terminal_and_leaves_nothing_behind(monkeypatch, capsys):
    monkeypatch.setattr("reconciler.cli.output._AT_WORK_EVERY_S", 0.01)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)

    with at_work("Counting"):
        eventually(lambda: "\rCounting… 0s" in capsys.readouterr().err)

    assert capsys.readouterr().err.endswith("\r\x1b[K")


def test_show_names_a_clone_only_while_it_is_there(ws):
    project = Project(ws)
    project.run("touch src/a", "auto", "landed")
    project.run("touch src/b", "manual", "waiting")
    ws.settle()

    assert "workdir" not in ws.cli("show", "landed").out
    assert "workdir" in ws.cli("show", "waiting").out
