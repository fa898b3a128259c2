"""Which checkouts a copy of `setup`'s result fits, with real commands in real clones."""

import json
import os
import subprocess

import pytest

from reconciler.checks.handlers.mentions import Mentions
from reconciler.checks.handlers.setup import copies
from reconciler.checks.handlers.setup.inputs import Checkout, NotReusable
from tests.support.project import git

FILES = {"lock": "1", "tools/install": "cat lock", "src/app/a.py": "a", "patches/one": "p", "package.json": "{}"}
INPUTS = ("lock", "tools", "patches/*", "**/package.json", "pyproject.toml")
INSTALL = "mkdir deps; sh tools/install >deps/lib"
COMMIT = "git -c user.name=p -c user.email=p commit -qam more --allow-empty"


@pytest.fixture
def reuse(tmp_path):
    origin, recipe = tmp_path / "origin", tmp_path / "shelf/recipe"
    for path, text in FILES.items():
        (origin / path).parent.mkdir(parents=True, exist_ok=True)
        (origin / path).write_text(text)
    for arguments in (("init", "-q", "--template="), ("add", "-A"), ("commit", "-qm", "Start")):
        git(origin, *arguments)
    recipe.mkdir(parents=True)

    def reuse(setup=INSTALL, edit=":", *, both=":", inputs=INPUTS, task="t"):
        """Gives the second checkout, if the first one's copy fits it."""

        def check_out(name, script, task):
            git(tmp_path, "clone", "-q", "--template=", origin, folder := tmp_path / name)
            subprocess.run(["sh", "-ec", f"{both}; {script}"], cwd=folder, check=True)
            checkout, mentions = Checkout(folder), Mentions([("sh", "-ec", setup)], os.environ, folder)
            found = checkout.inputs(inputs, [".env"], mentions, {"RECONCILE_TASK": task})
            return copies.Places(folder, tmp_path / f"{name}-home"), checkout, found.digest

        places, checkout, digest = check_out("first", ":", "t")
        checkout.read_all()
        subprocess.run(["sh", "-ec", setup], cwd=places.files, check=True)
        copies.keep(recipe, places, checkout, digest)
        return copies.lay_out(recipe, *check_out("second@verify", edit, task)) and tmp_path / "second@verify"

    return reuse


@pytest.mark.parametrize("edit", ["echo b >src/app/a.py", "touch new", "rm src/app/a.py", "touch lock", COMMIT])
def test_a_copy_serves_another_tree_with_the_same_inputs(reuse, edit):
    assert (reuse(edit=edit, task="other") / "deps/lib").read_text() == "1"


@pytest.mark.parametrize(
    "edit",
    [
        *("echo 2 >lock", "rm lock", "chmod +x lock", "echo : >tools/install", "touch tools/install.conf"),
        *("touch patches/two", "mv patches/one patches/two", "echo {} >src/package.json", "touch .env"),
    ],
)
def test_it_serves_none_with_other_inputs_or_lent_files(reuse, edit):
    assert not reuse(edit=edit)


@pytest.mark.parametrize("link", ["rm lock; ln -s src/app/a.py lock", "rm -r patches; ln -s src/app patches"])
def test_an_input_counts_through_a_link(reuse, link):
    assert not reuse(both=link, edit="echo b >src/app/a.py")


@pytest.mark.parametrize("edit", [":", "touch new", "echo b >src/app/a.py", "chmod +x lock", COMMIT, "git tag v1"])
def test_without_inputs_it_serves_only_the_same_files_commit_and_tags(reuse, edit):
    assert bool(reuse(edit=edit, inputs=(), task="other")) == (edit == ":")


def test_a_submodules_git_folder_does_not_count(reuse):
    both = "mkdir -p sub/.git; pwd >sub/.git/config; echo 1 >sub/file"
    assert reuse(both=both, inputs=())


def test_an_edit_in_a_submodule_counts(reuse):
    assert not reuse(both="mkdir -p sub/.git; echo 1 >sub/file", edit="echo 2 >sub/file", inputs=())


