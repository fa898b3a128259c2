"""Kills the reconciler at each of its writes and effects in turn, and compares with a run that was left alone."""

import itertools
import multiprocessing
import os
import signal

THOROUGH = bool(os.environ.get("TEST_THOROUGH"))
"""Set by `make proof`. Without it, the long sweeps take a sample of their points."""

_POINTS = ("write", "fsync", "fdatasync", "replace", "rename", "link", "unlink", "ftruncate")


def _at_each_point(work, on_point):
    """For a forked child. `on_point` gets the number of each call, from 0, just before it is made."""
    numbers = itertools.count()

    def counting(call):
        def counted(*args, **options):
            on_point(next(numbers))
            return call(*args, **options)

        return counted

    for name in _POINTS:
        setattr(os, name, counting(getattr(os, name)))
    work()


def _in_child(work, on_point):
    child = multiprocessing.get_context("fork").Process(target=_at_each_point, args=(work, on_point))
    child.start()
    child.join()
    return child.exitcode


def killed_at(point, work):
    """Run `work` in a process that is killed at a point. Returns False if it finished first."""
    code = _in_child(work, lambda number: number == point and os.kill(os.getpid(), signal.SIGKILL))
    assert code in (0, -signal.SIGKILL), f"it failed by itself at point {point}"
    return code != 0


def count_points(work):
    """Give or take the few that depend on timing."""
    last = multiprocessing.get_context("fork").Value("i")
    assert _in_child(work, lambda number: setattr(last, "value", number)) == 0
    return last.value + 1


def outcome(ws):
    """What must be the same however a scenario was disturbed."""
    status = ws.json("status", "--all")
    return {
        "runs": {run["id"]: run["state"] for run in status["runs"]},
        "tasks": {task["id"]: (task["state"], task["attempt"], task["tokens"]) for task in status["tasks"]},
        "tokens": status["tokens"]["used_today"],
        "problems": status["problems"],
        "starts": sorted(ws.lines()),
        "events": ws.events(),
        "deaths": len(ws.lines("memory/logs/watchdog-deaths.jsonl")),
        "notices": sorted((notice["topic"], notice["subject"]) for notice in ws.notices()),
        "checkpoints": sorted(path.name for path in (ws / "state/archive").glob("*/*.json")),
    }


def sweep(make_workspace, arrange, drive, *, measure=outcome, share=0, shares=1, thorough=THOROUGH):
    """`drive` must be safe to call again. A sweep can be split into shares, to run side by side."""
    calm = make_workspace("calm")
    arrange(calm)
    drive(calm)
    expected = measure(calm)
    for point in range(share, 10_000, shares if thorough else 3 * shares + 1):
        ws = make_workspace(f"killed-at-{point}")
        arrange(ws)
        killed = killed_at(point, lambda ws=ws: drive(ws))
        drive(ws)
        assert measure(ws) == expected, f"killed at point {point}"
        assert ws.json("--dry-run")["actions"] == [], f"killed at point {point}, it does not stay settled"
        if not killed:
            return expected, point
    raise AssertionError("the scenario never ends")
