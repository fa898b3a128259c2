"""What people do to a workspace: restore it, clean it, move it, copy it and mistype in it."""

import os
import resource
import shutil
import signal
import subprocess

import pytest
from filelock import FileLock

from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Halted
from reconciler.process import claims, presence
from tests.faults.scenario import EXPECTED, Scenario
from tests.support.bot_api import BotApi
from tests.support.crashing import THOROUGH
from tests.support.project import Project, git
from tests.support.workspace import eventually, step, until_exists

_MIGRATION = 'echo x >> $OUT/starts; echo ALTER > "src/migration-$(ls src | wc -l).sql"'


@pytest.fixture(autouse=True)
def _clones_in_the_workspace():
    """Here they are kept where they usually are."""


@pytest.fixture
def project(ws):
    return Project(ws)


@pytest.fixture
def telegram(ws):
    api = BotApi()
    api.connect(ws)
    yield api
    api.close()


def _starts(project):
    return len((project.out / "starts").read_text().split())


def _back_up(ws, *folders, name="backup"):
    """Gives the function that restores them."""
    kept = ws.root.with_name(f"{ws.root.name}-{name}")
    for folder in folders:
        (ws / folder).mkdir(exist_ok=True)
        shutil.copytree(ws / folder, kept / folder, symlinks=True, ignore=shutil.ignore_patterns("*.draft"))

    def restore():
        for folder in folders:
            shutil.rmtree(ws / folder)
            shutil.copytree(kept / folder, ws / folder, symlinks=True)

    return restore


def _let_the_agent_end(project):
    (project.out / "go").touch()
    eventually(lambda: claims.probe(project.root / "state/jobs/t@1").phase == "ended")


@pytest.mark.sampled(0, 2, 4)
@pytest.mark.parametrize("folders", [("state",), ("state", "memory")], ids=["by its marker", "by its trailer"])
@pytest.mark.parametrize("moment", ["queued", "running", "awaiting_approval"])
def test_a_restored_backup_runs_and_lands_nothing_again(project, ws, folders, moment):
    if moment == "queued":
        ws.cli("pause")
        ws.cli("dispatch", project.task_file("t", _MIGRATION, "manual"), "--team", "dev", "--queue")
        ws.cli("resume")
    else:
        project.start_held(_MIGRATION, "manual")
    if moment == "awaiting_approval":
        project.release()
    assert ws.state("t") == moment
    restore = _back_up(ws, *folders)
    project.release()
    ws.cli("approve", "t")
    landed = project.settled()["commit"]
    project.git("rm", "-q", "src/migration-2.sql")  # The change would now apply once more.
    project.git("commit", "-qm", "Move on")

    restore()
    if project.settled()["state"] == "awaiting_approval":
        assert "memory" in folders
        ws.cli("approve", "t")
    task = project.settled()

    assert (task["state"], task["commit"], _starts(project), project.landings()) == ("done", landed, 1, ["t"])
    assert "t.done" in ws.events()
    ws.cli("audit")


@pytest.mark.parametrize("moment", ["queued", "running"])
def test_work_that_waited_for_approval_is_not_done_again_after_a_restore(project, ws, moment):
    if moment == "queued":
        ws.cli("pause")
        ws.cli("dispatch", project.task_file("t", _MIGRATION, "manual"), "--team", "dev", "--queue")
        ws.cli("resume")
    else:
        project.start_held(_MIGRATION, "manual")
    restore = _back_up(ws, "state")
    assert project.release()["state"] == "awaiting_approval"

    restore()

    assert "reconcile retry t --checks-only" in project.settled()["reason"]
    ws.cli("retry", "t", "--checks-only")
    assert project.settled()["state"] == "awaiting_approval"
    ws.cli("approve", "t")
    assert (project.settled()["state"], _starts(project), project.landings()) == ("done", 1, ["t"])
    assert project.git("branch") == "* main"


