"""Without a sandbox, a check that could have read the operator's files is not taken as proof."""

import os
import shlex
import subprocess
import sys

import pytest

from reconciler.checks.handlers.leaks import find_leak, find_old_copy
from tests.support.project import Project


@pytest.fixture
def leak(tmp_path):
    """Writes files around a checkout and its clone, and looks for a leak in a command."""
    checkout, clone = tmp_path / "checkout", tmp_path / "clone"

    def look(files, command="pytest", clone=clone, find=find_leak, **env):
        made = {"checkout/src/a.py": "", f"{clone}/src/a.py": "", "env/pyvenv.cfg": "", "env/bin/pytest": ""}
        for name, text in (made | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if text.startswith("-> "):
                (tmp_path / name).symlink_to(tmp_path / text[3:])
            else:
                (tmp_path / name).write_text(text.replace("$TOP", str(checkout)))
                (tmp_path / name).chmod(0o755)
        env = {"PATH": f"{tmp_path}/env/bin"} | {name: f"{checkout}/{value}" for name, value in env.items()}
        return find(shlex.split(command.replace("$TOP", str(checkout))), env, tmp_path / clone, checkout)

    return look


SITE = "env/lib/python3.12/site-packages"


@pytest.mark.parametrize(
    ("files", "options", "named"),
    [
        ({f"{SITE}/a.pth": "$TOP/src\n"}, {}, "a.pth"),
        ({f"{SITE}/__editable___a_finder.py": "MAPPING = {'a': '$TOP/src/a'}"}, {}, "finder.py"),
        ({f"{SITE}/a.egg-link": "$TOP\n."}, {}, "a.egg-link"),
        ({f"clone/.{SITE}/a.pth": "$TOP/src", "clone/.env/pyvenv.cfg": ""}, {"command": "make test"}, "a.pth"),
        ({}, {"command": "sh $TOP/src/a.py"}, "checkout/src/a.py"),
        ({}, {"command": "pytest --rootdir=$TOP"}, "runs on"),
        ({}, {"command": "sh -c 'cd $TOP/src && make'"}, "runs on"),
        ({"checkout/bin/check": "", "clone/bin/check": ""}, {"command": "check", "PATH": "bin"}, "bin/check"),
        ({}, {"PYTHONPATH": "src"}, "PYTHONPATH"),
        ({"clone/node_modules/@me/a": "-> checkout/src"}, {}, "node_modules/@me/a"),
        ({"checkout/node_modules/x": ""}, {"clone": "checkout/state/clones/t"}, "node_modules is found"),
    ],
)
def test_pointers_into_the_checkout_are_found(leak, files, options, named):
    assert named in leak(files, **options)


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({f"{SITE}/a.pth": "$TOP-other/src\n$TOP/ignored\n"}, "pytest"),
        ({f"{SITE}/a.pth": "$TOP/src\n"}, "uv run pytest"),
        ({"checkout/mine.sh": ""}, "sh $TOP/mine.sh"),
        ({}, "git -C $TOP fsck"),
        ({f"{top}/v/{name}": "" for top in ("checkout", "clone") for name in ("pyvenv.cfg", "bin/t")}, "$TOP/v/bin/t"),
        ({f"{SITE}/a.pth": "$TOP/src\n", "clone/src/v/pyvenv.cfg": ""}, "env -C src v/bin/python -m pytest"),
    ],
)
def test_what_the_command_cannot_reach_is_no_leak(leak, files, command):
    assert leak(files, command) is None


@pytest.mark.parametrize(
    ("source", "installed", "found"), [("$TOP", "old", True), ("$TOP", "", False), ("$TOP-other", "old", False)]
)
def test_a_copy_that_was_installed_from_the_checkout_counts_once_it_differs(leak, source, installed, found):
    files = {
        f"{SITE}/a.py": installed,
        f"{SITE}/a-1.dist-info/RECORD": "../../../bin/a.py,,\na.py,,\n",
        f"{SITE}/a-1.dist-info/direct_url.json": f'{{"dir_info": {{}}, "url": "file://{source}"}}',
    }
    assert bool(leak(files, find=find_old_copy)) == found


@pytest.mark.parametrize("team", [{"sandbox": "off"}, {"sandbox": "auto", "writable": [".", "../workspace-out"]}])
def test_such_a_change_asks_even_under_auto_and_the_trial_warns(ws, monkeypatch, team):
    project = Project(ws, {"src/maths.py": "FACTOR = 2\n"})
    project.team("dev", **team)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ws / ".venv"], check=True)
    (next(ws.root.glob(".venv/lib/*/site-packages")) / "maths.pth").write_text(f"{ws.root}/src\n")
    monkeypatch.setenv("PATH", f"{ws.root}/.venv/bin:{os.environ['PATH']}")
    ws.configure(repository={"verify": [["python", "-B", "-c", "import maths; assert maths.FACTOR == 2"]]})
    assert "maths.pth" in ws.cli("doctor", "--trial").out

    task = project.run("echo FACTOR = 3 > src/maths.py", "auto")

    assert (task["state"], "maths.pth" in task["reason"]) == ("awaiting_approval", True)
    ws.cli("approve", "t")
    assert project.settled()["state"] == "done"
