"""A task's checks, and where their output is."""

import glob
import re
from pathlib import Path
from typing import Any

from reconciler.checks.model.evidence import CheckRun
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import printable
from reconciler.files import read_tail
from reconciler.store.layout import Layout
from reconciler.tasks.model.view import TaskView

_JOB_OF_A_CHECK = re.compile(r".+@(starting|verifying|probing|checking)-(\d+)")
_NAMES = {"starting": "setup", "verifying": "verify", "probing": "health probe", "checking": "the target alone"}


def _purpose(check: CheckRun) -> str:
    purpose = check.stage.replace("_", " ")
    if check.variant == "exam":
        purpose += " with the examiner's tests"
    elif check.variant:
        purpose += (
            f" with the target's {check.restored}" if check.restored else " with its tests alone, which must fail"
        )
    purpose += ", reused" if check.reused and check.stage == "setup" else ""
    return f"{purpose}, then repeated" if check.repeated else purpose


def listed_checks(layout: Layout, task: TaskView) -> list[dict[str, Any]]:
    """Each command of the latest verification, and of the health probe."""
    return [
        {
            "command": check.command,
            "exit": check.exit_code,
            "log": check.log and str(layout.log(check.log)),
            "commit": task.change
            and (task.change.entry.cover.commit if task.change.entry.cover else task.change.merge_sha),
            "stage": check.stage,
            "purpose": _purpose(check),
            "failure": check.failure,
            "excerpt": check.excerpt,
        }
        for check in (task.change.checks if task.change else ())
    ]


def check_logs(layout: Layout, task: TaskView, attempt: int | None = None) -> list[tuple[str, Path]]:
    """The title and path of each log that holds `setup`, `verify` or the probe, oldest first.

    The record keeps only the latest runs, so earlier ones are found by their names. A job's key ends in the number of
    the commit that ordered it, which places it among the attempts.
    """
    keys = {path.stem for path in layout.logs.glob(f"{glob.escape(task.id)}@*.log") if "@checking" not in path.name}
    keys.update([task.change.blocker.log] if task.change and task.change.blocker else ())
    keys.update(check.log for check in (task.change.checks if task.change else ()))
    jobs = sorted((int(job[2]), job[1], job[0]) for job in map(_JOB_OF_A_CHECK.fullmatch, keys) if job)
    found: list[tuple[str, Path]] = []
    for commit, state, key in jobs:
        number = sum(each.created_seq <= commit for each in task.attempts)
        if attempt in (None, number):
            found.append((f"{task.id}, attempt {number}, {_NAMES[state]}", layout.log(key)))
    return found


def check_output(layout: Layout, task: TaskView, size_bytes: int) -> list[tuple[str, str]]:
    """The end of each of those logs, fit to be shown."""
    tails = ((title, read_tail(path, size_bytes)) for title, path in check_logs(layout, task))
    return [(title, printable(redact(text))) for title, text in tails if text]
