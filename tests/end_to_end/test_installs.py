"""The package works away from its checkout. These tests need a package index, as any install does."""

import os
import subprocess
import sys
import venv

import pytest

from tests.support.outside_data import CHECKOUT

OUTER_ENVIRONMENT = dict(os.environ)  # pip's settings; each test is given a clean one.


def installed(folder, requirement):
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", "--no-compile"]
    subprocess.run([*pip, "-c", CHECKOUT / "requirements-dev.lock", requirement], env=OUTER_ENVIRONMENT, check=True)
    return folder / "bin/reconcile"


def built_wheel(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, CHECKOUT]
    subprocess.run(build, env=OUTER_ENVIRONMENT, check=True)
    return next(tmp_path.glob("*.whl"))


def git_url(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.sampled(0)
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_install_without_extras_runs_the_demo(tmp_path, source):
    reconcile = installed(tmp_path / "venv", source(tmp_path))

    demo = subprocess.run([reconcile, "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stdout + demo.stderr
