"""A goal becomes tasks, with real git and real processes."""

import pytest

from tests.support.project import Project

SPAWNS = {"teams": ["dev"], "max_tasks": 3, "allowed_resources": {"paths": ["src/**"], "merge_policy": "auto"}}


@pytest.fixture
def project(ws):
    return Project(ws)


def start(project, script='cp "$OUT"/plan-$RECONCILE_ATTEMPT/* "$RECONCILE_TASKS"', **spawns):
    project.ws.pipeline({"id": "plan", "target_team": "dev", "task_desc": f"$ {script}", "spawns": SPAWNS | spawns})
    project.ws.cli("run", "p")
    return project.settled("p-1.plan")


def planned(project, attempt, name, script="true", **terms):
    text = project.ws.task_file(name, f"# Do {name}\n\n$ {script}", **terms).read_text()
    # The planner's next prompt quotes the file, and this agent would run its script.
    project.ws.write(project.out / f"plan-{attempt}" / f"{name}.md", text if attempt > 1 else text.replace("$ ", ""))


def test_a_plan_goes_back_with_its_findings_and_lands_in_order_once_approved(project):
    ws = project.ws
    planned(project, 1, "wide", allowed_resources={"paths": ["ops/**"]})
    planned(project, 2, "b", "echo '{{ task.id }}' >> src/log", depends_on="a")
    planned(project, 2, "a", "echo a >> src/log")
    shown = start(project)
    assert "wide.md:3: error: 'ops/**' reaches outside the ceiling (src/**)" in project.prompt(2, "p-1.plan")
    assert (shown["state"], [task["id"] for task in shown["plan"]]) == (
        "awaiting_approval",
        ["p-1.plan.a", "p-1.plan.b"],
    )
    assert [asked["id"] for asked in ws.json("status")["approvals"]] == ["p-1.plan"]
    assert "| $ echo a >> src/log" in ws.cli("show", "p-1.plan").out
    assert "after a" in ws.cli("graph", "p-1.plan").out
    ws.cli("approve", "p-1.plan")
    assert project.settled("p-1")["state"] == "succeeded"
    assert (project.landings(), project.read("src/log")) == (["p-1.plan.b", "p-1.plan.a"], "a\n{{ task.id }}")
    assert ws.json("graph", "p-1")["steps"]["plan.a"]["depends_on"] == ["plan"]


def test_the_ceiling_holds_a_change_whose_globs_got_past_the_comparison(project):
    # The comparison tries up to three folders deep.
    ceiling = {"paths": ["src/*", "src/*/*", "src/*/*/*/*"], "merge_policy": "auto"}
    planned(project, 2, "a", "mkdir -p src/x/y; echo a > src/x/y/z", allowed_resources={"paths": ["src/**"]})
    start(project, 'cp "$OUT"/plan-2/* "$RECONCILE_TASKS"', allowed_resources=ceiling, approval=False)
    assert (project.ws.state("p-1.plan.a"), project.landings()) == ("escalated", [])
    project.ws.cli("approve", "p-1.plan.a", "--allow", "src/x/**")
    assert project.settled("p-1")["state"] == "succeeded"


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("for n in 1 2 3 4; do echo Work. > $n.md; done", "max_tasks is 3"),
        ("ln -s ../../../../reconciler.yaml a.md", "symbolic link"),
        ("mkdir more; echo Work. > more/a.md", "is no task"),
    ],
)
def test_what_a_script_leaves_in_the_folder_is_checked(project, script, said):
    project.ws.configure(limits={"attempts_per_step": 1})
    run = ["sh", "-c", f'cd "$RECONCILE_TASKS" && {script}']
    project.ws.pipeline({"id": "plan", "target_team": "script", "run": run, "spawns": SPAWNS})
    assert said in project.ws.cli("run", "p", "--wait", code=1).err


def test_the_ceiling_itself_keeps_to_allowed_teams_and_to_the_floor(project):
    project.ws.configure(repository={"allowed_merge_policies": ["manual"]})
    step = {"id": "plan", "target_team": "script", "run": ["true"], "spawns": SPAWNS}
    project.ws.pipeline(step, allowed_teams=["script"])
    assert {found["rule"] for found in project.ws.json("validate", code=1)["findings"]} == {"spawns", "merge_policy"}


def test_a_ceiling_whose_only_team_is_the_reviewer_is_refused(project):
    step = {"id": "plan", "target_team": "script", "run": ["true"], "spawns": SPAWNS, "review": {"team": "dev"}}
    project.ws.pipeline(step | {"allowed_resources": {"paths": []}})
    assert [found["rule"] for found in project.ws.json("validate", code=1)["findings"]] == ["spawns"]
