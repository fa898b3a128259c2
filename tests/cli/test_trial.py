"""`doctor --trial` finds what would fail a task's checks, and a failure that the sandbox causes says so."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from reconciler.sandbox import bubblewrap
from reconciler.sandbox.hints import hint
from tests.support.project import Project, git


@pytest.fixture
def project(ws):
    return Project(ws)


def trial(ws, code, **repository):
    ws.configure(repository=repository)
    return [found for found in ws.json("doctor", "--trial", code=code)["checks"] if found["name"] == "trial"]


def test_it_runs_on_the_tip_in_a_clone_and_leaves_nothing(project, ws):
    ws.write("src/b.txt", "not committed\n")

    found = trial(ws, 0, setup=[["touch", "made"]], verify=[["ls", "made"]], required_verify=["grep -x b src/b.txt"])

    assert [each["status"] for each in found] == ["ok"] * 5
    assert "no test report, so exit codes decide" in found[3]["detail"]
    assert "$ ls made" in Path(found[4]["detail"].rpartition(" ")[2]).read_text()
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


RUNNER = """
import os, pathlib, socket
def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
cases = {"adds": True, "stores": %s}
body = "".join(f'<testcase name="{name}">{"" if runs else "<skipped/>"}</testcase>' for name, runs in cases.items())
pathlib.Path("report.xml").write_text(f"<testsuite>{body}</testsuite>")
"""


def trial_of_a_test_that_runs_if(ws, condition, *options):
    """Gives what the trial has found after its one command, and what it has said on the way."""
    ws.write("tests/run.py", RUNNER % condition)
    git(ws.root, "add", "tests")
    git(ws.root, "commit", "-qm", "Add tests")
    verify = [[os.path.realpath(sys.executable), "-IS", "tests/run.py"]]
    ws.configure(repository={"verify": verify, "tests": {"reports": ["report.xml"]}})
    done = ws.cli("doctor", "--trial", "--json", *options)
    return [found for found in json.loads(done.out)["checks"] if found["name"] == "trial"], done.err


def test_it_counts_tests_and_stays_in_the_sandbox_if_none_skips(project, ws):
    found, said = trial_of_a_test_that_runs_if(ws, "True")

    assert found[0]["detail"].endswith("passes: 2 pass")
    assert ("[1/1]" in said, "outside" in said) == (True, False)


def test_a_test_that_skips_for_a_variable_has_it_named_without_its_value(project, ws, monkeypatch):
    monkeypatch.setenv("SHOP_DATABASE", "sqlite:dummy")
    monkeypatch.setenv("UNRELATED", "1")

    found, said = trial_of_a_test_that_runs_if(ws, "'SHOP_DATABASE' in os.environ")

    assert found[0]["detail"].endswith("1 pass, 1 skipped")
    assert found[-1]["detail"].startswith("1 test skips in the sandbox and runs outside it (stores)")
    assert found[-1]["fix"].startswith("add SHOP_DATABASE to teams.dev.env.")
    assert said.index("now run outside it") < said.rindex("[1/1]")
    assert "sqlite:dummy" not in f"{found}{said}"


def test_a_test_that_skips_for_a_service_has_its_port_named(project, ws):
    if problem := bubblewrap.why_unavailable():
        pytest.skip(problem)
    project.team("dev", sandbox="strict")
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        found, _ = trial_of_a_test_that_runs_if(ws, f"listens({port})")

    assert found[-1]["fix"].startswith(f"add {port} to teams.dev.ports.")


def test_the_run_outside_has_neither_the_agents_keys_nor_the_operators_environment(project, ws, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", "/nowhere")
    ws.write("keys.env", "SHOP_KEY=dummy\n")
    ws.configure(env_file="keys.env")

    found, _ = trial_of_a_test_that_runs_if(ws, "{'SHOP_KEY', 'VIRTUAL_ENV'} & set(os.environ)")

    assert (found[-1]["status"], "skipped outside the sandbox too" in found[-1]["detail"]) == ("ok", True)


def test_the_run_outside_can_be_left_out(project, ws):
    found, said = trial_of_a_test_that_runs_if(ws, "False", "--sandbox-only")

    assert found[0]["detail"].endswith("1 skipped")
    assert said.count("[1/1]") == 1


def test_a_report_that_verify_does_not_write_is_a_warning(project, ws):
    found = trial(ws, 0, verify=[["true"]], tests={"reports": ["junit.xml"]})

    assert (found[1]["status"], "no test report at junit.xml" in found[1]["detail"]) == ("warning", True)
