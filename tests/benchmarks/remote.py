"""Holds many remote attempts at once, with the server and the workers on this machine too."""

import contextlib
import os
import statistics
import subprocess
import time
from pathlib import Path

from reconciler.engine.reconciler import Reconciler
from reconciler.pipelines.model.run import Step, StepState
from reconciler.process import claims
from reconciler.tasks.model.attempt import Attempt, AttemptState
from tests.benchmarks.measuring import RECONCILE, Figure, interleaved, timed
from tests.support.temporal import MISSING, PROGRAM, Server, Worker
from tests.support.workspace import Workspace, eventually

_HOLD_S = 30
_WORKERS = 2
# Each prints a line and reports more tokens every ten seconds, until it finds the file `go`.
_STEP = """
n=0
until [ -e ../go ]; do
    n=$((n + 1)); echo "turn $n"; echo "{\\"tokens\\": $n}" > $RECONCILE_RESULT; sleep 10
done
"""


def remote(new_folder):
    """TEST_REMOTE_ATTEMPTS changes their number."""
    if not PROGRAM.exists():
        print(f"remote is left out: {MISSING}")
        return
    count, folder = int(os.environ.get("TEST_REMOTE_ATTEMPTS", 500)), new_folder()
    with contextlib.ExitStack() as started:
        server = Server(folder / "server")
        started.callback(server.kill)
        server.start()
        for number in range(_WORKERS):
            options = ("--task-queue", "farm", "--address", server.address, "--slots", -(-count // _WORKERS))
            worker = Worker(folder / f"worker-{number}", *options)
            started.callback(worker.end)
            worker.ready()
        ws = Workspace(folder / "workspace")
        started.callback(ws.end_processes)
        # The server and all the steps compete for this machine's cores, which can hold heartbeats up for long.
        temporal = {"address": server.address, "heartbeat_timeout_seconds": 90}
        ws.configure(teams={"farm": {"task_queue": "farm", "slots": count}}, temporal=temporal)
        ws.pipeline(*({"id": f"s{n}", "target_team": "farm", "run": ["sh", "-c", _STEP]} for n in range(count)))
        yield from _measure(ws, count)


def _measure(ws, count):
    name, began = f"{count} remote attempts", time.monotonic()
    ws.cli("run", "p")
    with Reconciler(ws.root) as reconciler:

        def all_at_work():
            time.sleep(0.5)
            reconciler.run_pass()
            records = reconciler.look().records
            if failed := records.of(Step, StepState.FAILED):
                raise SystemExit(f"{failed[0].id} failed: {failed[0].reason}")
            running = records.of(Attempt, AttemptState.RUNNING)
            return sum(attempt.usage.tokens > 0 for attempt in running) == count

        eventually(all_at_work, timeout_s=900)
        yield Figure(f"{name}: until all are at work", time.monotonic() - began, "s")
        passes, ends = [], time.monotonic() + _HOLD_S
        while time.monotonic() < ends:
            time.sleep(0.4)
            began = time.perf_counter()
            reconciler.run_pass()
            passes.append(1000 * (time.perf_counter() - began))
        yield Figure(f"{name}: a pass", statistics.median(passes), "ms", detail=f"median; slowest {max(passes):.0f} ms")

    tick = interleaved(5, tick=lambda: timed([RECONCILE], ws.root))["tick"]
    yield Figure(f"{name}: a tick, whole process", tick.seconds, "s", detail=f"{tick.megabytes:.0f} MB")

    watch = ws.spawn("watch", "--until-idle", "--json", stdout=subprocess.DEVNULL)
    relay = claims.probe(ws / "state/jobs" / (ws / "state/remote/relay").read_text()).holder.pid
    processes = {"watch": watch.pid, "the relay": int(Path(f"/proc/{relay}/task/{relay}/children").read_text())}
    before = {role: _cpu_s(pid) for role, pid in processes.items()}
    time.sleep(_HOLD_S)
    for role, pid in processes.items():
        share = 100 * (_cpu_s(pid) - before[role]) / _HOLD_S
        yield Figure(f"{name}: peak memory of {role}", _peak_mb(pid), "MB", detail=f"{share:.0f}% of a core")

    ws.write("../go", "")
    began = time.monotonic()
    watch.wait()
    ended_s = time.monotonic() - began
    attempts = [task["attempt"] for task in ws.json("status", "--all")["tasks"] if task["state"] == "done"]
    yield Figure(
        f"{name}: until all are closed out",
        ended_s,
        "s",
        detail=f"{len(attempts)} done, {attempts.count(1)} at the first try",
    )


def _cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
