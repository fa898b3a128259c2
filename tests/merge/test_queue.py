"""Stacks, blame and hanging pushes, with real git and real checks."""

import re

import pytest

from reconciler.engine.reconciler import Reconciler
from tests.support.project import git
from tests.support.workspace import eventually

CHECK = 'git rev-parse HEAD >> "$0/runs"; ! grep -rq broken src'


def _dispatch(project, scripts, **terms):
    """They are all ready before the queue sees any."""
    project.ws.cli("pause")
    for name, script in scripts.items():
        project.ws.cli("dispatch", project.task_file(name, script, **terms), "--team", "dev", "--queue")
    project.ws.cli("resume")
    project.ws.settle()
    return {name: project.ws.show(name) for name in scripts}


def _configure(project, check=CHECK, **repository):
    project.ws.configure(limits={"attempts_per_step": 1})
    project.ws.configure(repository={"verify": [["sh", "-c", check, str(project.out)]], **repository})


@pytest.mark.parametrize("queue", [{"parallel": 4}, {"batch": 4}], ids=str)
def test_a_stack_lands_all_but_the_bad_change_and_gives_one_that_conflicts_another_go(project, queue):
    project.add_remote()
    _configure(project, queue=queue)
    scripts = {"a": "echo 1 >src/a", "bad": "echo broken >src/x", "b": "echo 1 >src/b", "twin": "echo 2 >src/b"}

    tasks = _dispatch(project, scripts)

    landed = [name for name, task in tasks.items() if task["state"] == "done"]
    assert landed == sorted(project.landings()) == ["a", "b", "twin"]
    assert sorted(tasks[name]["attempt"] for name in ("b", "twin")) == [1, 2]
    assert tasks["bad"]["reason"].startswith("verification")
    assert {tasks[name]["checks"][0]["commit"] for name in landed} <= set((project.out / "runs").read_text().split())
    assert project.leftovers() == []


def test_a_change_that_weakens_a_test_which_its_batch_has_strengthened_still_asks(project):
    project.commit({"tests/n": "true\n\n\n\n\ntrue\n"})
    _configure(project, "sh -e tests/n", queue={"batch": 4}, tiered={"min_evidence": "passing"})
    terms = {"policy": "tiered", "scope": {"paths": ["**"]}}
    strengthens = "touch src/n; sed -i '6s/.*/test ! -e src.bad/' tests/n"
    weakens = "until [ -e $OUT/prompt-a-1 ]; do sleep 0.1; done; sleep 1; touch src.bad; sed -i '1s/.*/exit 0/' tests/n"

    tasks = _dispatch(project, {"a": strengthens, "b": weakens}, **terms)

    assert (tasks["a"]["state"], tasks["b"]["state"]) == ("done", "awaiting_approval")


@pytest.mark.sampled(0, 1, 5, 6)
@pytest.mark.parametrize("place", ["argv", "tree", "lent", "outside", "folder", "setup", "nowhere"])
def test_a_batch_is_checked_one_by_one_if_its_commands_may_read_the_task(project, ws, place):
    script = f"echo $RECONCILE_TASK >>{project.out}/runs"
    ws.write("../ci/inner", script)
    outer = ws.write("../ci/outer.sh", 'sh "$(dirname "$0")/inner"')
    if place in ("tree", "lent"):
        ws.write("check.log", script)
    if place == "tree":
        project.git("add", "-f", "check.log")
        project.git("commit", "-qm", "Add the check")
    verify = {
        "argv": ["sh", "-c", script],
        "outside": ["sh", "-c", f"true && sh {outer}"],
        "folder": ["env", "-C", str(outer.parent), "sh", "inner"],
        "setup": ["true"],
        "nowhere": ["sh", "-c", f"echo one >>{project.out}/runs"],
    }.get(place, ["sh", "-c", "sh *.log"])
    setup = ["sh", "-c", f"test ! -e src/{{{{ task.id }}}} || echo {{{{ task.id }}}} >>{project.out}/runs"]
    repository = {"verify": [verify], "setup": [setup] if place == "setup" else [], "include_ignored": ["*.log"]}
    ws.configure(repository=repository | {"queue": {"batch": 3}})

    tasks = _dispatch(project, {name: f"touch src/{name}" for name in "abc"})

    assert [(task["state"], task["attempt"]) for task in tasks.values()] == [("done", 1)] * 3
    runs = sorted(ws.lines(project.out / "runs"))
    assert len(runs) < 3 if place == "nowhere" else runs == ["a", "b", "c"]


