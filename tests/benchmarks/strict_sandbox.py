"""What `sandbox: strict` adds to an attempt's start and to a model request, against no sandbox at all."""

import os
import statistics
import sys
import time

from tests.benchmarks.measuring import Figure
from tests.support.own_network import PORT, OwnNetwork
from tests.support.project import Project
from tests.support.workspace import Workspace

_ROUNDS = 15
_AGENT = """
import time
started = time.time()
import http.client, os, statistics, sys
def ask(connection):
    began = time.perf_counter()
    connection.request("POST", "/v1/messages", b" " * 200_000, {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    assert b"usage" in connection.getresponse().read()
    return time.perf_counter() - began
def connect():
    return http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
ask(kept := connect())
answered = time.time()
requests = statistics.median(ask(kept) for _ in range(30)), statistics.median(ask(connect()) for _ in range(30))
print(started, answered, *requests, file=open(sys.argv[1], "w"))
"""
_FIGURES = (
    ("strict adds, from dispatch to the agent's start", 150),
    ("strict adds, to the first reply of an agent that asks at once", None),
    ("strict adds, to a 200 KB request on a kept connection", 5),
    ("strict adds, to a 200 KB request on a new connection", 5),
)


def strict(scratch):
    folder, taken = scratch(), {"off": [], "strict": []}
    project, network = Project(Workspace(folder / "workspace")), OwnNetwork(folder)
    (folder / "home").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "ANTHROPIC_API_KEY": "dummy-key"}
    env["ANTHROPIC_BASE_URL"] = f"http://model.test:{PORT}"
    command = [sys.executable, "-I", "-S", "-c", _AGENT, str(project.out / "times")]
    for mode in taken:
        project.team(mode, command=command, sandbox=mode, env=["ANTHROPIC_*"], writable=[str(project.out)])
    project.ws.configure(limits={"daily_tokens": 10**9})
    for number in range(_ROUNDS + 1):
        for mode, samples in taken.items():
            argv = ["dispatch", project.task_file(f"{mode}-{number}", "", allow_empty=True), "--team", mode, "--wait"]
            began = time.time()
            done = network.run(sys.executable, "-m", "reconciler", *argv, cwd=project.root, env=env)
            assert done.returncode == 0, done.stdout + done.stderr
            started, answered, *requests = map(float, (project.out / "times").read_text().split())
            samples.append((started - began, answered - began, *requests))
    network.close()
    medians = ([1000 * statistics.median(each) for each in zip(*taken[mode][1:], strict=True)] for mode in taken)
    for (work, limit), off, confined in zip(_FIGURES, *medians, strict=True):
        yield Figure(work, confined - off, "ms", limit, f"{confined:.1f} ms - {off:.1f} ms")
