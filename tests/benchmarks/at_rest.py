"""What the reconciler costs when there is nothing to do, however much has been done or is under way."""

import os
import sys
import time
from pathlib import Path

from reconciler.engine.reconciler import Reconciler
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.request import Actor, Role
from reconciler.process import claims
from reconciler.tasks.controllers.dispatch import StartRun
from tests.benchmarks.measuring import RECONCILE, Figure, chain, fan, graph_workspace, interleaved, ratio, timed
from tests.support.workspace import eventually

_LIBRARIES = [sys.executable, "-c", "import pydantic, yaml, filelock, transitions"]


def _used_workspace(folder):
    """It has an event trigger, so that a tick must look at the markers."""
    ws = graph_workspace(folder, chain(1))
    listener = {"id": "a", "target_team": "script", "run": ["/bin/true"]}
    ws.pipeline(listener, name="listener", triggers=[{"event": "never-*.done"}, {"schedule": "0 0 1 1 *"}])
    ws.cli("run", "p", "--wait")
    return ws


def _ticks(ws, name=""):
    return {f"{name}{command}": lambda c=command: timed([RECONCILE, c], ws.root) for command in ("tick", "status")}


def idle(scratch):
    ws = _used_workspace(scratch())
    medians = interleaved(21, libraries=lambda: timed(_LIBRARIES, ws.root), **_ticks(ws))
    for command in ("tick", "status"):
        yield ratio(f"idle {command} / importing four libraries", medians[command], medians["libraries"], 1.3)
        yield Figure(f"idle {command}, memory", medians[command].megabytes, "MB", 60)


def _multiply_finished_task(ws, copies):
    """Each file that the one finished task left, under other ids."""
    for path in [
        *ws.root.glob("state/*/p-1.s0*"),
        *ws.root.glob("state/archive/*/p-1.s0*"),
        *ws.root.glob("memory/*/p-1.s0*"),
    ]:
        if path.is_file():
            data, made = path.read_bytes(), path.stat().st_mtime
            for number in range(copies):
                copy = path.with_name(path.name.replace("p-1.s0", f"old-{number}"))
                copy.write_bytes(data.replace(b"p-1.s0", b"old-%d" % number))
                os.utime(copy, (made - 86_400, made - 86_400))


def history(scratch):
    empty, full = _used_workspace(scratch()), _used_workspace(scratch())
    _multiply_finished_task(full, 100_000)
    os.sync()
    medians = interleaved(21, **_ticks(empty), **_ticks(full, "full "))
    for command in ("tick", "status"):
        yield ratio(f"{command}, 100,000 finished tasks / none", medians[f"full {command}"], medians[command], 1.5)


def live(scratch):
    empty, busy = _used_workspace(scratch()), graph_workspace(scratch(), fan(1000), ("sleep", "600"), slots=1000)
    try:
        busy.cli("run", "p")
        busy.tick_until(lambda: len(list(busy.root.glob("state/logs/p-1.s*"))) == 1000)
        medians = interleaved(11, tick=_ticks(empty)["tick"], busy=_ticks(busy)["tick"])
        yield ratio("tick, 1,000 running tasks / idle", medians["busy"], medians["tick"], 3)
        yield Figure("tick, 1,000 running tasks, memory", medians["busy"].megabytes, "MB", 150)
        time.sleep(60)  # A supervisor's first look at the machine's processes costs more than its later ones.
        jobs = map(claims.probe, busy.root.glob("state/jobs/[!.]*"))
        supervisors = [job.holder.pid for job in jobs if job.phase == "running"]
        assert len(supervisors) == 1000
        before = sum(map(_cpu_seconds, supervisors))
        time.sleep(30)
        used = sum(map(_cpu_seconds, supervisors)) - before
        yield Figure("1,000 supervisors, CPU to start and settle", before, "s")
        yield Figure("1,000 waiting supervisors, share of a core", 100 * used / 30, "%", 50)
    finally:
        busy.end_processes()


def _cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def _resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def watching(scratch):
    ws = _used_workspace(scratch())
    watch = ws.spawn("watch")
    try:
        time.sleep(5)
        before = _cpu_seconds(watch.pid)
        time.sleep(30)
        yield Figure("idle watch, share of a core", 100 * (_cpu_seconds(watch.pid) - before) / 30, "%", 0.5)
    finally:
        ws.end_processes()


def endurance(scratch):
    ws, sizes = graph_workspace(scratch(), fan(1000)), []
    ws.configure(teams={"script": {"slots": 8}}, limits={"pipeline_starts_per_day": 100})
    with open(os.devnull, "w") as nowhere:
        watch = ws.spawn("watch", stdout=nowhere)
    try:
        for _ in range(50):
            with Reconciler(ws.root) as reconciler:
                run = reconciler.submit(Submission(Actor("benchmark", Role.USER), StartRun("p", {})))
            eventually((ws / f"state/archive/runs/{run}.json").exists, 600)
            sizes.append(_resident_megabytes(watch.pid))
    finally:
        ws.end_processes()
    early, late = max(sizes[:10]), max(sizes[-10:])
    yield Figure(
        "watch's memory, steps 40,001-50,000 / the first 10,000",
        late / early,
        "x",
        1.1,
        f"{late:.0f} MB / {early:.0f} MB",
    )