def test_a_red_tip_holds_its_tasks_until_it_is_mended(project, ws):
    _configure(project)
    project.commit({"src/b.txt": "broken"})

    tasks = _dispatch(project, {"a": "echo 1 >src/a", "b": "echo 1 >src/b"})
    assert ({task["state"] for task in tasks.values()}, len(ws.notices("problem"))) == ({"blocked"}, 1)
    assert "the target alone" in ws.cli("logs", "b", "--checks").out

    assert project.run("echo b >src/b.txt", name="mender")["state"] == "done"
    ws.tick_until(lambda: ws.state("a") == ws.state("b") == "done")
    assert (ws.show("a")["attempt"], project.leftovers()) == (1, [])


@pytest.mark.parametrize("setting", ["setup", "health_probe"])
def test_a_setup_or_probe_that_already_fails_is_not_the_tasks_fault(project, ws, setting):
    command = ["test", "-e", "ops/ready"]
    ws.configure(repository={setting: [command] if setting == "setup" else command})

    task = project.run("echo 1 >src/a")
    assert (task["state"], project.landings(), len(ws.notices("problem"))) == ("blocked", [], 1)

    project.commit({"ops/ready": ""})
    task = project.settled()
    assert (task["state"], task["attempt"], project.landings()) == ("done", 1, ["t"])


def test_pr_and_none_need_no_turn_and_status_names_who_has_it(project, ws):
    project.start("echo 1 >src/a", name="slow", verify=[["sleep", "600"]])
    ws.tick_until(lambda: ws.state("slow") == "verifying")
    project.start("echo 1 >src/b", "none", "free", verify=[["true"]])
    project.start("echo 1 >src/c", name="next")
    ws.tick_until(lambda: (ws.state("free"), ws.state("next")) == ("done", "in_line"))
    assert "which slow has (verifying since " in ws.show("next")["reason"]

    ws.cli("cancel", "slow")

    assert (project.settled("slow")["state"], project.landings()) == ("cancelled", ["next"])


def test_status_and_the_log_say_that_a_run_holds_the_change_ahead(project, ws):
    _configure(project, "sleep 600", queue={"parallel": 2})
    for name in ("first", "second"):
        project.start(f"echo 1 >src/{name}", name=name)
        ws.tick_until(lambda name=name: "$ sh" in ws.cli("logs", name, "--checks").out)

    assert re.search(r"; since [\d:]+, on top of first$", ws.show("second")["reason"])
    assert ", on top of main\n" in ws.cli("logs", "first", "--checks").out
    assert "so a failure may be theirs" in ws.cli("logs", "second", "--checks").out
    ws.cli("cancel", "second")
    ws.cli("cancel", "first")


def test_a_cancel_breaks_off_a_push_that_hangs(project, ws):
    project.add_remote()
    (project.remote / "hooks").mkdir()
    hook = project.remote / "hooks/pre-receive"
    hook.write_text(f"#!/bin/sh\ntouch {project.out}/pushing; sleep 600\n")
    hook.chmod(0o755)
    project.start("echo 1 >src/a")
    with Reconciler(ws.root) as reconciler:
        eventually(lambda: reconciler.run_pass() and (project.out / "pushing").exists())

    ws.cli("cancel", "t")

    assert (project.settled()["state"], git(project.remote, "rev-parse", "main")) == ("cancelled", project.tip)


def test_a_command_that_has_passed_is_stopped_when_it_hangs_for_the_next_change(project, ws, clock):
    check = f"if [ -e src/hangs ]; then touch {project.out}/hanging; sleep 600; fi"
    ws.configure(repository={"verify": [["sh", "-c", check]]})
    project.run("touch src/first", name="first")
    project.start("touch src/hangs", name="slow")
    ws.tick_until((project.out / "hanging").exists)
    project.start("touch src/next", name="next", verify=[["test", "-e", "src/next"]])
    ws.tick_until(lambda: ws.state("next") == "in_line")

    clock.advance(31)
    ws.tick_until(lambda: ws.state("next") == "done")

    assert (project.landings(), ws.show("slow")["attempt"]) == (["next", "first"], 1)
