import os
import shutil

import pytest

from reconciler.sandbox.bubblewrap import why_unavailable
from tests.support.project import Project, git
from tests.support.workspace import eventually

WAIT = "until [ -e $OUT/go ]; do sleep 0.1; done"


@pytest.fixture
def project(farm, ws):
    project = Project(ws)
    project.add_remote()
    project.team("dev", task_queue=farm.queue)
    return project


def landed(project):
    return git(project.remote, "log", "--format=%(trailers:key=Reconcile-Task,valueonly)", "main").split()


def on_remote(project, path):
    return git(project.remote, "show", f"main:{path}", check=False)


def started(project, name):
    path = project.out / name
    return eventually(lambda: path.exists() and path.read_text().strip())


def test_two_workers_land_scoped_changes_through_a_bare_remote(farm, ws, project):
    workers = [farm.worker("--slots", 1), farm.worker("--slots", 1)]
    ws.configure(repository={"setup": [["touch", "set-up.log"]]})
    for name in "xy":
        project.start(f"test -e set-up.log; pwd > $OUT/{name}; {WAIT}; echo {name} > src/{name}.txt", name=name)
    folders = sorted(started(project, name) for name in "xy")

    project.release("x")

    assert [folder.partition("/state/")[0] for folder in folders] == [str(worker.folder) for worker in workers]
    assert sorted(landed(project)) == ["x", "y"]
    assert [on_remote(project, f"src/{name}.txt") for name in "xy"] == ["x", "y"]
    assert git(project.remote, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert [path for worker in workers for path in (worker / "state/clones").iterdir()] == []


def test_a_worker_serves_a_sha256_repository_and_outlasts_a_killed_git(farm, ws, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        project = Project(ws)
        project.add_remote()
    project.team("dev", task_queue=farm.queue)
    ws.configure(temporal={"verify_queue": farm.queue})
    dies_once = f'case "$*" in *" fetch "*) mkdir {project.out}/killed && kill -9 $$;; esac'
    wrapper = ws.write("../bin/git", f'#!/bin/sh\n{dies_once}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    farm.worker(env={"PATH": f"{wrapper.parent}:{os.environ['PATH']}"})

    task = project.run("echo x > src/x.txt", verify=[["test", "-e", "src/x.txt"]])

    assert (task["state"], len(task["commit"]), on_remote(project, "src/x.txt")) == ("done", 64, "x")
    assert (task["attempt"], (project.out / "killed").exists()) == (1, True)


def test_the_reconciler_judges_the_scope_and_keeps_the_work(farm, project):
    farm.worker()

    shown = project.run("echo hourly > ops/job.txt")

    assert (shown["state"], landed(project)) == ("escalated", [])
    assert "ops/job.txt" in shown["reason"]
    assert project.read("ops/job.txt", shown["branch"]) == "hourly"


@pytest.mark.parametrize("exit_code", [0, 1])
def test_work_that_holds_a_secret_stays_on_the_worker(farm, project, exit_code):
    worker = farm.worker()

    shown = project.run(f"printf 'AKIA%s\\n' QWERTYUIOPASDFGH > src/key.txt; exit {exit_code}")

    assert (shown["state"], shown["attempt"], landed(project)) == ("escalated", 1, [])
    assert "stays on worker" in shown["reason"]
    assert list(worker.folder.glob("state/clones/*@kept"))
    assert list(worker.folder.glob("state/clones/*/src/key.txt"))


def test_the_work_of_a_cancelled_attempt_is_kept(farm, ws, project):
    farm.worker()
    project.start_held("echo half > src/b.txt")

    ws.cli("cancel", "t")
    shown = project.settled()

    assert (shown["state"], project.read("src/b.txt", shown["branch"])) == ("cancelled", "half")


def test_a_worker_waits_for_a_remote_that_is_away(farm, ws, project):
    own = project.out / "as-the-worker-sees-it"
    own.symlink_to(project.remote)
    farm.worker("--remote", own)
    project.start_held("echo new > src/b.txt")

    own.unlink()
    (project.out / "go").touch()
    farm.until_reason("tries again", "t")
    own.symlink_to(project.remote)

    assert (project.settled()["attempt"], landed(project)) == (1, ["t"])


@pytest.mark.sampled(0)
@pytest.mark.parametrize("victim", ["reconciler", "worker", "server"])
def test_a_kill_in_mid_step_lands_the_change_once(farm, ws, project, own_server, victim):
    ws.configure(temporal={"heartbeat_timeout_seconds": 5 if victim == "worker" else 120})
    first = farm.worker()
    project.start_held("echo more >> src/b.txt")
    farm.worker()
    watch = ws.spawn("watch")
    eventually(lambda: "runs on worker" in ws.show("t")["reason"])

    {"reconciler": watch, "worker": first.process, "server": own_server.process}[victim].kill()
    (project.out / "go").touch()
    if victim == "server":
        own_server.process.wait()
        own_server.start()
    shown = project.settled()

    assert (shown["state"], shown["attempt"]) == ("done", 2 if victim == "worker" else 1)
    assert (landed(project), on_remote(project, "src/b.txt")) == (["t"], "b\nmore")


def test_verification_runs_on_a_worker_and_its_failure_is_told_to_the_next_attempt(farm, ws, project):
    worker = farm.worker()
    project.team("dev")
    ws.configure(temporal={"verify_queue": farm.queue})
    check = f"pwd >> {project.out}/verified; grep -q 2 src/b.txt || ! echo wants a two"

    shown = project.run("echo $RECONCILE_ATTEMPT > src/b.txt", verify=[["sh", "-c", check]])

    assert (shown["state"], on_remote(project, "src/b.txt")) == ("done", "2")
    assert "wants a two" in project.prompt(2).rpartition("The end of its output")[2]
    assert [line.startswith(str(worker.folder)) for line in ws.lines(project.out / "verified")] == [True, True]
    assert git(project.remote, "for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_stack_is_verified_on_two_workers_at_once_and_a_flake_is_repeated_there(farm, ws, project):
    farm.worker("--slots", "1")
    farm.worker("--slots", "1")
    project.team("dev")
    both_run = "touch $0/up-$RECONCILE_TASK; until [ -e $0/up-a -a -e $0/up-b ]; do sleep 0.05; done"
    fails_once = "! mkdir $0/flaked-$RECONCILE_TASK"
    verify = [["sh", "-c", f"{both_run}; {fails_once}", str(project.out)]]
    ws.configure(temporal={"verify_queue": farm.queue})
    ws.configure(repository={"verify": verify, "queue": {"parallel": 2, "flaky_retries": 1}})

    ws.cli("dispatch", *(project.task_file(name, f"touch src/{name}") for name in "ab"), "--team", "dev", "--wait")

    assert (sorted(landed(project)), ws.show("a")["attempt"], ws.show("b")["attempt"]) == (["a", "b"], 1, 1)


def test_a_worker_checks_a_batch_one_by_one_if_the_check_reads_its_task(farm, ws, project):
    farm.worker()
    project.team("dev")
    ws.configure(temporal={"verify_queue": farm.queue})
    verify = [["sh", "-c", "echo $RECONCILE_TASK >>$0/runs", str(project.out)]]
    ws.configure(repository={"verify": verify, "queue": {"batch": 3}})

    ws.cli("dispatch", *(project.task_file(name, f"touch src/{name}") for name in "abc"), "--team", "dev", "--wait")

    assert sorted(landed(project)) == sorted(ws.lines(project.out / "runs")) == ["a", "b", "c"]


def test_a_verification_waits_out_an_outage_and_spends_no_attempt(farm, ws, project, clock):
    farm.worker()
    project.team("dev")
    ws.configure(temporal={"verify_queue": farm.queue, "tls": {"ca_file": "missing.pem"}})
    project.start("echo new > src/b.txt", verify=[["true"]])
    farm.until_reason("its verification waits: temporal.tls.ca_file names missing.pem", "t")

    ws.configure(temporal={"tls": None})
    ws.tick_until(lambda: clock.advance(5) or ws.state("t") == "done")

    assert (ws.show("t")["attempt"], landed(project)) == (1, ["t"])


@pytest.mark.skipif(not shutil.which("bwrap") or bool(why_unavailable()), reason="bubblewrap does not work here")
def test_the_sandbox_holds_on_a_worker(farm, project):
    worker = farm.worker()
    project.team("dev", task_queue=farm.queue, sandbox="required", writable=[str(project.out)])

    shown = project.run(f"touch {worker / 'outside'} || echo walled > src/b.txt; git log -1 --format=%s > src/a.txt")

    assert shown["state"] == "done"
    assert (on_remote(project, "src/b.txt"), on_remote(project, "src/a.txt")) == ("walled", "by a person")
    assert not (worker / "outside").exists()


def test_a_worker_keeps_an_ignored_file_and_tells_its_agent_how_setup_failed(farm, ws, project):
    farm.worker()
    ws.configure(repository={"setup": [["sh", "-c", "! grep broken src/b.txt"]], "verify": [["true"]]})
    first = "echo broken manifest > src/b.txt; echo kept > src/a.log; git add -f src/a.log"
    project.start(f"if [ $RECONCILE_ATTEMPT = 1 ]; then {first}; else echo mended > src/b.txt; fi")
    ws.tick_until(lambda: ws.state("t") in ("awaiting_approval", "done", "failed"))
    assert "src/a.log" in ws.show("t")["reason"]
    assert "broken manifest" in project.prompt(2).partition("## Setup fails")[2]

    ws.cli("approve", "t")

    ws.tick_until(lambda: ws.state("t") == "done")
    assert (on_remote(project, "src/a.log"), on_remote(project, "src/b.txt")) == ("kept", "mended")
