"""Times whole processes, interleaved, so that the machine's noise falls on all alike."""

import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.workspace import Workspace

RECONCILE = str(Path(sys.executable).with_name("reconcile"))

# A child's peak memory starts at its parent's, so a parent that is as small as can be does the measuring.
_MEASURER = """
import os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Sample:
    seconds: float
    megabytes: float
    cpu_seconds: float = 0
    """Of the process, and of those that it has waited for."""


@dataclass
class Figure:
    work: str
    value: float
    unit: str
    limit: float | None = None
    detail: str = ""

    def __str__(self):
        verdict = "" if self.limit is None else f"{'within' if self.value <= self.limit else 'OVER'} {self.limit:g}"
        return f"{self.work:<58} {self.value:>7.2f} {self.unit:<3} {verdict:<11} {self.detail}"


def ratio(work, ours, theirs, limit=None):
    return Figure(work, ours.seconds / theirs.seconds, "x", limit, f"{ours.seconds:.3f} s / {theirs.seconds:.3f} s")


def cpu_ratio(work, ours, theirs, limit=None):
    detail = f"{ours.cpu_seconds:.1f} s / {theirs.cpu_seconds:.1f} s"
    return Figure(work, ours.cpu_seconds / theirs.cpu_seconds, "x", limit, detail)


def timed(argv, cwd, *, code=0, **options):
    measurer = [sys.executable, "-S", "-I", "-c", _MEASURER, *map(str, argv)]
    done = subprocess.run(measurer, cwd=cwd, capture_output=True, text=True, **options)
    if code not in (None, done.returncode):
        raise SystemExit(f"{argv} exited {done.returncode}:\n{done.stderr}")
    return Sample(*map(float, done.stdout.split()))


def busy_seconds():
    """All that the machine's processors have done since it started."""
    user, nice, system, _idle, _waiting, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK")


def timed_with_jobs(argv, cwd):
    """Nobody waits for a job's process, so the CPU time is the whole machine's."""
    os.sync()  # We sync the file system, and would otherwise pay for what others have left unwritten.
    before = busy_seconds()
    sample = timed(argv, cwd)
    return Sample(sample.seconds, sample.megabytes, busy_seconds() - before)


def interleaved(rounds, **contestants):
    """Each contestant is a function that gives a Sample. Returns their medians, after one round to warm up."""
    samples = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, measure in contestants.items():
            samples[name].append(measure())
    return {
        name: Sample(
            statistics.median(s.seconds for s in taken[1:]),
            max(s.megabytes for s in taken[1:]),
            statistics.median(s.cpu_seconds for s in taken[1:]),
        )
        for name, taken in samples.items()
    }


def chain(length):
    return {f"s{n}": [f"s{n - 1}"] if n else [] for n in range(length)}


def fan(width):
    return {f"s{n}": [] for n in range(width)}


def graph_workspace(folder, graph, command=("/bin/true",), slots=8):
    ws = Workspace(folder)
    ws.write("reconciler.yaml", {"teams": {"script": {"slots": slots}}})
    steps = [{"id": name, "target_team": "script", "run": [*command], "depends_on": graph[name]} for name in graph]
    ws.pipeline(*steps)
    return ws


def run_graph(folder, graph):
    graph_workspace(folder, graph)
    return timed([RECONCILE, "run", "p", "--wait"], folder)
