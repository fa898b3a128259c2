"""Measures a change, and decides by its merge policy whether a person is asked."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reconciler.git.repository import ABSENT, Repository
from reconciler.guards.globs import first_match
from reconciler.guards.text import one_line
from reconciler.model.change import Diffstat
from reconciler.spec.compiled import MergePolicy

if TYPE_CHECKING:
    from reconciler.spec.settings_repository import Tiered

_PATHS_NAMED = 10


def measure(repository: Repository, old: str, new: str) -> tuple[Diffstat, list[str]]:
    """The figures, and every changed path."""
    options = ("-r", "-z", "--numstat", "--no-renames", "--ignore-submodules=none")
    rows = [row.split("\t", 2) for row in repository.objects.fields("diff-tree", *options, old, new)]
    text, paths = [row for row in rows if row[0] != "-"], [row[2] for row in rows]
    diffstat = Diffstat(
        files=len(rows),
        added=sum(int(row[0]) for row in text),
        removed=sum(int(row[1]) for row in text),
        deleted_files=sum(change.new_mode == ABSENT for change in repository.differences(old, new)),
        binary_files=len(rows) - len(text),
        paths=tuple(one_line(path) for path in paths[:_PATHS_NAMED]),
    )
    return diffstat, paths


def decide(policy: MergePolicy, rules: Tiered, diffstat: Diffstat, paths: list[str]) -> tuple[bool, str]:
    """Whether to ask, and the rule that says so."""
    if policy != "tiered":
        return policy == "manual", f"merge_policy {policy}"
    for path in paths:
        for name, patterns in (("protected_paths", rules.protected_paths), ("also_protected", rules.also_protected)):
            if first_match(patterns, path):
                return True, f"tiered rule {name}: it changes {one_line(path)}"
    for name, limit, found, what in (
        ("max_deleted_files", rules.max_deleted_files, diffstat.deleted_files, "deleted files"),
        ("max_binary_files", rules.max_binary_files, diffstat.binary_files, "binary files"),
        ("max_files", rules.max_files, diffstat.files, "changed files"),
        ("max_lines", rules.max_lines, diffstat.added + diffstat.removed, "changed lines"),
        ("max_removed_lines", rules.max_removed_lines, diffstat.removed, "removed lines"),
    ):
        if found > limit:
            return True, f"tiered rule {name}: {what} are {found:,}, over the limit of {limit:,}"
    return False, "tiered: low risk, within every limit and outside the protected paths"
