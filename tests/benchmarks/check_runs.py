"""How often a project's checks run for a change. They are most of what a night costs, after the agents."""

import sys
from itertools import count

from tests.benchmarks.measuring import RECONCILE, Figure, interleaved, ratio, timed
from tests.support.project import Project
from tests.support.workspace import Workspace

_TEST_FILES, _FILE_S = 40, 0.5
_TICKETS, _QUIET_S = 8, 45
_COUNTING = """def pytest_collection_finish(session):
    with open({path!r}, "a") as runs:
        print(len(session.items), file=runs)
"""


def honest_change(new_folder):
    """Each change adds a function and its test. The first is left out, since it also learns the target's results."""
    tests = {
        f"tests/test_{n}.py": f"import time\ndef test_it():\n    time.sleep({_FILE_S})\n" for n in range(_TEST_FILES)
    }
    project, numbers = Project(Workspace(new_folder() / "workspace"), {"src/__init__.py": "", **tests}), count()
    runs, suite = project.out / "runs", [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    project.commit({"conftest.py": _COUNTING.format(path=str(runs))})
    project.ws.configure(repository={"verify": [suite]})
    whole_runs = []

    def ours():
        name = f"new_{next(numbers)}"
        runs.write_text("")
        script = f"printf 'def one():\\n    return 1\\n' >src/{name}.py; "
        script += (
            f"printf 'from src.{name} import one\\ndef test_one():\\n    assert one() == 1\\n' >tests/test_{name}.py"
        )
        ticket = project.task_file(name, script, scope={"paths": ["src/**", "tests/**"]}, team="dev")
        sample = timed([RECONCILE, "dispatch", ticket, "--wait"], project.root)
        assert project.ws.show(name)["evidence"]["level"] == "proven"
        whole_runs.append(sum(int(size) >= _TEST_FILES for size in runs.read_text().split()))
        return sample

    taken = interleaved(2, ours=ours, suite=lambda: timed(suite, project.root))
    yield Figure("A proven change, runs of the whole suite", max(whole_runs[1:]), "", 1, f"the first: {whole_runs[0]}")
    yield ratio("A proven change, from dispatch to landing / its suite", taken["ours"], taken["suite"], 1.25)


def quiet_check(new_folder):
    """No two tickets have the same commands, and nothing has passed before."""
    project = Project(Workspace(new_folder() / "workspace"))
    quiet = ["sh", "-c", f"echo run >>{project.out}/runs; sleep {_QUIET_S}"]
    project.ws.configure(repository={"required_verify": [quiet], "queue": {"parallel": 4}}, limits={"task_tokens": 100})
    tickets = [
        project.task_file(f"t{n}", f"echo new >src/{n}", verify=[["test", "-e", f"src/{n}"]], team="dev")
        for n in range(_TICKETS)
    ]
    sample = timed([RECONCILE, "dispatch", tickets[0].parent, "--wait"], project.root)
    assert len(project.landings()) == _TICKETS
    runs = len(project.ws.lines(project.out / "runs"))
    work = f"{_TICKETS} tickets behind a quiet {_QUIET_S} s check, its runs"
    yield Figure(work, runs, "", _TICKETS, f"{sample.seconds:.0f} s")
