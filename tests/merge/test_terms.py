"""Frozen terms, with real git and real agents."""

import pytest

from tests.support.workspace import step


def test_switching_to_a_branch_with_older_settings_drops_no_check(project, ws):
    project.git("add", "--force", "reconciler.yaml")
    project.git("commit", "-qm", "settings")
    project.git("branch", "older")
    ws.configure(repository={"verify": [["sh", "-c", "! grep -q BROKEN src/a.txt"]]}, limits={"attempts_per_step": 1})
    project.git("commit", "-qam", "verify")
    project.start_held("echo BROKEN > src/a.txt")

    project.git("switch", "-q", "older")
    task = project.release()

    assert (task["state"], project.landings()) == ("failed", [])
    assert [check["exit"] for check in task["checks"]] == [1]


def test_a_change_lands_where_it_was_approved_for(project, ws):
    project.git("branch", "release")
    project.run("echo new > src/new.txt", "manual")
    ws.cli("approve", "t")

    ws.configure(repository={"branch": "release"})

    assert project.settled()["branch"] == "main"
    assert (project.read("src/new.txt"), project.read("src/new.txt", "release")) == ("new", None)


def test_work_goes_on_when_its_team_is_renamed(project, ws):
    ws.configure(repository={"setup": [["true"]], "verify": [["test", "-f", "src/new.txt"]]})
    project.start_held("echo new > src/new.txt")

    ws.write("reconciler.yaml", (ws / "reconciler.yaml").read_text().replace("  dev:", "  renamed:"))

    assert (project.release()["state"], project.landings()) == ("done", ["t"])


def test_every_command_and_the_prompt_get_the_same_values(project, ws):
    def noting(what):
        values = "{{ task.id }} {{ task.branch }} {{ run.id }} {{ params.v }}"
        return ["sh", "-c", f'echo "$0 $1" >> {project.out}/seen', what, values]

    ws.configure(repository={"setup": [noting("setup")], "verify": [noting("verify")], "health_probe": noting("probe")})
    script = "$ git branch --show-current > src/branch; echo 'prompt {{ task.id }} {{ task.branch }} {{ run.id }} 7'"
    scope = {"paths": ["src/**"], "merge_policy": "auto"}
    change = {"id": "lock", "target_team": "dev", "task_desc": f"{script} >> $OUT/seen", "allowed_resources": scope}
    ws.pipeline(change, step("after"), params={"v": "7"})

    ws.cli("run", "p", "--wait")

    values = "p-1.lock reconcile/p-1.lock_ p-1 7"
    assert set(ws.lines(project.out / "seen")) == {
        f"{what} {values}" for what in ("setup", "prompt", "verify", "probe")
    }
    assert project.read("src/branch") == "reconcile/p-1.lock_"
    assert values in project.prompt(1, "p-1.lock").partition("these must pass")[2]


def test_a_task_files_own_text_is_not_filled_and_its_checks_are(project):
    task = project.run("echo '{{ task.id }}' > src/t", verify=[["test", "-f", "src/{{ task.id }}"]])

    assert (task["state"], project.read("src/t")) == ("done", "{{ task.id }}")


@pytest.mark.parametrize("key", ["paths", "forbidden_paths"])
def test_a_glob_that_cannot_be_compiled_is_refused_at_dispatch(project, ws, key):
    file = project.task_file("wide", "true", scope={key: ["src/part-{0..1500}.txt"]})

    assert "over 1,000 patterns" in ws.cli("dispatch", file, "--team", "dev", code=1).err
    assert ws.json("status")["tasks"] == []


def test_a_glob_that_cannot_be_compiled_is_refused_in_the_settings(ws):
    ws.configure(repository={"tiered": {"also_protected": ["{1..40}/{1..40}"]}})

    assert "over 1,000 patterns" in ws.cli("validate", code=1).err


def test_no_pass_compares_or_compiles_globs(project, ws, monkeypatch):
    """Both are slow for long scopes, so they belong to the job that prepares an attempt."""
    for name in ("one", "two"):
        project.ws.cli("pause")
        project.start(f"echo x > src/{name}", name=name)
    ws.cli("resume")
    monkeypatch.setattr("reconciler.config.guards.globs.may_overlap", None)
    monkeypatch.setattr("wcmatch.glob.translate", None)

    actions = ws.settle()

    assert project.landings() in (["one", "two"], ["two", "one"])
    assert [action for action in actions if "its scope overlaps that of" in action["reason"]]


def test_tasks_with_the_default_scope_get_no_warning_that_they_overlap(project, ws):
    ws.configure(repository={"default_resources": {"paths": ["src/**"]}})
    ws.cli("pause")
    for name in ("one", "two"):
        project.start(f"echo x > src/{name}", name=name)
    ws.cli("resume")

    actions = ws.settle()

    assert sorted(project.landings()) == ["one", "two"]
    assert [action for action in actions if "overlaps" in action["reason"]] == []
