"""Lands ready changes on a bare remote, beside mergetrain, with a check that sleeps.

The clock starts when every change is ready: for mergetrain a committed branch in its queue, and for us an agent that
has exited. So our time includes the snapshots, the scope guard and the closeouts.
"""

import os
import shutil
import subprocess
import time

from reconciler.process import claims
from tests.benchmarks.measuring import RECONCILE, Figure, interleaved, ratio, timed
from tests.support.outside_data import CHECKOUT
from tests.support.project import Project, git
from tests.support.workspace import Workspace

CHANGES, CHECK_S, NINTH = 16, 4, 8


class _Race:
    """One repository with its check, which notes each commit that it is run on."""

    def __init__(self, folder, count, bad, check_s):
        self.project = Project(Workspace(folder / "workspace"))
        self.files = [f"src/{'bad' if number == bad else number}.txt" for number in range(count)]
        self.check = f"git rev-parse HEAD >> {self.project.out}/runs; sleep {check_s}; test ! -e src/bad.txt"

    def runs(self):
        landed = git(self.project.remote, "ls-tree", "-r", "--name-only", "main").split()
        if {*self.files} - {*landed} != {*self.files} & {"src/bad.txt"}:
            raise SystemExit(f"not exactly the sound changes have landed in {self.project.root}")
        return (self.project.out / "runs").read_text().split()


def ready(folder, count=CHANGES, bad=None, check_s=CHECK_S, **queue):
    race = _Race(folder, count, bad, check_s)
    project, ws, gate = race.project, race.project.ws, race.project.out / "gate"
    project.add_remote()
    project.team("dev", slots=count)
    ws.configure(repository={"verify": [["sh", "-c", race.check]], "queue": queue})
    ws.configure(limits={"attempts_per_step": 1, "task_tokens": 1000})
    tickets = [
        project.task_file(f"c{number:03}", f"flock -s {gate} true; echo new > {file}")
        for number, file in enumerate(race.files)
    ]
    with subprocess.Popen(
        ["flock", gate, "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as held:
        held.stdout.readline()
        ws.cli("dispatch", tickets[0].parent, "--team", "dev")
        attempts = [ws.root / f"state/jobs/{ticket.stem}@1" for ticket in tickets]
        while not all(map(os.path.exists, attempts)):
            ws.tick()
    while any(claims.probe(attempt).phase != "ended" for attempt in attempts):
        time.sleep(0.05)
    return race


def _ours(folder, notes, **options):
    race = ready(folder, **options)
    sample = timed([RECONCILE, "watch", "--until-idle"], race.project.root)
    landed = git(race.project.remote, "rev-list", f"--max-count={len(race.project.landings())}", "main").split()
    notes.append((len(runs := race.runs()), len({*landed} - {*runs})))
    return sample


def _mergetrain(folder, notes, bad):
    program = shutil.which("mergetrain", path=f"{CHECKOUT}/.venv-peers/bin:{os.environ['PATH']}")
    race = _Race(folder, CHANGES, bad, CHECK_S)
    project = race.project
    project.git("config", "user.name", "person")
    project.git("config", "user.email", "person@example.com")
    settings = {"version": 2, "project": {"name": "p"}, "gates": [{"name": "check", "run": race.check}]}
    project.commit({".mergetrain.yaml": settings})
    project.add_remote()
    project.git("fetch", "-q", "origin")
    for number, file in enumerate(race.files):
        project.git("worktree", "add", "-q", "-b", name := f"c{number}", worktree := project.out / name)
        (worktree / file).write_text("new\n")
        git(worktree, "add", file)
        git(worktree, "commit", "-qm", name)
        timed([program, "enqueue", "--task", name, "--branch", name, "--worktree", worktree, "--auto"], project.root)
    sample = timed([program, "daemon", "--once"], project.root, code=int(bad is not None))
    notes.append(len(race.runs()))
    return sample


def _beside(new_folder, bad, **cases):
    """Each case is its queue, the most runs that it may take, and its limit as a share of mergetrain's time."""
    notes, theirs = {name: [] for name in cases}, []
    contestants = {
        name: lambda name=name: _ours(new_folder(), notes[name], bad=bad, **{name: CHANGES}) for name in cases
    }
    taken = interleaved(2, mergetrain=lambda: _mergetrain(new_folder(), theirs, bad), **contestants)
    for name, (runs_max, limit) in cases.items():
        work = f"{'All good' if bad is None else 'The ninth bad'}, {name}: {CHANGES}"
        runs, untested = map(max, zip(*notes[name], strict=True))
        yield ratio(f"{work} / mergetrain", taken[name], taken["mergetrain"], limit)
        yield Figure(f"{work}, runs of the check", runs, "", runs_max, f"mergetrain: {max(theirs)}")
        if name == "parallel":
            yield Figure(f"{work}, landed commits that were not tested", untested, "", 0)


def merge_queue(new_folder):
    yield from _beside(new_folder, None, batch=(2, 2))
    yield from _beside(new_folder, NINTH, batch=(8, 1), parallel=(33, 0.5))


def long_queue(new_folder):
    """With a check that takes no time, all that is left is our own cost."""
    sizes = {
        str(count): lambda n=count: _ours(new_folder(), [], count=n, check_s=0, batch=CHANGES) for count in (16, 160)
    }
    few, many = (sample.seconds / int(count) for count, sample in interleaved(3, **sizes).items())
    yield Figure("Our cost for each of 160 changes / each of 16", many / few, "x", 1.2, f"{many:.3f} s / {few:.3f} s")
