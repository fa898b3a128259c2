import os
from pathlib import Path

import pytest

from reconciler.sandbox import bubblewrap
from tests.support.own_network import ADDRESS, OwnNetwork
from tests.support.project import Project


class StrictProject(Project):
    """Everything that starts an agent or a check runs in a network namespace of the test's own."""

    def __init__(self, ws, network):
        super().__init__(ws)
        self.network, self.home = network, Path(os.environ["HOME"])
        ws.configure(limits={"attempts_per_step": 1})
        self.strict()

    def strict(self, **more):
        self.team("dev", **{"sandbox": "strict", "writable": [str(self.out)], "hosts": ["listed.test", ADDRESS]} | more)

    def at_home(self, name, text, mode=0o644):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def run(self, script, name="t", **terms):
        return self.dispatch(self.task_file(name, script, **terms), name)

    def dispatch(self, file, name="t"):
        done = self.network.reconcile(self.ws, "dispatch", file, "--team", "dev", "--wait")
        assert done.returncode in (0, 1, 3), done.stderr
        return self.ws.show(name)

    def could(self, tries, **terms):
        """The names of the commands that succeed in one attempt."""
        script = "; ".join(f"if ({command}); then echo {name} >> $OUT/could; fi" for name, command in tries.items())
        shown = self.run(f": > $OUT/could; touch src/$RECONCILE_TASK; {script}", **terms)
        assert shown["state"] == "done", shown["reason"]
        return (self.out / "could").read_text().split()


@pytest.fixture
def network(tmp_path):
    if problem := bubblewrap.why_unavailable(strict=True):
        pytest.skip(problem)
    made = OwnNetwork(tmp_path)
    if made.problem is not None:
        pytest.skip(f"a network namespace cannot be made here: {made.problem}")
    yield made
    made.close()


@pytest.fixture
def project(ws, network):
    return StrictProject(ws, network)
