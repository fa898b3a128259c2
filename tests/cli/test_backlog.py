import pytest

from tests.support.project import Project
from tests.support.workspace import RECONCILE, eventually


@pytest.fixture
def folder(ws):
    """Nothing starts, so that the tests look at what is queued."""
    Project(ws)
    ws.configure(repository={"default_resources": {"paths": ["src/**"], "merge_policy": "auto"}})
    ws.cli("pause")
    return ws.root.parent / "tasks"


def planned(ws, *paths):
    return {task["id"]: task["depends_on"] for task in ws.json("dispatch", *paths, "--dry-run")["tasks"]}


def test_a_folder_runs_in_order_and_a_second_dispatch_takes_only_what_is_new(ws, folder):
    def ticket(name, **terms):
        ws.task_file(name, "## Description\n\n$ echo $RECONCILE_TASK >> src/log.txt", **terms)

    ticket("job-1 - Last", id="JOB-1", title="Sort the orders", dependencies=["JOB-2", "JOB-3"])
    ticket("job-2 - 먼저", id="JOB-2")
    ticket("job-3 - Old", id="JOB-3", status="Done", token_budget="broken")
    ws.task_file("README", "Our tickets.")
    ws.cli("resume")
    assert ws.json("dispatch", folder, "--wait")["ids"] == ["job-1", "job-2"]
    assert ws.lines("src/log.txt") == ["job-2", "job-1"]
    assert "no new ticket" in ws.cli("dispatch", folder, "--wait").out
    ws.cli("pause")
    ticket("job-4 - New", id="JOB-4", dependencies=["task-1"])
    assert planned(ws, folder) == {"job-4": ["job-1"]}


def test_the_dry_run_shows_order_teams_scopes_and_budget_and_writes_nothing(ws, folder):
    ws.task_file("t10")
    ws.task_file("t2", token_budget=7000, allowed_resources={"paths": ["ops/**"]})
    ws.task_file("urgent", priority="high", depends_on="t2.md")
    judge = {"team": "judge"}
    ws.configure(teams={"judge": {"command": ["true"]}})
    ws.configure(repository={"verify": [["true"]], "prove": True, "review": judge, "examiner": judge})
    before = ws.snapshot()
    assert list(planned(ws, folder, "--team", "dev")) == ["t2", "urgent", "t10"]
    first = ws.cli("dispatch", folder, "--dry-run", "--team", "dev").out.splitlines()[1]
    assert first.split()[:6] == ["1", "t2", "dev", "ops/**", "tiered", "7,000"]
    assert "verify, prove, examiner judge, review by judge" in first
    assert ws.snapshot() == before


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"depends_on": "a"}, "cycle: a -> b -> a"),
        ({"depends_on": "b"}, "cycle: b -> b"),
        ({"task_id": "a"}, "also that of"),
        ({"timeout_minutes": "soon"}, "b.md:2: error"),
    ],
)
def test_one_error_refuses_the_whole_folder(ws, folder, terms, said):
    ws.task_file("a", depends_on="b")
    ws.task_file("b", **terms)
    assert said in ws.cli("dispatch", folder, code=1).err
    assert ws.json("status")["tasks"] == []


@pytest.mark.parametrize("needs", ["shcema", "the design review", "../x", "API-7", {"id": "schema"}, [["schema"]]])
def test_a_dependency_that_names_nothing_holds_back_its_ticket_and_those_behind_it(ws, folder, needs):
    ws.task_file("schema", id="WEB-7")
    named = ws.task_file("a", depends_on=needs)
    ws.task_file("b", depends_on="a")
    assert "which is no task" in ws.cli("dispatch", named, code=1).err
    answer = ws.json("dispatch", folder)
    assert (answer["ids"], [skipped["id"] for skipped in answer["skipped"]]) == (["schema"], ["a", "b"])
    ws.task_file("a", depends_on="#7")
    assert planned(ws, folder) == {"a": ["schema"], "b": ["a"]}


