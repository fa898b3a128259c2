import os
import shutil
import subprocess
import time

import pytest

from reconciler.process import claims
from tests.support.crashing import killed_at, sweep
from tests.support.project import Project
from tests.support.workspace import RECONCILE, eventually, step, until_exists

DAY = 86400


def names(ws, holding):
    paths = (path for top in ("state", "memory") for path in (ws / top).rglob("*"))
    return sorted(str(path.relative_to(ws.root)) for path in paths if holding in path.name)


def dispatch(ws, name, *options, script="echo Finished."):
    ws.configure(teams={"agent": {"command": ["sh", "-c", f"cat > /dev/null; {script}"], "sandbox": "off"}})
    task_file = ws.task_file(name, f"Do {name}.")
    return ws.cli("dispatch", task_file, "--team", "agent", "--allow-no-scope", *options, code=None)


def finish_some_work(ws):
    ws.pipeline(step("a"), step("b", "false", depends_on="a"))
    ws.cli("run", "p", "--wait", code=1)
    assert dispatch(ws, "solo", "--wait").code == 0
    ws.settle()
    ws.cli("dismiss", "p-1")


def test_old_work_goes_whole_and_its_ids_stay_taken(ws, clock):
    finish_some_work(ws)
    assert ws.json("gc")["files"] == 0
    clock.advance(31 * DAY)
    before = ws.snapshot()
    preview = ws.json("gc", "--dry-run")
    assert ws.snapshot() == before

    pruned = ws.json("gc")

    assert (pruned["runs"], pruned["tasks"]) == (preview["runs"], preview["tasks"]) == (1, 3)
    ws.settle()
    assert names(ws, "p-1") == names(ws, "solo") == os.listdir(ws / "state/texts") == []
    assert os.listdir(ws / "state/ledger") == []
    assert ws.json("status", "--all")["tasks"] == []
    assert "is taken" in dispatch(ws, "solo").err
    assert "is taken" in dispatch(ws, "other", "--id", "p-1.a").err
    assert ws.json("run", "p")["id"] == "p-2"


def test_other_peoples_files_stay_and_a_pruned_event_does_not_fire_again(ws):
    ws.write("memory/reports/solo.md", "The worker's own.")
    finish_some_work(ws)
    ws.pipeline(step("a"), name="q", triggers=[{"event": "theirs.done"}])
    time.sleep(0.02)
    theirs = [
        ws.write(name, '{"task_id": "solo"}')
        for name in (
            *("memory/events/theirs.done", "memory/events/theirs.collector_result.json", "memory/events/solo.escalate"),
            *("memory/heartbeats/solo", "memory/capabilities/solo.json", "state/gates/p-1.open.approved"),
            *("state/logs/cron.log", "state/quarantine/x.yaml", "state/incoming/x", "state/texts/notes"),
        )
    ]
    (ws / "state/exchange/solo@1/link").symlink_to(ws / "memory")
    ws.settle()
    assert ws.state("q-1") == "succeeded"

    assert ws.json("gc", "--older-than", 0)["runs"] == 2
    shutil.rmtree(ws / "state/cache")

    assert ws.settle() == []
    assert all(path.exists() for path in theirs)
    assert ws.lines("memory/reports/solo.md") == ["The worker's own."]


def test_live_work_and_what_it_needs_stay(ws):
    assert dispatch(ws, "earlier", "--wait").code == 0
    ws.pipeline(step("a", "echo kept"), step("b", until_exists("go"), depends_on="a"))
    ws.cli("run", "p")
    ws.tick_until(lambda: ws.lines() == ["a", "b"])
    ws.cli("pause")
    assert dispatch(ws, "later", "--after", "earlier").code == 0

    assert ws.json("gc", "--older-than", 0)["tasks"] == 0

    ws.write("go", "")
    ws.cli("resume")
    ws.settle()
    assert (ws.state("p-1"), ws.state("later"), ws.lines()) == ("succeeded", "done", ["a", "b"])
    assert "kept" in ws.cli("logs", "p-1.a").out


def test_a_run_that_was_retried_lately_stays_whole(ws, clock):
    finish_some_work(ws)
    for path in (ws / "state").rglob("*"):
        os.utime(path, (1e9, 1e9))
    ws.cli("retry", "p-1")
    ws.settle()
    clock.advance(DAY)

    ws.cli("gc")

    assert ws.step_states() == {"a": "succeeded", "b": "failed"}
    assert ws.state("p-1.a") == "done"


def test_a_task_whose_clone_is_left_stays(ws):
    finish_some_work(ws)
    work = ws.write("state/clones/solo/work.txt", "unmerged")

    said = ws.cli("gc", "--older-than", 0).out

    assert "Pruned 1 run, 2 tasks" in said
    assert "Kept solo: its clone" in said
    assert (work.read_text(), ws.state("solo")) == ("unmerged", "done")
    assert "Finished." in ws.cli("logs", "solo").out


def test_unmerged_work_stays_on_its_branch_and_landed_work_still_passes_the_audit(ws):
    project = Project(ws)
    assert project.run("echo landed > src/b.txt", name="landed")["state"] == "done"
    assert project.run("echo astray > ops/job.txt", name="astray")["state"] == "escalated"
    assert project.run("echo unmerged > src/b.txt; false", name="broken")["state"] == "failed"
    ws.cli("dismiss", "broken")

    assert ws.json("gc", "--older-than", 0)["tasks"] == 2

    assert names(ws, "landed") == names(ws, "broken") == []
    assert project.read("src/b.txt", "reconcile/broken") == "unmerged"
    assert "astray" in ws.cli("diff", "astray").out
    ws.cli("audit")


