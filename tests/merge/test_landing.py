import os
import stat

import pytest

from reconciler.sandbox.bubblewrap import why_unavailable
from tests.support.project import git


def test_uncommitted_and_committed_work_lands_as_one_commit_with_trailers(project, ws):
    before = project.tip
    task = project.run("echo one > src/one.txt; git add -A; git commit -qm mine; echo 둘 > src/한글.txt")

    assert (task["state"], task["commit"], os.path.exists(task["workdir"])) == ("done", project.tip, False)
    assert project.git("rev-parse", "main^") == before
    assert ((ws / "src/한글.txt").read_text(), project.read("src/one.txt")) == ("둘\n", "one")
    assert (project.git("status", "--porcelain"), project.git("branch"), project.leftovers()) == ("", "* main", [])
    assert "+둘" in ws.cli("diff", "t").out
    (landing,) = ws.json("audit")["landings"]
    copy = ws.read_json("memory/capabilities/t.json")
    assert (landing["task"], landing["approver"], landing["problem"]) == ("t", "policy:auto", None)
    assert landing["scope_hash"] == copy["scope_hash"]
    assert not (ws / "memory/capabilities/t.json").stat().st_mode & stat.S_IWUSR

    project.git("commit", "--allow-empty", "-m", project.git("log", "-1", "--format=%B"))
    assert "does not have this commit" in ws.cli("audit", code=1).out


def test_what_lands_after_an_approval_is_what_was_checked(project, ws):
    ws.write("state/gates/t.approved", "")
    seen = project.out / "verified"
    task = project.run("echo new > src/new.txt", "manual", verify=[["sh", "-c", f"git rev-parse HEAD >> {seen}"]])
    assert task["state"] == "awaiting_approval"
    assert "+new" in ws.cli("diff", "t").out

    with open(f"{task['workdir']}/src/late.txt", "w") as late:
        late.write("late")
    git(task["workdir"], "add", "-A")
    git(task["workdir"], "commit", "-m", "after the check")
    project.git("fetch", task["workdir"], "+HEAD:refs/heads/reconcile/t")
    project.commit({"src/b.txt": "moved\n"})
    os.utime(ws / "state/gates/t.approved")

    assert project.settled()["state"] == "done"
    assert [project.read(f"src/{name}.txt") for name in ("new", "b", "late")] == ["new", "moved", None]
    assert seen.read_text().split()[-1] == project.tip
    assert ws.json("audit")["landings"][0]["approver"] in ws.show("t")["reason"]
    assert project.read("src/late.txt", "reconcile/t") == "late"


def test_twelve_approvals_in_any_order(project, ws):
    names = [f"t{number}" for number in range(12)]
    files = [project.task_file(name, f"echo {name} > src/{name}.txt", "manual") for name in names]
    assert "t1: its scope overlaps that of t0" in ws.cli("dispatch", *files, "--team", "dev").err
    ws.settle()
    order = names[5::-1] + names[7::2] + names[6::2]

    ws.cli("approve", *order)
    ws.settle()

    assert project.landings() == order[::-1]
    assert [(ws / f"src/{name}.txt").read_text().strip() for name in names] == names


def test_a_persons_files_are_untouched_and_their_next_commit_keeps_the_change(project, ws):
    theirs = {"src/b.txt": "edited\n", "notes.txt": "untracked\n", "debug.log": "ignored\n", "staged.txt": "staged\n"}
    for name, content in theirs.items():
        ws.write(name, content)
    project.git("add", "staged.txt")

    assert project.run("echo changed > src/a.txt")["state"] == "done"

    assert {name: (ws / name).read_text() for name in theirs} == theirs
    project.git("commit", "-am", "next")
    assert [project.read(name) for name in ("src/a.txt", "src/b.txt", "staged.txt")] == ["changed", "edited", "staged"]


def test_a_landing_waits_for_edits_that_are_in_its_way_and_holds_up_nobody(project, ws):
    ws.write("src/a.txt", "mine\n")
    task = project.run("echo changed > src/a.txt")
    assert (task["state"], (ws / "src/a.txt").read_text()) == ("blocked", "mine\n")
    assert "src/a.txt" in task["reason"]
    assert project.run("echo other > src/other.txt", name="other")["state"] == "done"

    project.git("checkout", "src/a.txt")

    assert (project.settled()["state"], project.read("src/a.txt")) == ("done", "changed")
    assert len(ws.notices("problem")) == 1


def test_a_conflict_goes_back_to_the_agent_with_its_work_in_place(project, ws):
    ws.configure(limits={"attempts_per_step": 3})
    script = "case $RECONCILE_ATTEMPT in 1) echo task > src/b.txt; echo kept > src/kept.txt;; "
    project.start_held(script + "3) cp src/b.txt $OUT/marked; echo both > src/b.txt;; esac")
    project.commit({"src/b.txt": "person\n"})

    task = project.release()

    assert (task["state"], task["attempt"]) == ("done", 3)
    assert (project.out / "marked").read_text() == "<<<<<<< target\nperson\n=======\ntask\n>>>>>>> task\n"
    assert "conflicts with newer commits" in project.prompt(2)
    assert "still has conflict markers" in project.prompt(3)
    assert (project.read("src/b.txt"), project.read("src/kept.txt")) == ("both", "kept")


def test_a_failed_verification_goes_back_with_its_output(project, ws):
    ws.configure(repository={"setup": ["touch made-by-setup"]})
    check = "test -e made-by-setup && test ! -e junk.log && grep 2 src/n.txt || { echo wanted-$((1+1)); exit 1; }"

    task = project.run(
        "test -e made-by-setup; touch junk.log; echo $RECONCILE_ATTEMPT >> src/n.txt", verify=[["sh", "-c", check]]
    )

    assert (task["state"], project.read("src/n.txt")) == ("done", "1\n2")
    assert "wanted-2" in project.prompt(2)
    assert "made-by-setup" not in project.git("ls-tree", "main")


def test_a_failed_health_probe_reverts(project, ws):
    ws.configure(repository={"health_probe": ["test", "!", "-e", "src/bad.txt"]})
    before = project.git("rev-parse", "main^{tree}")

    task = project.run("touch src/bad.txt")

    assert (task["state"], project.git("rev-parse", "main^{tree}")) == ("failed", before)
    assert not (ws / "src/bad.txt").exists()
    assert [landing["reverts"] for landing in ws.json("audit")["landings"]] == [task["commit"], None]
    assert "reverted" in ws.notices("failure")[0]["text"]
    assert "t.done" not in ws.events()


def test_setup_and_verify_cannot_write_outside_their_checkout(project, ws):
    if problem := why_unavailable():
        pytest.skip(problem)
    project.team("dev", "echo new > src/new.txt", sandbox="required")
    attempt = ["sh", "-c", f"git cat-file -e HEAD && touch made.log && ! touch {ws.root}/outside"]
    ws.configure(repository={"setup": [attempt], "verify": [attempt]})

    assert project.run("true")["state"] == "done"
    assert not (ws / "outside").exists()


def test_large_checkouts_are_removed_in_the_background(project, ws):
    project.commit({f"lib/{number}": "" for number in range(500)})
    ws.configure(repository={"verify": [["true"]]})

    assert project.run("echo one > src/one.txt")["state"] == "done"

    assert project.leftovers() == []
    ws.tick_until(lambda: os.listdir(ws / "state/trash") == [])