@pytest.mark.parametrize(
    ("setup", "edit"),
    [
        ("echo built >src/app/a.py", "echo mine >src/app/a.py"),
        ("echo built >src/app/a.py", "rm src/app/a.py"),
        ("sleep 0.02; printf a >src/app/a.py; touch deps", "echo mine >src/app/a.py"),
        ("chmod +x src/app/a.py", "echo mine >src/app/a.py"),
        ("touch src/app/built", "echo mine >src/app/built"),
        ("touch src/app/built", "rm -r src/app"),
        ("touch src/app/built", "mv src/app ../elsewhere; ln -s ../../elsewhere src/app"),
        (INSTALL, "mkdir deps; echo mine >deps/lib"),
    ],
)
def test_it_is_never_laid_over_a_file_that_differs(reuse, setup, edit):
    assert not reuse(setup, edit)


def test_a_file_that_was_only_linked_to_is_no_part_of_it(reuse):
    folder = reuse(f"{INSTALL}; sleep 0.02; cp -al src ../backup; chmod u+r src/app/a.py", "echo mine >src/app/a.py")

    assert (folder / "src/app/a.py").read_text() == "mine\n"


def test_a_copy_points_at_its_new_checkout(reuse):
    folder = reuse('mkdir env; printf "#!/bin/sh\\necho $PWD/src" >env/run; chmod +x env/run; ln -s $PWD/src env/own')

    assert subprocess.check_output(folder / "env/run", text=True) == f"{folder}/src\n"
    assert (folder / "env/own").resolve() == folder / "src"


def test_a_file_that_it_rewrites_is_input_and_output(reuse):
    assert (reuse("echo 2 >lock") / "lock").read_text() == "2\n"


@pytest.mark.parametrize(
    "place", [{"setup": "echo $RECONCILE_TASK >name"}, {"both": "echo 'echo $RECONCILE_TASK' >tools/install"}]
)
def test_a_setup_that_names_its_task_is_that_tasks_own(reuse, place):
    assert not reuse(**place, task="other")


def test_a_setup_that_asks_git_is_that_commits_own(reuse):
    assert not reuse("git describe --always >version", COMMIT)


def test_an_edited_script_outside_the_checkout_runs_again(reuse, tmp_path):
    (tmp_path / "install.sh").write_text("touch deps")

    assert not reuse(f"sh {tmp_path}/install.sh", "echo '; touch more' >>../install.sh")


def test_an_install_script_sets_the_inputs_aside(reuse):
    scripts = json.dumps({"scripts": {"postinstall": "node src/app/a.py"}})

    assert not reuse(both=f"echo '{scripts}' >package.json", edit="echo b >src/app/a.py")


@pytest.mark.parametrize(
    ("edit", "fits"), [("echo b >src/app/__init__.py", True), ("mv src/app src/other", False), ("rm README", False)]
)
def test_an_editable_install_needs_its_package_and_readme_to_be_there(reuse, edit, fits):
    both = """touch README src/app/__init__.py; printf '[project]\\nreadme = "README"' >pyproject.toml"""

    assert bool(reuse(both=both, edit=edit)) == fits


def test_a_copy_whose_inputs_were_traced_is_not_used(reuse, tmp_path):
    (old := tmp_path / "shelf/recipe/old").mkdir()
    inputs = {"kinds": {}, "contents": {}, "variables": {}}
    (old / "manifest").write_text(json.dumps({"inputs": inputs, "made_in": "/", "made_at": 4e9, "to_relocate": []}))

    assert not reuse(edit="echo 2 >lock")


@pytest.mark.parametrize(
    ("setup", "why"),
    [
        ("cat lock", "leaves nothing"),
        ("touch deps; git add deps", "index"),
        ("rm lock; touch deps", "removes"),
        ('printf "\\0$PWD" >program', "built for its own checkout"),
    ],
)
def test_what_no_copy_could_stand_for_is_not_kept(reuse, setup, why):
    with pytest.raises(NotReusable, match=why):
        reuse(setup)