def test_a_failed_run_stays_whole_with_its_gates_log_until_it_is_dismissed(ws):
    gate = {"id": "shut", "check": ["sh", "-c", "echo No backup.; false"], "before": ["b"]}
    ws.pipeline(step("a"), step("b", depends_on="a"), gates=[{"id": "open", "check": ["true"]}, gate])
    ws.cli("run", "p", "--wait", code=1)
    ws.settle()
    assert ws.json("gc", "--older-than", 0)["runs"] == 0
    assert "No backup." in ws.cli("logs", "p-1.shut").out
    ws.cli("dismiss", "p-1")
    assert ws.json("gc", "--older-than", 0)["runs"] == 1


def test_gc_frees_space_on_a_disk_with_none(ws, tmp_path):
    assert dispatch(ws, "solo", "--wait", script="yes | head -c 200000").code == 0
    ws.cli("promise", "resolve", ws.json("promise", "add", "one")["id"])
    ws.settle()
    (disk := tmp_path / "disk").mkdir()
    walls = ["bwrap", "--dev-bind", "/", "/", "--size", str(4 << 20), "--tmpfs", disk, "--chdir", disk]
    if not shutil.which("bwrap") or subprocess.run([*walls, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs bubblewrap")
    script = 'cp -a "$0"/. . && ! cat /dev/zero > filler && "$@" gc --older-than 0 && head -c 200000 /dev/zero > more'

    done = subprocess.run([*walls, "sh", "-c", script, ws.root, *RECONCILE], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "1 task and 1 resolved promise" in done.stdout


def test_resolved_promises_go_and_open_ones_stay(ws):
    first, second = (ws.json("promise", "add", text)["id"] for text in ("one", "two"))
    ws.cli("promise", "resolve", second)

    assert ws.json("gc")["promises"] == 1

    assert [promise["id"] for promise in ws.json("promise", "list")["promises"]] == [first]
    assert int(ws.json("promise", "add", "three")["id"]) > int(second)


def sweep_to_its_end(ws):
    ws.tick()
    eventually(lambda: all(claims.probe(job).phase == "ended" for job in (ws / "state/jobs").glob("history@*")))
    ws.tick()


def test_retention_is_applied_daily_with_nobody_asking(ws, clock):
    ws.configure(limits={"retention_days": 2})
    ws.cli("promise", "resolve", ws.json("promise", "add", "one")["id"])
    finish_some_work(ws)
    clock.advance(1.9 * DAY)
    ws.tick()
    assert names(ws, "history@") == []

    clock.advance(0.2 * DAY)
    sweep_to_its_end(ws)
    assert names(ws, "p-1") == ws.json("promise", "list")["promises"] == []
    first = os.listdir(ws / "state/jobs")
    ws.tick()
    assert os.listdir(ws / "state/jobs") == first

    clock.advance(DAY)
    sweep_to_its_end(ws)
    assert len(os.listdir(ws / "state/jobs")) == 1
    assert os.listdir(ws / "state/jobs") != first
    assert ws.notices("problem") == []


@pytest.mark.parametrize("days", ["-1", "nan", "soon"])
def test_a_bad_age_is_refused(ws, days):
    assert "number of days" in ws.cli("gc", f"--older-than={days}", code=2).err


def test_a_kill_at_any_write_of_gc_frees_no_id_and_leaves_nothing(ws, make_workspace, clock):
    assert dispatch(ws, "solo", "--wait").code == 0
    ws.settle()
    clock.advance(31 * DAY)
    for point in range(1000):
        copy = make_workspace(f"killed-at-{point}")
        shutil.copytree(ws.root, copy.root, dirs_exist_ok=True)
        killed = killed_at(point, lambda copy=copy: copy.cli("gc"))
        assert "is taken" in dispatch(copy, "solo").err, point
        copy.cli("gc")
        assert names(copy, "solo") == [], point
        if not killed:
            break
    assert 10 < point < 999


def test_a_kill_at_any_write_around_the_daily_sweep_changes_nothing(make_workspace, clock):
    def arrange(ws):
        clock.advance(-31 * DAY)
        ws.tick()
        clock.advance(31 * DAY)
        os.utime(ws.write("state/logs/gone@1.log", ""), (1e9, 1e9))

    def measure(ws):
        return names(ws, "gone"), ws.notices(), len(list((ws / "state/jobs").glob("history@*")))

    expected, points = sweep(make_workspace, arrange, sweep_to_its_end, measure=measure)

    assert expected == ([], [], 1)
    assert points > 5


def test_the_branches_of_rejected_work_are_offered_after_pruning_and_a_moved_one_stays(project, ws):
    for name in ("old", "moved"):
        project.run(f"echo {name} > src/{name}", "manual", name=name)
        ws.cli("reject", name)
    project.run("echo kept > src/kept", "none", name="kept")
    assert ws.json("gc")["branches"] == []
    assert ws.json("gc", "--older-than", 0)["tasks"] == 3
    project.git("branch", "-f", "reconcile/moved", "main")

    assert (
        "`reconcile gc --branches` removes these branches of work that was rejected: reconcile/old." in ws.cli("gc").out
    )
    assert (
        ws.json("gc", "--branches", "--dry-run")["branches"]
        == ws.json("gc", "--branches")["branches"]
        == ["reconcile/old"]
    )
    assert project.git("branch", "--list", "reconcile/*").split() == ["reconcile/kept", "reconcile/moved"]
