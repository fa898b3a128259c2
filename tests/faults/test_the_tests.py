"""Breaks a copy of the product on purpose, and sees that the tests notice."""

import shutil
import subprocess
import sys

import pytest

from tests.support.outside_data import CHECKOUT

_SIMULATION = "tests/simulation/test_histories.py"
_BREAKS = {
    "closeout order": (
        "tasks/controllers/closeout.py",
        "        if _is_helper(closing) or world.result(record.key):\n",
        "        if True:\n",
        _SIMULATION,
        "ended before its files were written",
    ),
    "claim": (
        "process/supervisor.py",
        "        os.link(draft, path)\n",
        "        os.link(draft, draft + '2')\n        os.replace(draft + '2', path)\n",
        "tests/process/test_supervisor.py::test_a_job_that_was_ended_before_its_launch_never_runs",
        "AssertionError",
    ),
    "scope check": (
        "merge/handlers/snapshot.py",
        "guard.judge(context, repository, work, already_public(repository, work, old), new.tree)",
        "{}",
        "tests/end_to_end/test_demo.py",
        "tidy-docs should be escalated",
    ),
    "verification after a new merge": (
        "merge/model/change.py",
        "[check for check in self.checks if check.tree == tree]",
        "list(self.checks)",
        _SIMULATION,
        "is unverified",
    ),
    "frozen terms": (
        "tasks/controllers/admission.py",
        "    name, number, reserved = team_for",
        "    from reconciler.config.terms import present_terms\n"
        "    task = world.update(task, terms=task.terms and present_terms(world.settings))\n"
        "    name, number, reserved = team_for",
        _SIMULATION,
        "works on a branch that it was not meant for",
    ),
    "sync of the ledger": (
        "store/ledger.py",
        "            linux.sync_data(descriptor)\n        except",
        "        except",
        "tests/faults/test_power_cuts.py::test_an_answered_command_survives_a_power_cut",
        "ledger.jsonl is empty",
    ),
}


@pytest.mark.sampled(0, 1, 3)
@pytest.mark.parametrize("name", _BREAKS)
def test_a_break_is_caught(tmp_path, name):
    file, sound, broken, tests, complaint = _BREAKS[name]
    for folder in ("reconciler", "tests"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    source = tmp_path / "reconciler" / file
    assert source.read_text().count(sound) == 1
    source.write_text(source.read_text().replace(sound, broken))

    pytest_there = ["env", f"PYTHONPATH={tmp_path}", sys.executable, "-m", "pytest", f"--basetemp={tmp_path}/scratch"]
    done = subprocess.run([*pytest_there, "-x", "--tb=short", tests], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout
    assert complaint in done.stdout
