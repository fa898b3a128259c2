"""Only work that is known to be done, and has not been reverted, meets a dependency."""

import random
import re

import pytest

from reconciler.config.terms import Target
from reconciler.engine.reconciler import Reconciler
from reconciler.store.context import Context
from reconciler.tasks.handlers.dependencies import landings_on
from reconciler.tasks.model.effects import LandingsOn
from tests.support.workspace import step, until_exists

_OWN_FILE = "echo x > src/$RECONCILE_TASK.txt"


def ticket(project, name, *needs, script=_OWN_FILE, policy="auto", **terms):
    return project.task_file(name, script, policy, **({"depends_on": list(needs)} | terms))


def land(project, name="base"):
    assert project.run(_OWN_FILE, name=name)["state"] == "done"


def revert(project, name="base"):
    project.ws.cli("revert", name)
    assert project.settled(f"{name}.revert")["state"] == "done"


def refusal(project, *options, needs=("base",)):
    """What a dispatch of a dependant is refused with, if it is."""
    return project.ws.cli("dispatch", ticket(project, "probe", *needs), "--dry-run", *options, code=None).err


def prune(ws):
    assert ws.json("gc", "--older-than", 0)["tasks"]


def forget_endings(ws):
    """Leave what an earlier release's pruning left."""
    for path in (ws / "state/archive/forgotten").iterdir():
        path.write_text(re.sub(r"(?m)^ended/.*\n", "", path.read_text()))


def test_a_reverted_task_is_not_met_until_its_revert_is_reverted(project, ws):
    land(project)
    revert(project)
    ticket(project, "base", status="Done")
    assert "`reconcile revert base.revert`" in refusal(project)
    assert "was reverted" in refusal(project, "--after", "base", needs=())

    revert(project, "base.revert")
    assert refusal(project) == ""
    assert "`reconcile revert base.revert.revert`" in ws.cli("revert", "base", code=1).err
    revert(project, "base.revert.revert")
    assert "was reverted" in refusal(project)


def test_a_revert_that_a_person_makes_in_git_counts_too(project, ws):
    land(project)
    ws.cli("pause")
    ws.cli("dispatch", ticket(project, "next", "base"), "--queue")
    project.git("revert", "--no-edit", "HEAD")
    assert "was reverted in git" in refusal(project)
    ws.cli("resume")
    assert (project.settled("next")["state"], ws.show("next")["attempt"]) == ("escalated", 0)

    project.git("revert", "--no-edit", "HEAD")
    ws.cli("retry", "next")
    assert project.settled("next")["state"] == "done"


def test_a_process_that_lives_on_reads_a_changing_history_as_a_new_one_does(project, ws):
    project.add_remote()
    query = LandingsOn(key="main", target=Target(repository=".", branch="main", remote="origin"), since=0)
    chance, seen = random.Random(7), set()

    def commit(message):
        project.git("commit", "-q", "--allow-empty", "-m", message)

    def earlier():
        return chance.choice(project.git("rev-list", "-8", "main").split())

    def merge_a_side_branch(number):
        side = project.git("commit-tree", "-p", earlier(), "-m", f"Reconcile-Task: side{number}", "main^{tree}")
        project.git("merge", "-q", "--no-ff", "-m", "merge", side)

    def rewrite_and_prune(_):
        project.git("reset", "-q", "--hard", earlier())
        project.git("reflog", "expire", "--expire=now", "--all")
        project.git("prune")

    moves = [
        *[lambda number: commit(f"work\n\nReconcile-Task: t{number}")] * 3,
        lambda _: commit("by hand"),
        lambda _: commit(f"This reverts commit {earlier()}."),
        lambda _: project.git("update-ref", "refs/remotes/origin/main", earlier()),
        lambda _: project.git("reset", "-q", "--hard", earlier()),
        merge_a_side_branch,
        rewrite_and_prune,
    ]
    with Reconciler(ws.root) as living:
        for number in range(80):
            chance.choice(moves)(number)
            found = landings_on(living.context, query)
            assert found == landings_on(Context(ws.root, living.context.settings), query), number
            seen |= found.reverted
    assert seen


@pytest.mark.parametrize("by_hand", [False, True])
def test_work_on_top_of_what_is_reverted_meanwhile_is_kept_and_does_not_land(project, ws, by_hand):
    land(project)
    project.start_held(f"echo x >> $OUT/starts; {_OWN_FILE}", name="next", depends_on=["base"])
    if by_hand:
        project.git("revert", "--no-edit", "HEAD")
    else:
        ws.cli("revert", "base")
        ws.tick_until(lambda: ws.state("base.revert") == "done")

    assert (project.release("next")["state"], project.read("src/next.txt")) == ("escalated", None)

    if by_hand:
        ws.cli("take", "next")
        ws.cli("submit", "next")
    else:
        revert(project, "base.revert")
        ws.cli("retry", "next", "--checks-only")
    assert (project.settled("next")["state"], (project.out / "starts").read_text()) == ("done", "x\n")