def test_a_restored_run_goes_on_from_where_the_world_is(ws):
    ws.pipeline(step("a"), step("bad", "false"), step("b", until_exists("go"), depends_on=["a"]))
    ws.configure(limits={"attempts_per_step": 1})
    ws.cli("pause")
    ws.cli("run", "p")
    restore = _back_up(ws, "state")
    ws.write("go", "")
    for _ in range(2):
        ws.cli("resume")
        ws.settle()
        assert ws.step_states() == {"a": "succeeded", "bad": "failed", "b": "succeeded"}
        assert sorted(ws.lines()) == ["a", "b", "bad"]
        completions, warnings = ws.notices("completion"), ws.notices("warning")
        restore()
    assert (completions, len(warnings)) == ([], 3)


def test_an_agent_outlives_the_restoring_of_its_own_claim(project, ws):
    project.start_held(_MIGRATION)
    _back_up(ws, "state")()
    ws.tick()
    assert ws.state("t") == "running"
    assert (project.release()["state"], _starts(project)) == ("done", 1)


def test_an_agent_that_the_restored_ledger_never_knew_gets_no_twin(project, ws):
    ws.cli("pause")
    ws.cli("dispatch", project.task_file("t", f"{_MIGRATION}; {until_exists('$OUT/go')}"), "--team", "dev", "--queue")
    ws.cli("resume")
    restore = _back_up(ws, "state")
    ws.tick_until((project.out / "starts").exists)
    restore()
    task = project.settled()
    (project.out / "go").touch()
    assert (task["state"], _starts(project)) == ("escalated", 1)
    assert "reconcile retry t" in task["reason"]


def test_a_backup_that_is_copied_over_a_live_workspace_stops_it_and_stays_whole(project, ws):
    ws.cli("pause")
    ws.cli("dispatch", project.task_file("t", _MIGRATION), "--team", "dev", "--queue")
    ws.cli("resume")
    backup = _copy_of_state(ws, "backup")
    project.settled()
    with Reconciler(ws.root) as watching:
        watching.run_pass()
        (ws / "state/ledger.jsonl").write_bytes(b"")  # `cp` has got this far.
        with pytest.raises(Halted, match="is empty"):
            watching.run_pass()
        shutil.copytree(backup, ws / "state", dirs_exist_ok=True)
        with pytest.raises(Halted, match="went back"):
            watching.run_pass()
    assert (ws / "state/ledger.jsonl").read_bytes() == (backup / "ledger.jsonl").read_bytes()
    assert (project.settled()["state"], _starts(project), project.landings()) == ("done", 1, ["t"])


def test_a_night_survives_being_put_back_to_any_commit(make_workspace, monkeypatch):
    """Each backup is taken between two passes, and restored once the night is over."""

    with Scenario(ws := make_workspace()) as scenario:
        backups, reload = {}, Reconciler.reload

        def back_up(reconciler):
            commit = reconciler.context.store.last_commit
            if commit and commit not in backups and (THOROUGH or commit % 7 == 0):
                backups[commit] = _copy_of_state(ws, commit)
            reload(reconciler)

        with monkeypatch.context() as patch:
            patch.setattr(Reconciler, "reload", back_up)
            scenario.drive()
        assert scenario.results() == EXPECTED
        starts = scenario.starts
        assert len(backups) >= 2
        for commit, backup in backups.items():
            shutil.rmtree(ws / "state")
            shutil.copytree(backup, ws / "state", symlinks=True)
            scenario.drive()
            found = ws.state("p-1"), scenario.starts, scenario.project.landings()
            assert found == ("succeeded", starts, ["p-1.change"]), f"put back to commit {commit}"


def _copy_of_state(ws, name):
    # Jobs are at work in it, so a file may go while it is being copied.
    subprocess.run(["cp", "-a", ws / "state", copy := ws.root.with_name(f"state-{name}")], capture_output=True)
    return copy