@pytest.mark.parametrize(
    ("place", "keys", "is_met"),
    [
        ("tasks", "status: Done", True),
        ("completed", "status: In Progress", True),
        ("tasks", "status: Won't Fix", False),
        ("tasks", "status: Closed (duplicate)", False),
        ("tasks", "state: closed\nstate_reason: not_planned", False),
        ("completed", "status: Cancelled", False),
        ("archive/tasks", "status: Done", False),
    ],
)
def test_a_finished_ticket_is_met_only_if_it_was_done(ws, folder, place, keys, is_met):
    ws.write(folder.parent / place / "back-1 - Schema.md", f"---\nid: BACK-1\n{keys}\n---\nWork.")
    named = ws.task_file("a", dependencies=["task-1"])
    assert planned(ws, folder) == ({"a": []} if is_met else {})
    assert ("was not done" in ws.cli("dispatch", named, code=int(not is_met)).err) != is_met


def test_a_named_file_is_refused_until_the_ticket_that_it_needs_is_dispatched(ws, folder):
    first, second = ws.task_file("a", id="JOB-1"), ws.task_file("b", depends_on="JOB-1")
    assert "a.md first" in ws.cli("dispatch", second, code=1).err
    ws.cli("dispatch", first)
    assert planned(ws, second) == {"b": ["a"]}


def test_another_programs_task_is_met_once_it_has_its_marker(ws, folder):
    ws.task_file("a", depends_on="theirs")
    ws.write("memory/events/theirs.escalate", "")
    assert planned(ws, folder) == {}
    ws.write("memory/events/theirs.done", "")
    assert planned(ws, folder) == {"a": []}


def test_an_edit_after_dispatch_gets_a_warning(ws, folder):
    ws.cli("dispatch", ws.task_file("a"))
    assert "warning" not in ws.cli("dispatch", folder).err
    ws.task_file("a", "Other work.")
    assert "another text" in ws.cli("dispatch", folder).err


def test_a_ticket_that_depends_on_failed_work_stays_in_the_folder_until_that_is_retried(ws, folder):
    ws.cli("dispatch", ws.task_file("a"))
    ws.cli("cancel", "a")
    ws.settle()
    named = ws.task_file("b", depends_on="a")
    ws.task_file("c", depends_on="b")
    ws.task_file("d")
    assert "retry a" in ws.cli("dispatch", named, code=1).err
    assert ws.json("dispatch", folder)["ids"] == ["d"]
    ws.cli("retry", "a")
    assert ws.json("dispatch", folder)["ids"] == ["b", "c"]


def test_a_feature_of_spec_kit_or_kiro_is_one_task(ws, folder):
    for feature, box in (("login", " "), ("search", " "), ("shipped", "x")):
        ws.write(f"specs/{feature}/tasks.md", f"# Implementation Plan\n\n- [{box}] 1. Start\n")
        ws.write(f"specs/{feature}/design.md", "# Design\n")
    assert list(planned(ws, ws / "specs")) == ["login-tasks", "search-tasks"]
    assert list(planned(ws, ws / "specs/login")) == ["login-tasks"]


def test_a_finished_ticket_is_dispatched_when_it_is_named(ws, folder):
    assert ws.json("dispatch", ws.task_file("a", status="Done"))["ids"] == ["a"]


def test_a_scheduled_step_can_dispatch_the_folder_and_its_end_costs_no_ticket_an_attempt(ws, folder):
    ws.task_file("a", "$ sleep 0.5; echo a > src/new.txt")
    ws.pipeline({"id": "take", "target_team": "script", "run": [*RECONCILE, "dispatch", str(folder)]})
    ws.cli("resume")
    ws.cli("run", "p")
    eventually(lambda: "Dispatched" in ws.cli("logs", "p-1.take").out)
    ws.settle()
    assert (ws.state("p-1"), ws.state("a"), ws.show("a")["attempt"]) == ("succeeded", "done", 1)
    assert "running" not in ws.cli("logs", "p-1.take").out


def test_tickets_in_a_folder_further_down_are_left_alone_but_not_in_silence(ws, folder):
    ws.write(folder / "archive/old.md", "Work.")
    ws.write(folder / "images/logo.png", "")
    answer = ws.json("dispatch", folder)
    assert (answer["ids"], [skipped["file"] for skipped in answer["skipped"]]) == ([], [str(folder / "archive")])
