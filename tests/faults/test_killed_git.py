"""One git is killed, as by the kernel when memory is short, and the job that ran it lives on."""

import os
import shutil
import time

import pytest

from reconciler.errors import Interrupted
from reconciler.git.command import GitKilled
from reconciler.git.object_reader import ObjectReader
from reconciler.git.ref_deletion import deleting
from reconciler.git.repository import Repository
from reconciler.merge.handlers.guard import broken_pins
from reconciler.merge.handlers.views import diff_text
from reconciler.sandbox.checkout_cover import signing_keys
from tests.support.crashing import THOROUGH
from tests.support.project import Project

_GIT = shutil.which("git")


@pytest.fixture
def wrap_git(tmp_path, monkeypatch):
    """Puts a script in front of git. It runs only within a job, so the test's own commands are left alone."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def wrap(script):
        in_a_job = "grep -qs job_server /proc/$PPID/cmdline"
        (folder / "git").write_text(f'#!/bin/sh\nif {in_a_job}; then\n{script}\nfi\nexec {_GIT} "$@"\n')
        (folder / "git").chmod(0o755)

    return wrap


def _lands_untroubled(project):
    task = project.run("echo x >> $OUT/starts; echo new > src/new.txt; rm src/b.txt", verify=[["true"]])
    assert (task["state"], task["attempt"], project.landings()) == ("done", 1, ["t"]), task["reason"]
    assert (project.out / "starts").read_text() == "x\n"
    assert (project.git("status", "--porcelain"), project.git("branch"), project.leftovers()) == ("", "* main", [])
    assert list(project.root.glob(".git/**/*.lock")) == []
    assert {notice["topic"] for notice in project.ws.notices()} == {"completion"}


def _kill_calls(project, wrap_git, numbers):
    calls = project.out / "calls"
    wrap_git(f'echo >> {calls}; case " {numbers} " in *" $(wc -l < {calls}) "*) kill -9 $$;; esac')
    _lands_untroubled(project)
    return len(calls.read_text())


def test_a_killed_git_is_run_again_wherever_it_is(make_workspace, wrap_git):
    total = _kill_calls(Project(make_workspace("calm")), wrap_git, "")
    assert total > 30, "the script saw too few of git's calls"
    # Each job begins again after a kill, so several kills in one run fall in different places.
    plans = [[point] for point in range(1, total + 1)] if THOROUGH else [range(5, 3 * total, 29)]
    for points in plans:
        _kill_calls(Project(make_workspace(f"killed-{points[0]}")), wrap_git, " ".join(map(str, points)))


@pytest.mark.parametrize("victim", ["$$", "0"], ids=["git alone", "with its job"])
def test_the_lock_of_a_killed_deletion_is_cleared(ws, wrap_git, victim):
    project = Project(ws)
    wrap_git(
        f'case "$*" in *"update-ref --stdin") orders=$(cat)\n'
        f'  case "$orders" in delete*) mkdir {project.out}/killed && : > .git/packed-refs.lock &&\n'
        f"    kill -9 {victim};; esac\n"
        f'  printf "%s" "${{orders:+$orders\n}}" | {_GIT} "$@"; exit;;\nesac'
    )
    _lands_untroubled(project)
    assert (project.out / "killed").exists()


def test_a_killed_git_is_never_taken_for_an_answer(ws, tmp_path, wrap_git):
    project = Project(ws)
    tip = project.tip
    with Repository(ws.root) as repository:
        repository.objects = repository.objects.using(PATH=os.environ["PATH"])
        wrap_git("")
        (tmp_path / "bin/git").write_text("#!/bin/sh\nkill -9 $$\n")
        for question in (
            lambda: diff_text(repository, tip, tip, 1000),
            lambda: broken_pins(repository, {"src/a.txt": "0"}, tip),
            lambda: signing_keys(ws.root),
            lambda: ObjectReader(repository.objects, tmp_path / "errors").content(f"{tip}:src/a.txt"),
        ):
            with pytest.raises(Interrupted):
                question()


def test_somebody_elses_lock_stays(tmp_path):
    (tmp_path / "objects").mkdir()
    (lock := tmp_path / "packed-refs.lock").touch()
    os.utime(lock, (time.time() - 1,) * 2)
    with pytest.raises(GitKilled), deleting(tmp_path, ["refs/heads/ours"]):
        raise GitKilled
    assert lock.exists()
