"""What a private clone, the scope guard and a landing cost beside a plain linked worktree."""

import os
from itertools import count

from tests.benchmarks.measuring import RECONCILE, interleaved, ratio, timed
from tests.support.project import Project
from tests.support.workspace import Workspace, eventually

FILES = 20_000


def landing(new_folder):
    project = Project(Workspace(new_folder() / "workspace"))
    for number in range(FILES):
        project.ws.write(f"lib/{number // 100}/{number}.txt", os.urandom(2048).hex("\n", 32))
    project.git("add", "-A")
    project.git("-c", "gc.auto=0", "commit", "-qm", "many files")
    project.git("gc", "--quiet")
    numbers = count()

    def ours():
        name = f"t{next(numbers)}"
        file = project.task_file(name, f"echo new > src/{name}.txt")
        sample = timed([RECONCILE, "dispatch", file, "--team", "dev", "--wait"], project.root)
        eventually(lambda: not any(project.root.glob("state/trash/*")))  # Neither side's removal is timed.
        return sample

    def worktree():
        sample = timed(["git", "worktree", "add", "-q", "--detach", project.out / "linked"], project.root)
        project.git("worktree", "remove", project.out / "linked")
        return sample

    taken = interleaved(3, ours=ours, worktree=worktree)
    yield ratio(f"Land one file among {FILES:,} / git worktree add", taken["ours"], taken["worktree"], 2.5)
