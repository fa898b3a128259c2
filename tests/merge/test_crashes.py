"""The reconciler, and each of its git jobs, is killed on the way to a landing."""

import os
import shutil

import pytest

from reconciler.engine.reconciler import Reconciler
from tests.support.crashing import killed_at
from tests.support.project import Project
from tests.support.workspace import eventually


def git_that_kills(project, monkeypatch, command):
    """The first git with this argument does its work, and then its job dies before it can answer."""
    folder, once = project.out / "bin", project.out / "killed"
    folder.mkdir()
    (folder / "git").write_text(
        f'#!/bin/sh\ncase "$*" in *"{command}"*) ;; *) exec {shutil.which("git")} "$@";; esac\n'
        f'{shutil.which("git")} "$@"; code=$?\nmkdir {once} 2>/dev/null && kill -9 0\nexit $code\n'
    )
    (folder / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return once


@pytest.mark.parametrize(
    "command",
    [
        "read-tree --reset",
        "refs/heads/reconcile/t",
        "read-tree --no-recurse",
        "reconcile: land",
        "%(refname) refs/reconcile",
    ],
)
def test_a_job_that_is_killed_lands_once(project, monkeypatch, command):
    killed = git_that_kills(project, monkeypatch, command)

    task = project.run("echo new > src/new.txt; rm src/b.txt")

    assert killed.exists()
    assert (task["state"], task["attempt"], task["commit"], project.landings()) == ("done", 1, project.tip, ["t"])
    assert (project.git("status", "--porcelain"), project.git("branch"), project.leftovers()) == ("", "* main", [])


def test_killed_just_after_a_landing_with_the_target_then_moved_on(project, ws, monkeypatch):
    killed = git_that_kills(project, monkeypatch, "reconcile: land")
    project.run("echo new > src/new.txt", "manual")
    ws.cli("approve", "t")
    with Reconciler(ws.root) as reconciler:
        eventually(lambda: reconciler.run_pass() and ws.state("t") == "landing")
    eventually(killed.exists)
    landed = project.tip
    project.commit({"src/new.txt": "moved on\n"})

    task = project.settled()

    assert (task["state"], task["commit"], project.landings()) == ("done", landed, ["t"])
    assert project.read("src/new.txt") == "moved on"


def test_a_revert_that_is_killed_happens_once(project, ws, monkeypatch):
    killed = git_that_kills(project, monkeypatch, "reconcile: land")
    killed.mkdir()
    ws.configure(repository={"health_probe": ["sh", "-c", f"test ! -e src/bad.txt || ! rmdir {killed}"]})

    assert project.run("touch src/bad.txt")["state"] == "failed"
    assert (killed.exists(), project.landings(), project.git("status", "--porcelain")) == (True, ["t", "t"], "")


def test_a_reconciler_that_is_killed_over_and_over_lands_once(ws):
    """Each run dies a little later than the one before, so every state is left and taken up again."""
    project = Project(ws)
    project.team("judge", "echo review >> $0/trace")
    ws.configure(repository={"verify": ["true"], "health_probe": ["true"]})
    file = project.task_file("t", "echo start >> $OUT/trace; touch src/new.txt", "manual", review={"team": "judge"})

    def drive():
        if ws.cli("show", "t", code=None).code:
            ws.cli("dispatch", file, "--team", "dev")
        ws.settle()
        ws.cli("approve", "t", code=None)
        ws.settle()

    kills = 0
    while ws.cli("show", "t", code=None).code or ws.state("t") != "done":
        kills += killed_at(kills % 53, drive)

    assert kills > 20
    assert ((project.out / "trace").read_text(), project.landings()) == ("start\nreview\n", ["t"])
    assert (ws.events(), project.leftovers()) == (["t.collector_result.json", "t.done"], [])