def test_dependants_wait_while_a_revert_is_under_way_and_go_on_if_it_is_called_off(project, ws, clock):
    land(project)
    ws.cli("dispatch", ticket(project, "approved", "base", policy="manual"))
    ws.settle()
    ws.cli("pause")
    ws.cli("dispatch", ticket(project, "queued", "base"), "--queue")
    project.commit({"src/base.txt": "changed since\n"})
    ws.cli("revert", "base")
    ws.settle()
    ws.cli("take", "base.revert")  # It conflicts, and stays in a person's hands.
    ws.cli("resume")
    ws.cli("approve", "approved")
    ws.settle()
    assert (ws.state("approved"), ws.state("queued")) == ("blocked", "queued")
    assert "revert under way" in refusal(project)

    ws.cli("cancel", "base.revert")
    clock.advance(300)
    ws.settle()
    assert sorted(project.landings()) == ["approved", "base", "queued"]


def test_a_step_does_not_run_on_a_landing_that_was_reverted(project, ws):
    scope = {"paths": ["src/**"], "merge_policy": "auto"}
    build = {"id": "build", "target_team": "dev", "task_desc": f"$ {_OWN_FILE}", "allowed_resources": scope}
    ws.pipeline(build, step("test", until_exists("go"), depends_on=["build"]), step("deploy", depends_on=["test"]))
    ws.cli("run", "p")
    ws.tick_until(lambda: ws.lines() == ["test"])
    ws.cli("revert", "p-1.build")
    ws.tick_until(lambda: ws.state("p-1.build.revert") == "done")
    ws.write("go", "")
    ws.settle()
    assert (ws.state("p-1"), ws.state("p-1.deploy"), ws.lines()) == ("failed", "escalated", ["test"])

    revert(project, "p-1.build.revert")
    ws.cli("retry", "p-1.deploy")
    ws.settle()
    assert (ws.state("p-1"), ws.lines()) == ("succeeded", ["test", "deploy"])


def test_a_promise_keeps_its_task_file_until_that_files_dependencies_are_met(project, ws):
    land(project, "first")
    promised = ticket(project, "notes", "base")
    ws.cli("promise", "add", "write the notes", "--task", "first", "--dispatch", promised, "--team", "dev")
    ws.settle()
    [problem] = ws.notices("problem")
    assert "'base', which is no task" in problem["text"]
    assert ws.json("gc", "--older-than", 0)["tasks"] == 0

    land(project)
    assert project.landings() == ["notes", "base", "first"]


def test_pruning_changes_no_answer_and_what_an_earlier_release_pruned_is_looked_up_in_git(project, ws):
    for name in ("kept", "undone"):
        land(project, name)
    revert(project, "undone")
    project.run(_OWN_FILE, "none", name="on-its-branch")
    project.run(_OWN_FILE, "manual", name="rejected")
    ws.cli("reject", "rejected")
    ws.settle()

    def met():
        return [name for name in ("kept", "undone", "on-its-branch", "rejected") if not refusal(project, needs=[name])]

    assert met() == ["kept", "on-its-branch"]
    prune(ws)
    assert met() == ["kept", "on-its-branch"]
    forget_endings(ws)
    assert met() == ["kept"]
    ws.cli("dispatch", ticket(project, "next", "kept"), "--after", "kept", "--wait")


def test_a_failure_keeps_all_that_its_retry_needs(project, ws):
    ws.configure(limits={"attempts_per_step": 1})
    project.run(f"{_OWN_FILE}; echo The schema is in place.", name="base")
    land(project, "unrelated")
    ws.cli("pause")
    ticket(project, "job", "base", script=f"{_OWN_FILE}; test -e $OUT/mended")
    ticket(project, "child", "job")
    ws.cli("dispatch", ticket(project, "grandchild", "child").parent)
    ws.cli("resume")
    assert project.settled("grandchild")["state"] == "cancelled"

    pruned = ws.json("gc", "--older-than", 0)

    assert (pruned["tasks"], pruned["kept"]) == (1, ["job: it needs you, until you retry or dismiss it"])
    (project.out / "mended").touch()
    ws.cli("retry", "job")
    assert project.settled("grandchild")["state"] == "done"
    assert "The schema is in place." in project.prompt(2, "job")


def test_a_revert_that_failed_keeps_the_task_that_it_takes_back(project, ws):
    land(project)
    project.commit({"src/base.txt": "changed since\n"})
    ws.cli("revert", "base")
    assert project.settled("base.revert")["state"] == "failed"
    assert ws.json("gc", "--older-than", 0)["tasks"] == 0
    ws.cli("dismiss", "base.revert")
    assert ws.json("gc", "--older-than", 0)["tasks"] == 2