def test_git_clean_leaves_the_state_alone(project, ws):
    project.commit({".gitignore": ""})
    project.git("add", "reconciler.yaml")
    project.start_held(_MIGRATION)
    project.git("clean", "-fdxq")
    project.git("add", "-A")
    assert project.git("status", "--porcelain") == "A  reconciler.yaml"
    assert "is taken" in ws.cli("dispatch", project.task_file("t", "true"), "--team", "dev", code=1).err
    assert (project.release()["state"], _starts(project)) == ("done", 1)


def test_state_that_vanishes_stops_everything_and_has_a_way_on(project, ws, telegram):
    watch = ws.spawn("watch")
    project.start_held(_MIGRATION)
    with FileLock(ws / "state/writer.lock"):  # A pass would go on to write its records, and the advice then differs.
        os.rename(ws / "state", ws.root.with_name("gone"))

    assert watch.wait(60) == 1
    assert "reconcile start-over" in watch.stderr.read()
    for command in (("tick",), ("status",), ("doctor",), ("dispatch", project.task_file("t", "true"), "--team", "dev")):
        result = ws.cli(*command, code=1)
        assert (result.out + result.err).count("has vanished") == 1
    assert len([text for text in telegram.texts if "has vanished" in text]) == 1

    # A pass that was under way may have made the folder again, and left a claim in it.
    ws.write("state/jobs/t@1", '{"pid": 1}\n{"copied": true}\n')
    answer = ws.json("start-over")
    assert (answer["stopped"], presence.supervisor_at_work(ws.root)) == (1, None)
    assert os.path.exists(f"{answer['clones'][0]}/src/migration-2.sql")
    assert project.run(_MIGRATION)["state"] == "done"
    assert "nothing was done" in ws.cli("start-over", code=1).err


def test_work_that_only_waits_is_missed_too_and_finished_work_is_not(ws):
    ws.pipeline(step("a"))
    ws.cli("pause")
    ws.cli("run", "p")
    os.rename(ws / "state", kept := ws.root.with_name("kept"))
    assert "has vanished" in ws.cli(code=1).err
    os.rename(kept, ws / "state")
    ws.cli("resume")
    ws.settle()
    shutil.rmtree(ws / "state")
    assert ws.tick() == []


def _go_to(project, root):
    project.root = project.ws.root = root


@pytest.mark.parametrize("when", ["while it runs", "when it has ended"])
def test_a_moved_repository_keeps_its_agents_work(project, ws, when):
    project.start_held(_MIGRATION, verify=[["git", "log", "-1"]])
    if when == "when it has ended":
        _let_the_agent_end(project)
    _go_to(project, ws.root.rename(ws.root.with_name("moved")))
    task = project.release()
    assert (task["state"], task["attempt"], project.landings()) == ("done", 1, ["t"])


def test_an_agent_that_trips_over_the_move_is_not_blamed(project, ws):
    project.start(f"{_MIGRATION}; {until_exists('$OUT/go')}; echo '{{}}' > $RECONCILE_RESULT")
    eventually((project.out / "starts").exists)
    _go_to(project, ws.root.rename(ws.root.with_name("moved")))
    assert (project.release()["state"], ws.notices("death")) == ("escalated", [])
    ws.cli("retry", "t", "--checks-only")
    assert (project.settled()["state"], _starts(project), project.landings()) == ("done", 1, ["t"])


def test_the_next_attempt_has_a_working_git_after_a_move(project, ws):
    project.start_held(f"git log -1; {_MIGRATION}; trap '[ $RECONCILE_ATTEMPT = 2 ]; exit' EXIT")
    _let_the_agent_end(project)
    _go_to(project, ws.root.rename(ws.root.with_name("moved")))
    assert (project.settled()["state"], _starts(project)) == ("done", 2)


