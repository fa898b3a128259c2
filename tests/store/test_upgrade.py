"""Work that the real release 0.2 has left in flight. `make test` installs that release from its commit."""

import subprocess

import pytest

from tests.support.outside_data import CHECKOUT
from tests.support.project import Project
from tests.support.workspace import step

EARLIER = CHECKOUT / ".tools/format-2/bin/reconcile"
pytestmark = pytest.mark.skipif(not EARLIER.exists(), reason="the earlier release is not installed")


def earlier(ws, *args):
    done = subprocess.run([EARLIER, *map(str, args)], cwd=ws.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_work_in_flight_keeps_its_terms_and_doctor_names_what_has_changed(ws):
    project = Project(ws)
    writes_outside = f"cat >/dev/null; touch src/$RECONCILE_TASK; test -e {project.out}/go"
    ws.configure(teams={"dev": {"command": ["sh", "-c", writes_outside], "slots": 4}})
    ws.configure(repository={"verify": [["false"]], "health_probe": ["true"]})
    ws.pipeline(step("a", "false"))
    (project.out / "go").touch()
    earlier(ws, "pause")
    earlier(ws, "dispatch", project.task_file("own", "", "tiered", verify=[["true"]]), "--team", "dev")
    earlier(ws, "dispatch", ws.task_file("unscoped"), "--team", "dev", "--allow-no-scope")
    earlier(ws, "run", "p")

    ws.cli("resume")
    ws.settle()

    assert (ws.state("own"), ws.state("unscoped"), ws.lines()) == ("done", "done", ["a", "a"])
    said = " ".join(found["detail"] for found in ws.json("doctor", code=None)["checks"] if found["name"] == "upgrade")
    assert all(change in said for change in ("strict one: dev", "health_probe", "own `verify`", "not run again: p.a"))


def test_doctor_speaks_of_no_upgrade_in_a_workspace_of_this_release(ws):
    ws.configure(teams={"dev": {"command": ["true"]}})
    ws.tick()

    assert not {"upgrade", "defaults"} & {found["name"] for found in ws.json("doctor", code=None)["checks"]}
