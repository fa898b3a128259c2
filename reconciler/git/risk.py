"""Measures the difference between two trees: its size, its paths, and the lines that it adds."""

from collections.abc import Iterator

from reconciler.checks.model.evidence import Diffstat
from reconciler.config.guards.globs import first_match
from reconciler.config.guards.text import one_line, revealed
from reconciler.config.settings import TieredRules
from reconciler.git.lfs import POINTER_START
from reconciler.git.repository import ABSENT, Repository

_PATHS_NAMED = 10
_PIECE_BYTES = 64 * 1024


def measure(repository: Repository, old: str, new: str) -> tuple[Diffstat, list[str]]:
    """The figures, and every changed path. A rename is one file, as in the diff, and both of its names are paths."""
    options = ("-r", "-z", "--numstat", "--find-renames", "--ignore-submodules=none")
    fields = iter(repository.objects.fields("diff-tree", *options, old, new))
    rows: list[list[str]] = []
    names: list[list[str]] = []
    for row in (field.split("\t", 2) for field in fields):
        rows.append(row)
        names.append([row[2]] if row[2] else [next(fields), next(fields)])
    paths = [path for of_file in names for path in of_file]
    text = [row for row in rows if row[0] != "-"]
    changes = repository.differences(old, new)
    if repository.lfs_store.is_dir():  # A pointer's three lines say nothing of the file that it stands for.
        pointers = {change.path for change in changes if repository.blob(change.new_blob).startswith(POINTER_START)}
        text = [row for row in text if row[2] not in pointers]
    diffstat = Diffstat(
        files=len(rows),
        added=sum(int(row[0]) for row in text),
        removed=sum(int(row[1]) for row in text),
        deleted_files=sum(change.new_mode == ABSENT for change in changes),
        renamed_files=len(paths) - len(rows),
        binary_files=len(rows) - len(text),
        paths=tuple(" → ".join(one_line(revealed(path)) for path in of_file) for of_file in names[:_PATHS_NAMED]),
    )
    return diffstat, paths


def first_protected(rules: TieredRules, paths: list[str]) -> tuple[str, str] | None:
    """The rule that protects one of the paths, and that path."""
    for path in paths:
        for name, patterns in (("protected_paths", rules.protected_paths), ("also_protected", rules.also_protected)):
            if first_match(patterns, path):
                return name, one_line(revealed(path))
    return None


def _lines_in_pieces(content: bytes) -> Iterator[list[bytes]]:
    """Splitting and joining cost about a hundred bytes for each line, however short it is."""
    start = 0
    while (end := content.find(b"\n", start + _PIECE_BYTES)) >= 0:
        yield content[start:end].split(b"\n")
        start = end + 1
    yield content[start:].split(b"\n")


def added_lines(before: bytes, after: bytes) -> bytes:
    old = {line for piece in _lines_in_pieces(before) for line in piece}
    pieces = ([line for line in piece if line not in old] for piece in _lines_in_pieces(after))
    return b"\n".join(b"\n".join(piece) for piece in pieces if piece)