@pytest.mark.parametrize("original", ["is still at work", "has landed it"])
def test_a_copy_neither_reruns_nor_stops_the_originals_agent(project, ws, original):
    project.start_held(_MIGRATION)
    root, copy = ws.root, shutil.copytree(ws.root, ws.root.with_name("copy"), symlinks=True)
    if original == "has landed it":
        project.release()
    _go_to(project, copy)
    assert (project.settled()["state"], ws.notices("death")) == ("escalated", [])
    _go_to(project, root)
    assert (project.release()["state"], _starts(project), git(copy, "log", "--format=%s")) == ("done", 1, "by a person")


def test_a_copy_lands_what_had_been_finished(project, ws):
    project.start_held(_MIGRATION)
    _let_the_agent_end(project)
    for root in (shutil.copytree(ws.root, ws.root.with_name("copy"), symlinks=True), ws.root):
        _go_to(project, root)
        assert (project.settled()["state"], _starts(project), project.landings()) == ("done", 1, ["t"])


@pytest.mark.parametrize("accident", ["a typo", "deleted"])
def test_broken_settings_leave_looking_stopping_and_notices(ws, telegram, accident):
    ws.configure(teams={"script": {"slots": 1}})
    ws.pipeline(step("a", until_exists("go")), step("b"))
    ws.cli("run", "p")
    ws.tick_until(ws.lines)
    good = (ws / "reconciler.yaml").read_text()
    ws.write("reconciler.yaml", good.replace("slots", "slotz"))
    if accident == "deleted":
        (ws / "reconciler.yaml").unlink()
        shutil.rmtree(ws / "state/cache")

    assert "reconciler.yaml:" in ws.json("status")["problems"][0]
    for command in (("validate",), ("doctor",), ("run", "p"), ("gc",)):
        result = ws.cli(*command, code=1)
        assert "reconciler.yaml:" in result.out + result.err
    for command in (("pause",), ("resume",), ("cancel", "p-1.a"), ("tick",), ("watch", "--until-idle")):
        ws.cli(*command)
    assert (ws.state("p-1.a"), ws.state("p-1.b")) == ("cancelled", "queued")
    assert "reconciler.yaml" in ws.show("p-1.b")["reason"]
    assert "".join(telegram.texts).count("cannot be used") == 1

    ws.write("reconciler.yaml", good)
    ws.settle()
    assert (ws.lines(), ws.json("status")["problems"]) == (["a", "b"], [])


def test_a_disk_that_is_nearly_full_holds_new_work_and_blames_nobody(ws):
    ws.pipeline(step("a", f"{until_exists('full')}; [ -e freed ]", attempts=2))
    ws.cli("run", "p")
    ws.tick_until(ws.lines)
    ws.configure(limits={"min_free_disk_mb": 10**12})
    assert "nearly full" in ws.json("status")["problems"][0]  # No pass has seen it yet.
    ws.write("full", "")
    ws.settle()
    assert (ws.state("p-1.a"), len(ws.notices("problem"))) == ("queued", 1)
    assert "spends no attempt" in ws.cli("show", "p-1.a").out
    assert "nearly full" in ws.show("p-1.a")["reason"]
    assert "nearly full" in ws.cli("doctor", code=1).out

    ws.write("freed", "")
    ws.configure(limits={"min_free_disk_mb": 1})
    ws.settle()
    assert ws.state("p-1") == "succeeded"


def test_a_person_is_told_once_when_the_ledger_cannot_be_written(ws, telegram):
    ws.pipeline(step("a", until_exists("go")))
    ws.cli("run", "p")
    ws.tick_until(ws.lines)
    ws.write("go", "")
    eventually(lambda: claims.probe(ws / "state/jobs/p-1.a@1").phase == "ended")

    def full_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    for _ in range(2):
        assert ws.spawn(preexec_fn=full_disk).wait(60) == 1
    assert len([text for text in telegram.texts if "cannot write" in text]) == 1
    ws.settle()
    assert (ws.state("p-1"), ws.lines()) == ("succeeded", ["a"])
