"""`doctor --trial` finds what would fail a task's checks, and a failure that the sandbox causes says so."""

from pathlib import Path

import pytest

from reconciler.sandbox import bubblewrap
from reconciler.sandbox.hints import hint
from tests.support.project import Project


@pytest.fixture
def project(ws):
    return Project(ws)


def trial(ws, code, **repository):
    ws.configure(repository=repository)
    return [found for found in ws.json("doctor", "--trial", code=code)["checks"] if found["name"] == "trial"]


def test_it_runs_on_the_tip_in_a_clone_and_leaves_nothing(project, ws):
    ws.write("src/b.txt", "not committed\n")

    found = trial(ws, 0, setup=[["touch", "made"]], verify=[["ls", "made"]], required_verify=["grep -x b src/b.txt"])

    assert [each["status"] for each in found] == ["ok"] * 3
    assert (project.leftovers(), (ws / "made").exists(), ws.json("status")["tasks"]) == ([], False, [])
    assert project.run("echo x > src/a.txt")["state"] == "done"


def test_with_no_check_it_warns(project, ws):
    assert [each["status"] for each in trial(ws, 0)] == ["warning"]


def test_a_file_that_only_the_operator_has_is_named_with_its_setting(project, ws):
    ws.write("local.log", "")
    (failed,) = trial(ws, 1, verify=[["cat", "local.log"]])
    assert "no local.log; make it in setup, or lend it with repository.include_ignored" in failed["detail"]
    assert failed["fix"].startswith("change the setting named above")
    assert "No such file" in Path(failed["fix"].rpartition(" ")[2]).read_text()

    assert trial(ws, 0, include_ignored=["local.log"])[0]["status"] == "ok"


def test_a_write_that_the_sandbox_refuses_is_named_with_its_setting(project, ws):
    if problem := bubblewrap.why_unavailable():
        pytest.skip(problem)
    project.team("dev", sandbox="required")
    (failed,) = trial(ws, 1, verify=[["sh", "-c", "mkdir ~/.tool"]])
    assert "keeps ~/.tool read-only; add its folder to teams.dev.writable" in failed["detail"]


@pytest.mark.parametrize("output", ["cat: src/b.txt: No such file or directory", "assert 1 == 2", "x.log: not found"])
def test_the_changes_own_fault_gets_no_hint(project, output):
    assert hint(output, team="dev", workdir=project.out, repository=project.root, sandboxed=True) is None
