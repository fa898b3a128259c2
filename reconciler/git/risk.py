"""Measures a change, for the tiered rules to judge."""

from reconciler.git.repository import ABSENT, Repository
from reconciler.guards.globs import first_match
from reconciler.guards.text import one_line
from reconciler.model.evidence import Diffstat
from reconciler.spec.settings import TieredRules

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


def first_protected(rules: TieredRules, paths: list[str]) -> tuple[str, str] | None:
    """The rule that protects one of the paths, and that path."""
    for path in paths:
        for name, patterns in (("protected_paths", rules.protected_paths), ("also_protected", rules.also_protected)):
            if first_match(patterns, path):
                return name, one_line(path)
    return None
