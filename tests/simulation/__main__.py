"""Usage: python -m tests.simulation HISTORIES, or python -m tests.simulation --replay SEED"""

import argparse
import multiprocessing
import sys

from reconciler.tasks.model.task import Task
from tests.simulation.history import History


def _play(seed):
    try:
        history = History(seed).play()
    except Exception as error:
        print(f"seed {seed}: {error!r}", flush=True)
        return None
    return len(history.ledger), history.moves


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("histories", type=int, nargs="?", default=100_000)
    parser.add_argument("--replay", type=int, metavar="SEED", help="print every move of one history")
    args = parser.parse_args()
    if args.replay is not None:
        History(args.replay, print).play()
        return
    commits, failed, moves = 0, 0, set()
    with multiprocessing.Pool() as pool:
        for played in pool.imap_unordered(_play, range(args.histories), 100):
            failed += played is None
            commits += played[0] if played else 0
            moves |= played[1] if played else set()
    unreached = Task.machine.rows.keys() - {state for kind, state, _ in moves if kind == "task"} - {"done"}
    print(f"{args.histories:,} histories, {commits:,} commits, {len(moves)} distinct moves, {failed:,} failed")
    print(f"Task states that no history left: {', '.join(sorted(unreached)) or 'none'}")
    sys.exit(bool(failed))


main()
