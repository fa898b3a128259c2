"""Several repositories in one workspace."""

import pytest

from reconciler.config.findings import Invalid
from reconciler.config.task_file import load_task_file
from reconciler.config.validate import load_settings
from reconciler.integrations.forge.model import NewIssue, Sync, Synced
from reconciler.sandbox import bubblewrap
from tests.support.crashing import THOROUGH, killed_at
from tests.support.project import git


def _repository(folder, files):
    folder.mkdir()
    git(folder, "init", "-q", "-b", "trunk", "--template=")
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Begin")
    return folder


@pytest.fixture
def app(project, ws):
    folder = _repository(ws.root.with_name("app"), {"src/main.txt": "app\n"})
    settings = {"path": "../app", "branch": "trunk", "verify": [["test", "-f", "src/main.txt"]]}
    ws.configure(repositories={"app": settings})
    return folder


def _dispatch_both(project):
    library = project.task_file("lib", "echo new > src/b.txt; echo Made it new.")
    user = project.task_file("use", "echo uses > src/main.txt", repository="app", depends_on=["lib"])
    project.ws.cli("dispatch", library, user, "--team", "dev", "--queue")


def test_a_task_comes_after_one_in_another_repository_and_one_report_names_both(project, ws, app):
    _dispatch_both(project)
    ws.settle()

    assert (project.landings(), (app / "src/main.txt").read_text()) == (["lib"], "uses\n")
    assert f"commit {project.tip} of the repository workspace" in project.prompt(1, "use")
    assert "Made it new." in project.prompt(1, "use")
    named = {"lib": "workspace", "use": "app"}
    assert {each["id"]: each["repository"] for each in ws.json("digest")["landed"]} == named
    assert {each["task"]: each["repository"] for each in ws.json("audit")["landings"]} == named
    assert [each["id"] for each in ws.json("history", "app")["items"]] == ["use"]
    assert "[app] Work on use" in ws.cli("digest").out
    ws.cli("revert", "use")
    ws.settle()
    assert (app / "src/main.txt").read_text() == "app\n"


@pytest.mark.sampled
def test_each_lands_once_through_kills(project, ws, app):
    _dispatch_both(project)

    point = 0
    while killed_at(point, ws.settle):
        point += 1 if THOROUGH else 5

    assert (project.landings(), git(app, "rev-list", "--count", "trunk")) == (["lib"], "2")


def test_a_missing_repository_holds_only_its_own_tasks(project, ws, app):
    away = app.rename(app.with_name("away"))
    ws.cli("dispatch", project.task_file("use", "echo uses > src/main.txt"), "--team", "dev", "--repository", "app")

    assert project.run("echo new > src/b.txt")["state"] == "done"
    assert "waits for the repository app" in ws.show("use")["reason"]
    assert "repository app" in ws.cli("doctor", code=1).out
    away.rename(app)
    assert (project.settled("use")["state"], ws.show("use")["attempt"]) == ("done", 1)


def test_a_step_and_a_ceiling_name_their_repositories(project, ws, app):
    scope = {"paths": ["src/**"], "merge_policy": "auto"}
    plans = "$ printf '$ echo planned > src/planned.txt' > $RECONCILE_TASKS/x.md"
    ws.pipeline(
        {"id": "lib", "run": ["sh", "-c", "echo new > src/b.txt"], "target_team": "dev", "allowed_resources": scope},
        {
            "id": "plan",
            "task_desc": plans,
            "target_team": "dev",
            "depends_on": ["lib"],
            "allowed_resources": {"paths": []},
            "spawns": {"repository": "app", "allowed_resources": scope, "approval": False},
        },
    )

    ws.cli("run", "p", "--wait")

    assert (project.landings(), (app / "src/planned.txt").read_text()) == (["p-1.lib"], "planned\n")


