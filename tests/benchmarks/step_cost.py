"""What one step costs, and whether that grows with the pipeline."""

import json
import statistics
import subprocess

from tests.benchmarks.measuring import Figure, chain, graph_workspace, interleaved, run_graph, timed
from tests.faults.interception import SYNCS, run_intercepted
from tests.support.outside_data import SHARED


def _syncs_in(folder, steps):
    ws, calls = graph_workspace(folder, chain(steps)), []
    run_intercepted(lambda: ws.cli("run", "p", "--wait"), SYNCS, calls.append)
    return len(calls)


def syncs(scratch):
    yield Figure("syncs per step, in all processes", (_syncs_in(scratch(), 101) - _syncs_in(scratch(), 1)) / 100, "", 8)


_STAMPED = "date +%s%N; sleep 0.05; exec date +%s%N"


def _median_gap_ms(stamps):
    """Each command has printed two."""
    return (
        statistics.median(int(start) - int(end) for end, start in zip(stamps[1::2], stamps[2::2], strict=False)) / 1e6
    )


def handover(scratch):
    """From one step's last `date` to the next one's first, less that gap when a shell runs them back to back."""
    ws = graph_workspace(scratch(), chain(100), command=("sh", "-c", _STAMPED))
    ws.cli("run", "p")
    ws.spawn("watch", "--until-idle").communicate()
    ours = _median_gap_ms([line for n in range(20, 100) for line in ws.lines(f"state/logs/p-1.s{n}@1.log")])
    floor = _median_gap_ms(subprocess.check_output(["sh", "-c", f"sh -c '{_STAMPED}'\n" * 40]).split())
    detail = f"{ours:.1f} ms less {floor:.1f} ms"
    yield Figure("a step's exit to its dependent's start, under watch", ours - floor, "ms", 10, detail)


def _per_step_ms(scratch, rounds, graphs):
    """The fixed cost of a run, as one step shows it, is taken off."""
    graphs = {"one": chain(1), **graphs}
    medians = interleaved(rounds, **{name: lambda g=g: run_graph(scratch(), g) for name, g in graphs.items()})
    fixed = medians.pop("one").seconds
    return {name: 1000 * (sample.seconds - fixed) / (len(graphs[name]) - 1) for name, sample in medians.items()}


def _growth(work, costs, name, base, limit):
    return Figure(work, costs[name] / costs[base], "x", limit, f"{costs[name]:.2f} ms / {costs[base]:.2f} ms")


def steps(scratch):
    costs = _per_step_ms(scratch, 2, {"200": chain(200), "2000": chain(2000)})
    command = 1000 * timed(["sh", "-c", "/bin/true\n" * 500], scratch()).seconds / 500
    detail = f"{costs['200']:.2f} ms less {command:.2f} ms"
    yield Figure("a step in a chain of 200, on top of its command", costs["200"] - command, "ms", 10, detail)
    yield _growth("per step, chain of 2,000 / of 200", costs, "2000", "200", 1.1)


def scale(scratch):
    graphs = {"1000": chain(1000), "10000": chain(10_000)}
    for path in (SHARED / "data/dags").glob("montage*"):
        graphs["montage"] = max(graphs.get("montage", {}), json.loads(path.read_text())["edges"], key=len)
    costs = _per_step_ms(scratch, 1, graphs)
    yield _growth("per step, chain of 10,000 / of 1,000", costs, "10000", "1000", 1.5)
    if "montage" in costs:
        yield _growth(
            f"per step, Montage ({len(graphs['montage']):,} steps) / chain of 1,000", costs, "montage", "1000", 1.5
        )
