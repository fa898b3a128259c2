"""A stronger team takes over a task that has used its attempts, and every agent gets the standing rules."""

import pytest

from reconciler.tasks.model.usage import Usage

_TEAM = {"command": ["agent"], "sandbox": "auto"}


def test_each_stronger_team_gets_one_attempt(planner):
    planner.configure(teams={"a": _TEAM | {"stronger": "b"}, "b": _TEAM | {"stronger": "c"}, "c": _TEAM})
    planner.dispatch(policy=None)

    for _ in range(4):
        planner.end_attempt(cause="error_crash")

    assert (planner.state(), [attempt.team for attempt in planner.task().attempts]) == ("failed", ["a", "a", "b", "c"])


def test_a_spent_budget_starts_no_stronger_team(planner):
    planner.configure(teams={"a": _TEAM | {"stronger": "b"}, "b": _TEAM})
    planner.dispatch(policy=None, attempts=1)

    planner.end_attempt(cause="error_crash", usage=Usage(tokens=1000))

    assert (planner.state(), planner.task().attempt, planner.task().reason.cause) == ("failed", 1, "budget")


@pytest.mark.parametrize(("stronger", "message"), [("a", "a -> b -> a"), ("nobody", "'nobody' is not configured")])
def test_a_circle_or_an_unknown_team_is_refused(ws, stronger, message):
    ws.configure(teams={"a": _TEAM | {"stronger": "b"}, "b": _TEAM | {"stronger": stronger}})

    done = ws.cli("validate", code=1)

    assert message in done.out + done.err


def test_it_gets_the_work_so_far_which_is_kept_if_it_does_worse(project, ws):
    project.team("strong", 'cat > "$0/prompt-t-2"; cp src/b.txt "$0/found"; echo worse > src/b.txt')
    project.team("dev", stronger="strong")

    task = project.run("echo nearly > src/b.txt", verify=[["sh", "-c", "grep -q b src/b.txt"]], attempts=1)

    assert (task["state"], (project.out / "found").read_text()) == ("failed", "nearly\n")
    assert "Another agent has tried" in project.prompt(2)
    assert "Verification failed" in project.prompt(2)
    assert "the work of team dev is on the branch reconcile/t+kept/team/dev" in task["reason"]
    assert project.read("src/b.txt", "reconcile/t+kept/team/dev") == "nearly"


def test_instructions_are_frozen_at_dispatch_and_protected(project, ws):
    ws.configure(repository={"instructions": "src/rules.md", "tiered": {"min_evidence": "unchecked"}})
    file = project.task_file("t", "echo None. > src/rules.md", "tiered")
    assert "is no file on main" in ws.cli("dispatch", file, "--team", "dev", code=1).err
    project.commit({"src/rules.md": "한국어로 쓰세요."})
    ws.cli("pause")
    ws.cli("dispatch", file, "--team", "dev", "--queue")
    project.commit({"src/rules.md": "A later rule."})

    ws.cli("resume")
    task = project.settled()

    assert "한국어로 쓰세요." in project.prompt(1)
    assert (task["state"], "also_protected" in task["reason"]) == ("awaiting_approval", True)
