"""Tasks that were dispatched after a backup come back when they are dispatched again."""

import shutil

import pytest

_WORK = "echo $RECONCILE_TASK >> $OUT/starts; echo x >> src/$RECONCILE_TASK.txt"


@pytest.fixture
def restore(project, ws):
    ws.configure(limits={"attempts_per_step": 1})
    ws.cli("pause")
    shutil.copytree(ws / "state", project.out / "backup", symlinks=True)

    def put_back():
        shutil.rmtree(ws / "state")
        shutil.copytree(project.out / "backup", ws / "state", symlinks=True)
        ws.cli("resume")

    return put_back


def test_each_comes_back_with_its_ending_and_its_work_and_nothing_runs_twice(project, ws, restore):
    project.task_file("done", _WORK)
    project.task_file("failed", f"{_WORK}; test -e $OUT/mended")
    project.task_file("escalated", f"{_WORK}; echo x > ops/job.txt")
    project.task_file("cancelled", _WORK, depends_on=["done"])
    folder = project.task_file("cut-off", _WORK, depends_on=["failed"]).parent
    names = ws.json("dispatch", folder)["ids"]
    ws.cli("cancel", "cancelled")
    ws.cli("resume")
    ws.settle()

    def facts():
        shown = [(task["state"], task["reason"], task["commit"]) for task in map(ws.show, names)]
        needs = sorted(need["id"] for need in ws.json("digest")["needs_you"])
        return shown, needs, (project.out / "starts").read_text(), project.tip

    before = facts()
    restore()
    project.task_file("new", _WORK, depends_on=["failed"])

    answer = ws.json("dispatch", folder)
    ws.settle()

    assert answer["ids"] == answer["recovered"] == names
    assert facts() == before
    assert "+x" in ws.cli("diff", "failed").out
    assert ws.json("dispatch", folder)["ids"] == []
    (project.out / "mended").touch()
    ws.cli("retry", "failed")
    ws.settle()
    assert (project.read("src/failed.txt"), ws.state("cut-off"), ws.state("cancelled")) == ("x\nx", "done", "cancelled")
    ws.cli("revert", "done")
    assert project.settled("done.revert")["state"] == "done"


def test_a_revert_since_the_backup_still_counts(project, ws, restore):
    ws.cli("resume")
    project.run(_WORK, name="base")
    ws.cli("revert", "base")
    ws.settle()
    restore()
    folder = project.task_file("next", _WORK, depends_on=["base"]).parent
    for ids in (["base"], []):
        answer = ws.json("dispatch", folder)
        ws.settle()
        assert answer["ids"] == ids
        assert "was reverted" in answer["skipped"][-1]["reason"]


def test_an_id_that_another_program_has_used_stays_taken(project, ws):
    ws.write("memory/events/t.collector_result.json", '{"task_id": "t", "verdict": "CLOSEOUT_DONE"}')
    assert "is taken" in ws.cli("dispatch", project.task_file("t", _WORK), code=1).err
