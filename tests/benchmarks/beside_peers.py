"""Whole pipelines, beside Luigi and DBOS, with make as the floor."""

from pathlib import Path

from tests.benchmarks.measuring import chain, fan, interleaved, ratio, run_graph, timed
from tests.support.outside_data import CHECKOUT

PEERS = Path(__file__).with_name("peers")
PEERS_PYTHON = CHECKOUT / ".venv-peers/bin/python"


def _make(folder, graph):
    rules = "".join(f"{name}: {' '.join(needs)}\n\t/bin/true\n" for name, needs in graph.items())
    (folder / "Makefile").write_text(f"all: {' '.join(graph)}\n{rules}")
    return timed(["make", "-s", "-j8"], folder)


def _race(scratch, shape, steps, **limits):
    graph = shape(steps)
    medians = interleaved(
        5,
        ours=lambda: run_graph(scratch(), graph),
        Luigi=lambda: timed([PEERS_PYTHON, PEERS / "with_luigi.py", shape.__name__, steps], scratch()),
        DBOS=lambda: timed([PEERS_PYTHON, PEERS / "with_dbos.py", shape.__name__, steps], scratch()),
        make=lambda: _make(scratch(), graph),
    )
    for peer in ("Luigi", "DBOS", "make"):
        yield ratio(f"{shape.__name__} of {steps} / {peer}", medians["ours"], medians[peer], limits.get(peer))


def peers(scratch):
    yield from _race(scratch, fan, 200, Luigi=1)
    yield from _race(scratch, chain, 50, DBOS=0.5)
    yield from _race(scratch, chain, 500, DBOS=1.5)