@pytest.mark.parametrize("mode", ["strict", "required"])
def test_an_agent_sees_no_other_repository(project, ws, app, mode):
    if problem := bubblewrap.why_unavailable(strict=mode == "strict"):
        pytest.skip(problem)
    project.team("dev", f"cat {app}/src/main.txt > src/b.txt; echo seen >> src/b.txt", sandbox=mode)

    project.run("true")

    assert project.read("src/b.txt") == "seen"


def test_a_name_that_is_not_known_is_refused_with_those_that_are(project, ws, app):
    refusal = ws.cli("dispatch", project.task_file("t", "true", repository="ap"), "--team", "dev", code=1)

    assert "repository 'ap' is not in reconciler.yaml; they are workspace, app" in refusal.out + refusal.err


def test_init_sets_up_a_folder_of_repositories_in_which_a_task_must_name_one(ws, tmp_path):
    (folder := tmp_path / "all").mkdir()
    for name in ("lib", "앱 하나"):
        _repository(folder / name, {"Makefile": "test:\n\ttrue\n"})
    (folder / "t.md").write_text("---\nallowed_resources: {paths: ['**']}\n---\nWork.\n")

    ws.cli("init", folder)

    settings = load_settings(folder / "reconciler.yaml")
    found = [(each.path, each.branch, each.verify) for each in settings.repositories.values()]
    assert found == [(name, "trunk", (("make", "test"),)) for name in ("lib", "앱 하나")]
    with pytest.raises(Invalid, match="must name its `repository`"):
        load_task_file(folder / "t.md", "script", settings)


def test_two_names_for_one_target_are_refused(project, ws):
    ws.configure(repositories={"again": {"path": "."}})

    refusal = ws.cli("validate", code=1)

    assert "'again' has the same folder and branch as 'repository'" in refusal.out + refusal.err


def test_each_repository_has_its_own_forge_and_its_issues_their_own_ids(planner):
    def forge(name):
        return {"repository": f"o/{name}", "intake": {"team": "a", "allowed_resources": {"paths": ["**"]}}}

    planner.configure(forge=forge("lib"), repositories={"app": {"path": "../app", "forge": forge("app")}})
    planner.settle()

    for link in ("forge", "forge+app"):
        new = NewIssue(number=7, url=link, title="Mend it", text="", labeller="me", is_trusted=True)
        planner.end_job(Sync, Synced(labelled=(7,), new_issues=(new,)), link)

    assert [planner.task(name).terms.target.repository for name in ("issue-7", "app-issue-7")] == [".", "../app"]


@pytest.mark.sampled
def test_a_moved_repository_keeps_the_work_that_waited_in_it(project, ws, app):
    project.run("echo uses > src/main.txt", "manual", repository="app")
    moved = app.rename(app.with_name("moved"))
    assert "the repository app is missing" in ws.cli("status").out
    ws.configure(repositories={"app": {"path": "../moved", "branch": "trunk"}})
    assert "cancel and retry" in ws.cli("approve", "t", code=1).err

    for words in (["cancel", "t"], ["retry", "t", "--checks-only"], ["approve", "t"]):
        ws.cli(*words)
        ws.tick_until(lambda: ws.state("t") in ("cancelled", "awaiting_approval", "done"))

    assert (moved / "src/main.txt").read_text() == "uses\n"


def test_a_team_that_may_read_both_can_clone_the_other_one(project, ws, app):
    if problem := bubblewrap.why_unavailable(strict=True):
        pytest.skip(problem)
    script = f"git clone -q file://{app} /tmp/app && cp /tmp/app/src/main.txt src/b.txt"
    project.team("dev", script, sandbox="strict", readable=["../app", "."])

    project.run("true")

    assert project.read("src/b.txt") == "app"


def test_a_task_that_a_broken_setup_has_blocked_is_retried_with_its_agent(project, ws):
    ws.configure(repository={"setup": [["false"]]})
    assert project.run("echo new > src/b.txt")["state"] == "blocked"
    ws.configure(repository={"setup": [["true"]]})

    assert "no change to check" in ws.cli("retry", "t", "--checks-only", code=1).err
    ws.cli("retry", "t")

    assert project.settled()["state"] == "done"
