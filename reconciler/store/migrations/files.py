"""Reads what earlier releases left outside the ledger: a job's answer, a clone's notes and a stored message."""

import contextlib
import os
from pathlib import Path
from typing import Any


def may_have_failed_for_the_upgrade(value: Any, error: str | None) -> bool:
    """Whether an earlier release's job has to be run again.

    Such a job fails as soon as it reads the upgraded `state/`. The job that prepares an attempt calls that a refusal.
    """
    return error is not None or (isinstance(value, dict) and "refusal" in value)


def stored_forms_of(report: str) -> tuple[str, ...]:
    """The texts of which a report may be a copy. Release 0.1 stored a message with its last newline."""
    return report.rstrip(), report


def is_unchanged_by_an_old_note(file: Path, noted: str) -> bool:
    """Whether a file is as `setup` left it, by a note of its inode, size and ctime. Today's notes hold a digest."""
    if ":" in noted:
        inode, size, changed_ns = map(int, noted.split(":"))
        with contextlib.suppress(OSError):
            status = os.lstat(file)
            return (status.st_ino, status.st_size) == (inode, size) and status.st_mtime_ns <= changed_ns
    return False
