"""Nothing that an agent or a check runs finds the operator's checkout, or another task's caches."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reconciler.engine.reconciler import Reconciler
from reconciler.git.fresh_clone import remove_checkout
from reconciler.sandbox import bubblewrap, caches
from reconciler.store.clone_folder import place_clones
from reconciler.store.layout import Layout
from tests.support.project import Project


@pytest.fixture
def project(ws):
    if problem := bubblewrap.why_unavailable():
        pytest.skip(problem)
    project = Project(ws, {"src/maths.py": "FACTOR = 2\n"})
    project.team("dev", sandbox="required", writable=[str(project.out)])
    ws.configure(limits={"attempts_per_step": 1})
    return project


def test_an_editable_install_imports_the_change(project, ws, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ws / ".venv"], check=True)
    (next(ws.root.glob(".venv/lib/*/site-packages")) / "maths.pth").write_text(f"{ws.root}/src\n")
    ws.write("CLAUDE.local.md", "private")
    monkeypatch.setenv("PATH", f"{ws.root}/.venv/bin:{os.environ['PATH']}")
    verify = [["python", "-B", "-c", "import maths; assert maths.FACTOR % 2 == 0"]]

    assert project.run("echo FACTOR = 3 > src/maths.py", name="bad", verify=verify)["state"] == "failed"
    script = f"test ! -e {ws.root}/CLAUDE.local.md; git log -1; pwd -P > $OUT/pwd; echo FACTOR = 4 > src/maths.py"
    assert project.run(script, verify=verify)["state"] == "done"
    assert not Path((project.out / "pwd").read_text()).is_relative_to(ws.root)


@pytest.mark.parametrize("overlay", [True, False])
def test_a_cache_is_writable_and_private(project, tmp_path, monkeypatch, overlay):
    if not overlay:
        monkeypatch.setattr(caches, "_overlay_works", lambda *_: False)
    browser = Path.home() / ".cache/ms-playwright/browser"
    browser.parent.mkdir(parents=True)
    browser.touch()
    env = {name: os.environ[name] for name in ("HOME", "PATH")}

    def run(name, script):
        (tmp_path / name).mkdir(exist_ok=True)
        argv = bubblewrap.confine(["sh", "-ec", script], tmp_path / name, env, bubblewrap.Listing(private_caches=True))
        return subprocess.run(argv, env=env).returncode

    assert run("one", f"test -e {browser}; touch ~/.cache/poison") == 0
    assert [run(name, "test -e ~/.cache/poison") for name in ("one", "two")] == [0, 1]
    assert os.listdir(Path.home() / ".cache") == ["ms-playwright"]
    remove_checkout(tmp_path / "one")
    assert not list(tmp_path.glob("one*"))


@pytest.mark.parametrize("place", ["checkout", ".hidden/workspace"])
def test_no_folder_above_a_clone_is_hidden(ws, tmp_path, monkeypatch, place):
    """Express, for one, does not serve a file from under such a folder, and 55 of its tests fail there."""
    monkeypatch.setenv("XDG_STATE_HOME", str(Path.home() / ".local/state"))
    with Reconciler(ws.root) as reconciler:
        layout = Layout(tmp_path / place, reconciler.context.settings)
    layout.state.mkdir(parents=True)
    place_clones(layout, tmp_path / "checkout")
    assert layout.clones.resolve().is_relative_to(Path.home() / "reconcile-clones")


def test_caches_are_where_the_variables_have_moved_them(tmp_path):
    moved = [tmp_path / "rust/registry", tmp_path / "data/pnpm/store"]
    for folder in moved:
        folder.mkdir(parents=True)
    env = {"HOME": str(tmp_path), "PATH": "", "CARGO_HOME": f"{tmp_path}/rust", "XDG_DATA_HOME": f"{tmp_path}/data"}
    assert set(caches.cache_folders(env)) == {tmp_path / ".cache", *moved}


def test_the_operators_pytest_does_not_collect_a_clone_and_a_copy_has_its_own(project, ws, make_workspace):
    project.commit({"test_it.py": "def test_it(): pass\n"})
    clone = Path(project.run("touch src/new", "manual")["workdir"])
    assert (clone, (clone / "src/new").exists()) == (ws / "state/clones/t", True)
    argv = [sys.executable, "-B", "-m", "pytest", "-q", "--collect-only", "-p", "no:cacheprovider"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "1 test collected in" in subprocess.run(argv, cwd=ws.root, env=env, capture_output=True, text=True).stdout

    copy = make_workspace("copy")
    shutil.copytree(ws.root, copy.root, symlinks=True, dirs_exist_ok=True)
    copy.cli("reject", "t")
    copy.settle()
    assert ((copy / "state/clones/t").exists(), (clone / "src/new").exists()) == (False, True)
