"""A night in small, beside Ralphy and Bernstein: 16 tickets, each 1 s of a scripted agent, and a 1 s check.

The clock runs from the first command until all are on `main`, in a network that has only loopback. Every one of the
three leaves processes that nobody waits for, so CPU time is the whole machine's, and needs a machine that is idle.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from tests.benchmarks.measuring import RECONCILE, Figure, Sample, busy_seconds, cpu_ratio, interleaved, ratio
from tests.support.outside_data import CHECKOUT
from tests.support.own_network import OwnNetwork
from tests.support.project import Project
from tests.support.workspace import Workspace

NAMES = [f"t{number:02}" for number in range(1, 17)]
AT_ONCE = 4
_SLEEPS_S = len(NAMES) / AT_ONCE + 1
"""The agents' rounds, and then the last check."""
_AGENTS = Path(__file__).with_name("peers")
_RALPHY = CHECKOUT / ".tools/ralphy/node_modules/.bin/ralphy"
_BERNSTEIN = CHECKOUT / ".venv-bernstein/bin/bernstein"
_BERNSTEIN_VARIABLES = {
    "DO_NOT_TRACK": "1",
    "BERNSTEIN_TELEMETRY": "0",
    "BERNSTEIN_UPDATE_CHECK": "0",
    "BERNSTEIN_ALLOW_MERGE_TO_DEFAULT_BRANCH": "1",
    "BERNSTEIN_QUIESCENCE_SETTLE_S": "0",
}
_GIVEN_UP_S = 220


class _Night:
    """A project, and a home folder that holds only the agents' scripts and the check."""

    def __init__(self, folder):
        self.project, self.home = Project(Workspace(folder / "workspace")), folder / "home"
        (self.home / "bin").mkdir(parents=True)
        (self.home / "check").write_text("sleep 1\n")
        (self.home / ".gitconfig").write_text("[user]\nname = person\nemail = person@example.com\n")

    def agent(self, script, *names):
        for name in names:
            shutil.copy(_AGENTS / script, self.home / "bin" / name)

    def timed(self, script, *wrapper, **variables):
        env = {"HOME": str(self.home), "PATH": f"{self.home}/bin:{os.environ['PATH']}", "LANG": "C.UTF-8", **variables}
        with contextlib.closing(OwnNetwork(self.home.parent)) as network:
            if network.problem:
                raise SystemExit(f"no network of its own can be made: {network.problem}")
            began, busy_s = time.perf_counter(), busy_seconds()
            done = network.run(*wrapper, "sh", "-ec", script, cwd=self.project.root, env=env, stdin=subprocess.DEVNULL)
            sample = Sample(time.perf_counter() - began, 0, busy_seconds() - busy_s)
        landed = self.project.git("ls-tree", "--name-only", "main:src").split()
        if missing := [name for name in NAMES if name not in landed]:
            raise SystemExit(f"{script}\nhas not landed {missing}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return sample


def _ours(folder, **queue):
    night = _Night(folder)
    project = night.project
    project.team("dev", "sleep 1; echo new >src/$RECONCILE_TASK", slots=AT_ONCE, sandbox="strict")
    project.ws.configure(repository={"verify": [["sleep", "1"]], "queue": queue}, limits={"task_tokens": 1000})
    tickets = [project.task_file(name, "", scope={"paths": [f"src/{name}"]}, team="dev") for name in NAMES]
    return night.timed(f"{RECONCILE} dispatch {tickets[0].parent}; {RECONCILE} watch --until-idle")


def _ralphy(folder):
    night = _Night(folder)
    night.agent("ralphy_agent.sh", "claude")
    tasks = [{"title": name, "completed": False, "parallel_group": 1} for name in NAMES]
    night.project.commit({"tasks.yaml": {"tasks": tasks}})
    return night.timed(f"{_RALPHY} --yaml tasks.yaml --parallel --max-parallel {AT_ONCE} --no-browser --retry-delay 1")


def _bernstein(folder):
    """With more than two agents, or a shorter tick, its limit on starts uses up the tickets' retries."""
    night = _Night(folder)
    night.agent("bernstein_agent.sh", "generic", "generic-cli")
    gate = {"name": "tests", "required": True, "condition": "always", "command_override": "sleep 1"}
    settings = {"goal": "Tickets", "cli": "generic", "model": "scripted", "max_agents": 2}
    settings |= {"internal_llm_provider": "none", "evolution_enabled": False, "orchestration": {"test_followup": False}}
    settings |= {"tuning": {"orchestrator": {"tick_interval_s": 8}}, "quality_gates": {"pipeline": [gate]}}
    steps = [{"title": name, "role": "backend", "files": [f"src/{name}"]} for name in NAMES]
    plan = {"name": "Tickets", "stages": [{"name": "all", "steps": steps}]}
    night.project.commit({"bernstein.yaml": settings, "plan.yaml": plan, ".gitignore": ".sdd/\nreconciler.yaml\n"})
    night.project.ws.write(".sdd/runtime/run_config.json", '{"merge_strategy": "direct"}')
    # It reports that it is done before it has merged everything, so the target is watched. Its servers end with the
    # namespace of processes.
    wait = f"until [ $(git ls-tree --name-only main:src | grep -c ^t) = {len(NAMES)} ]; do sleep 0.25; done"
    script = (
        f"{_BERNSTEIN} run plan.yaml --cli generic --auto-approve & timeout {_GIVEN_UP_S} sh -c {shlex.quote(wait)}"
    )
    alone = ("unshare", "--map-current-user", "--pid", "--fork", "--mount-proc")
    return night.timed(script, *alone, **_BERNSTEIN_VARIABLES)


def whole_job(new_folder):
    taken = interleaved(
        3,
        parallel=lambda: _ours(new_folder(), parallel=AT_ONCE),
        batch=lambda: _ours(new_folder(), parallel=AT_ONCE, batch=AT_ONCE),
        ralphy=lambda: _ralphy(new_folder()),
    )
    for name, work in (("parallel", "16 tickets"), ("batch", "16 tickets in batches of 4")):
        has_target = name == "parallel"
        yield ratio(f"{work} / the sleeps alone", taken[name], Sample(_SLEEPS_S, 0), 1.3 if has_target else None)
        yield ratio(f"{work} / Ralphy", taken[name], taken["ralphy"])
        yield cpu_ratio(f"{work}, CPU time / Ralphy's", taken[name], taken["ralphy"], 2.5 if has_target else None)


def beside_bernstein(new_folder):
    """One round each, since it takes most of a minute."""
    if not _BERNSTEIN.exists():
        print("Bernstein is left out. It needs Python 3.12, which `make bench PYTHON_3_12=PATH` names.")
        return
    ours, theirs = _ours(new_folder(), parallel=AT_ONCE), _bernstein(new_folder())
    yield Figure("16 tickets, Bernstein, mostly its limit on starts", theirs.seconds, "s")
    yield cpu_ratio("16 tickets, CPU time / Bernstein's", ours, theirs)
