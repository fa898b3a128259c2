"""The reconciler and its landing job are killed while a stack with a bad change in it is on its way."""

import pytest

from tests.merge.test_crashes import git_that_kills
from tests.support.crashing import THOROUGH, killed_at
from tests.support.project import Project


@pytest.mark.parametrize("queue", [{"parallel": 3}, {"batch": 4}], ids=str)
def test_a_stack_lands_each_sound_change_once(ws, monkeypatch, queue):
    project, names = Project(ws), ("a", "b", "bad", "c")
    verify = [["sh", "-c", "test ! -e src/bad"]]
    ws.configure(limits={"attempts_per_step": 1}, repository={"verify": verify, "queue": queue})
    after_first_landing = git_that_kills(project, monkeypatch, "reconcile: land")
    ws.cli("pause")
    for name in names:
        file = project.task_file(name, f"echo {name} >> $OUT/starts; touch src/{name}")
        ws.cli("dispatch", file, "--team", "dev", "--queue")
    ws.cli("resume")

    kills = 0
    while killed_at((5 + kills % 23) if THOROUGH else 20 + 7 * kills, ws.settle):
        kills += 1

    assert kills > 2
    assert after_first_landing.exists()
    assert [ws.state(name) for name in names] == ["done", "done", "failed", "done"]
    assert (sorted(project.landings()), project.leftovers()) == (["a", "b", "c"], [])
    assert sorted((project.out / "starts").read_text().split()) == sorted(names)
