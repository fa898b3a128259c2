import contextlib
import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from reconciler.store.context import Clock
from tests.support.crashing import THOROUGH
from tests.support.kept_server import KeptServer
from tests.support.planner import Planner
from tests.support.project import Project
from tests.support.workspace import Workspace

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment(tmp_path_factory, monkeypatch):
    """No test sees this machine's home folder, git settings or credentials."""
    kept = ("PATH", "PYTHONPATH", "LANG", "TMPDIR", "CI")
    for name in [name for name in os.environ if name not in kept and not name.startswith(("PYTEST_", "TEST_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture(scope="session")
def _kept_server():
    with contextlib.closing(KeptServer()) as kept:
        yield kept


@pytest.fixture(autouse=True)
def _one_job_server(_kept_server, monkeypatch):
    _kept_server.lend(monkeypatch)


@pytest.fixture
def make_workspace(tmp_path):
    made = []

    def make(name="workspace"):
        made.append(Workspace(tmp_path / name))
        return made[-1]

    yield make
    for workspace in made:
        workspace.end_processes()


@pytest.fixture
def ws(make_workspace):
    return make_workspace()


@pytest.fixture
def broken_bwrap(tmp_path, monkeypatch):
    program = tmp_path / "bin/bwrap"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


class ShiftedClock:
    """Real time goes on underneath, so real processes still fit in."""

    def __init__(self):
        self.of_day = self.of_uptime = 0.0

    def advance(self, seconds):
        self.of_day += seconds
        self.of_uptime += seconds

    def jump(self, seconds):
        """The time of day changes and the uptime does not, as after a suspend or a correction."""
        self.of_day += seconds

    def set(self, moment):
        self.advance(moment.timestamp() - Clock().now())


@pytest.fixture
def clock(monkeypatch):
    """Shifts the clock of every command that runs in this process."""
    shifted, now, uptime = ShiftedClock(), Clock.now, Clock.uptime
    monkeypatch.setattr(Clock, "now", lambda self: now(self) + shifted.of_day)
    monkeypatch.setattr(Clock, "uptime", lambda self: uptime(self) + shifted.of_uptime)
    return shifted


@pytest.fixture
def planner():
    return Planner()


@pytest.fixture
def project(ws):
    return Project(ws)


def pytest_collection_modifyitems(items):
    """`make test` must stay under ten minutes, so of a slow test it runs only the cases that `sampled` numbers."""
    numbers = Counter()
    for item in () if THOROUGH else items:
        if mark := item.get_closest_marker("sampled"):
            if numbers[item.function] not in mark.args:
                item.add_marker(pytest.mark.skip(reason="this case is slow; `make proof` runs it"))
            numbers[item.function] += 1
