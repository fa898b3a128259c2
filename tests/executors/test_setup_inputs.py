"""Which checkouts a copy of `setup`'s result fits, with real commands in plain folders."""

import subprocess

import pytest

from reconciler.executors.setup import copies
from reconciler.executors.setup.inputs import Trace, Untraceable

FILES = {"lock": "1", "tools/install": "cat lock", "src/app/a.py": "a", "patches/one": "p", ".git/packed-refs": "x"}
INSTALL = "mkdir deps; sh tools/install >deps/lib; ls patches >deps/patches; test ! -e src/app/flag"


@pytest.fixture
def reuse(tmp_path):
    def checkout(name, script=":"):
        for path, text in FILES.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(text)
        subprocess.run(["sh", "-ec", script], cwd=tmp_path / name, check=True)
        return copies.Places(tmp_path / name, tmp_path / f"{name}-home")

    def reuse(setup, edit=":", task="t"):
        """Gives the second checkout, if the first one's copy fits it."""
        first, recipe = checkout("first"), tmp_path / "shelf/recipe"
        recipe.mkdir(parents=True)
        with Trace(first.files) as trace:
            subprocess.run(["sh", "-ec", setup], cwd=first.files, check=True)
            copies.keep(recipe, first, *trace.finish([setup], {"RECONCILE_TASK": "t"}))
        second = checkout("second@verify", edit)
        return copies.lay_out(recipe, second, {"RECONCILE_TASK": task}) and second.files

    return reuse


@pytest.mark.parametrize(
    "edit", ["echo b >src/app/a.py", "touch src/app/new.py", "rm src/app/a.py", "echo >patches/one"]
)
def test_a_change_to_what_it_did_not_read_keeps_the_copy(reuse, edit):
    assert (reuse(INSTALL, edit) / "deps/lib").read_text() == "1"


@pytest.mark.parametrize(
    "edit",
    [
        *("echo 2 >lock", "rm lock", "chmod +x lock", "echo : >tools/install", "touch tools/install.conf"),
        *("touch .npmrc", "touch patches/two", "touch src/app/flag", "ln -s /tmp deps"),
    ],
)
def test_a_change_to_what_it_read_or_looked_for_does_not(reuse, edit):
    assert not reuse(INSTALL, edit)


def test_nothing_is_written_through_a_link_that_has_replaced_a_folder(reuse, tmp_path):
    assert not reuse("cd src; touch app/built", "mv src/app ../elsewhere; ln -s ../../elsewhere src/app")
    assert not (tmp_path / "elsewhere/built").exists()


def test_a_copy_points_at_its_new_checkout(reuse):
    folder = reuse('mkdir env; printf "#!/bin/sh\\necho $PWD/src" >env/run; chmod +x env/run; ln -s $PWD/src env/own')

    assert subprocess.check_output(folder / "env/run", text=True) == f"{folder}/src\n"
    assert (folder / "env/own").resolve() == folder / "src"


def test_a_file_that_it_rewrites_is_input_and_output(reuse):
    assert (reuse("echo 2 >lock") / "lock").read_text() == "2\n"


def test_a_setup_that_names_its_task_is_that_tasks_own(reuse):
    assert not reuse("echo $RECONCILE_TASK >name", task="other")


@pytest.mark.parametrize(
    ("setup", "why"),
    [
        ("cat lock", "leaves nothing"),
        ("cp .git/packed-refs version", "asks git"),
        ("rm lock; touch deps", "removes"),
        ('printf "\\0$PWD" >program', "built for its own checkout"),
    ],
)
def test_what_no_copy_could_stand_for_is_not_kept(reuse, setup, why):
    with pytest.raises(Untraceable, match=why):
        reuse(setup)
