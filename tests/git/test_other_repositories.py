"""Repositories that are laid out in other ways than one `git init` in one folder."""

import stat

import pytest

from reconciler.sandbox.git_folders import object_folders
from tests.support.project import Project, git
from tests.support.workspace import step

GIT_VERSION = tuple(map(int, git("/", "version").split()[2].split(".")[:2]))


@pytest.mark.skipif(GIT_VERSION < (2, 46), reason="this git has no reftable")
def test_a_reftable_repository(project, ws):
    project.git("config", "core.logAllRefUpdates", "false")
    project.git("refs", "migrate", "--ref-format=reftable")
    assert project.run("git log -1 origin/main; echo x > src/b.txt")["state"] == "done"
    assert ((ws / "src/b.txt").read_text(), project.leftovers()) == ("x\n", [])


def test_a_shared_bare_repository_that_must_be_named_explicitly(project, ws):
    bare = project.out / "shared.git"
    git(project.out, "init", "-q", "--bare", "--shared=group", bare)
    project.git("push", "-q", bare, "main")
    project.git("config", "--global", "safe.bareRepository", "explicit")
    ws.configure(repository={"path": str(bare)})

    assert bare / "objects" in object_folders(bare)
    assert project.run("git log -1; echo x > src/b.txt")["state"] == "done"

    assert git(project.out, f"--git-dir={bare}", "show", "main:src/b.txt") == "x"
    ours = [path for path in bare.rglob("*") if path.is_dir() or path.name.startswith("reconcile")]
    assert [path for path in ours if not path.stat().st_mode & stat.S_IWGRP] == []


@pytest.fixture
def package(project, make_workspace):
    """A workspace in one package of the project."""
    project.commit({"packages/a/package.json": "{}", "packages/a/src/x.js": "", "packages/a/check.sh": "true"})
    inner = make_workspace("workspace/packages/a")
    inner.configure(
        teams={"dev": {"command": ["sh", "-c", "grep 'folder `packages/a`' > packages/a/src/x.js"], "sandbox": "off"}}
    )
    return inner


@pytest.mark.parametrize(
    ("scope", "verify", "advice"),
    [
        ({"paths": ["src/**"]}, [], "write 'packages/a/src/**'"),
        ({"paths": ["{tests,bench}/**"]}, [], "write 'packages/a/{tests,bench}/**'"),
        ({"paths": ["**"], "forbidden_paths": ["*.sh"]}, [], "write 'packages/a/*.sh'"),
        ({"paths": ["packages/a/**"]}, [["sh", "check.sh"]], "`env -C packages/a sh check.sh`"),
        ({"paths": ["**"]}, [["npm", "test"]], "`env -C packages/a npm test`"),
    ],
)
def test_a_task_that_counts_from_its_package_is_refused(package, scope, verify, advice):
    task = package.task_file("t", allowed_resources=scope, verify=verify)
    assert advice in package.cli("dispatch", task, "--team", "dev", code=1).err


@pytest.mark.parametrize("key", ["setup", "verify", "required_verify"])
def test_so_is_one_whose_settings_count_from_the_package(package, key):
    package.configure(repository={key: [["sh", "check.sh"]]})
    task = package.task_file("t", allowed_resources={"paths": ["packages/a/**"]})
    refusal = package.cli("dispatch", task, "--team", "dev", code=1).err
    assert f"repository.{key} should be `env -C packages/a sh check.sh`" in refusal


def test_one_that_counts_from_the_top_lands(package, project):
    scope = {"paths": ["packages/a/src/**", "ops/**"], "merge_policy": "auto"}
    verify = ["env -C packages/a sh check.sh"]
    package.cli("dispatch", package.task_file("t", allowed_resources=scope, verify=verify), "--team", "dev", "--wait")
    assert project.read("packages/a/src/x.js").startswith("The task was written in its folder")


def test_later_work_waits_until_the_local_branch_has_followed_the_remote(ws):
    project = Project(ws)
    project.add_remote()
    project.commit({"notes.txt": "not pushed\n"})
    scope = {"paths": ["src/**"], "merge_policy": "auto"}
    draft = {"id": "draft", "target_team": "dev", "task_desc": "$ echo NEW > src/b.txt", "allowed_resources": scope}
    between = draft | {"id": "look", "task_desc": "$ true", "allow_empty": True, "depends_on": ["draft"]}
    ws.pipeline(draft, between, step("publish", "cat src/b.txt >> trace", depends_on=["look"]))
    ws.cli("run", "p")
    ws.settle()
    assert (ws.lines(), ws.step_states()["look"]) == ([], "succeeded")
    assert "git pull --rebase origin main" in ws.show("p-1.publish")["reason"]
    assert len(ws.notices("problem")) == 1

    project.git("pull", "-q", "--rebase", "origin", "main")
    ws.settle()

    assert ws.lines() == ["publish", "NEW"]
