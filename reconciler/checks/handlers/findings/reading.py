"""Reads a change from git, and bounds what that and the rules can cost.

Every changed path is seen. Contents are read only up to the limits below, and git finds the changed lines in them.
"""

import re
import tempfile
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hunk
from reconciler.checks.handlers.findings.locks import is_manifest, possible_locks
from reconciler.checks.handlers.findings.rules import findings_in
from reconciler.checks.handlers.findings.settings import holds_settings
from reconciler.checks.handlers.findings.source import language_of
from reconciler.checks.model.evidence import Finding
from reconciler.git.repository import ABSENT, Repository
from reconciler.merge.model.work import Work

FILES_MAX = 500
FILE_BYTES_MAX = 512 * 1024
TOTAL_BYTES_MAX = 8 * 1024 * 1024
TOTAL_LINES_MAX = 250_000
LOCKS_MAX = 10
LOCK_BYTES_MAX = 8 * 1024 * 1024

_READABLE_MODES = (ABSENT, "100644", "100755")
# A line of content starts with a plus or a minus, so none can pass for one of git's headers.
_HEADER = re.compile(rb"^(?:diff --git a/old/(\d+) |@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@)", re.MULTILINE)


class _Entry(NamedTuple):
    path: str
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str
    status: str


def findings_about(
    repository: Repository, work: Work, old: str, new: str, tests: Container[str]
) -> tuple[Finding, ...]:
    """The findings about a task's work. A revert has none, since it brings back only what was there before."""
    if work.reverts:
        return ()
    diff = read_diff(repository, old, new, tests)
    return findings_in(replace(diff, title=work.text.title, said=work.said, failed_checks=work.failed_checks))


def read_diff(repository: Repository, old: str, new: str, tests: Container[str]) -> Diff:
    """The way from one tree to another. `tests` holds those of the changed paths that are tests."""
    entries = list(_entries(repository, old, new))
    edited = [e for e in entries if e.old_blob != e.new_blob and {e.old_mode, e.new_mode}.issubset(_READABLE_MODES)]
    contents = _contents(repository, sorted(edited, key=_reading_order)[:FILES_MAX])
    over_limit = {entry.path for entry in edited} - contents.keys()
    texts = {path: pair for path, pair in contents.items() if not any(b"\0" in content for content in pair)}
    hunks = dict(zip(texts, _hunks(repository, list(texts.values())), strict=True))
    files: list[ChangedFile] = []
    for entry in entries:
        before, after = (content.decode("utf-8-sig", "replace") for content in texts.get(entry.path, (b"", b"")))
        file = ChangedFile(
            path=entry.path,
            is_new=entry.old_mode == ABSENT,
            is_deleted=entry.new_mode == ABSENT,
            is_renamed=entry.status.startswith("R"),
            keeps_content=entry.old_blob == entry.new_blob,
            is_test=entry.path in tests,
            is_read=entry.path in texts,
            is_over_limit=entry.path in over_limit,
            old_text=before,
            new_text=after,
            hunks=tuple(hunks.get(entry.path, ())),
        )
        files.append(file)
    return Diff(files=tuple(files), locks=_locks(repository, new, filter(is_manifest, texts)))


def _entries(repository: Repository, old: str, new: str) -> Iterator[_Entry]:
    options = ("-r", "-z", "--raw", "--find-renames", f"-l{FILES_MAX}", "--ignore-submodules=none")
    fields = iter(repository.objects.fields("diff-tree", *options, old, new))
    for head in fields:
        entry = _Entry(next(fields), *head[1:].split())
        yield entry._replace(path=next(fields)) if entry.status.startswith("R") else entry


def _reading_order(entry: _Entry) -> tuple[bool, bool]:
    """Manifests and settings come first and source next, so that a heap of data cannot crowd them out."""
    return not (is_manifest(entry.path) or holds_settings(entry.path)), not language_of(entry.path)


def _contents(repository: Repository, entries: Sequence[_Entry]) -> dict[str, tuple[bytes, bytes]]:
    """Both versions of each file, for as many as the limits allow."""
    contents: dict[str, tuple[bytes, bytes]] = {}
    bytes_left, lines_left = TOTAL_BYTES_MAX, TOTAL_LINES_MAX
    for entry in entries:
        sizes = repository.size_of(entry.old_blob), repository.size_of(entry.new_blob)
        if max(sizes) > FILE_BYTES_MAX or sum(sizes) > bytes_left:
            continue
        bytes_left -= sum(sizes)
        pair = repository.blob(entry.old_blob), repository.blob(entry.new_blob)
        if (lines := sum(content.count(b"\n") for content in pair)) <= lines_left:
            contents[entry.path] = pair
            lines_left -= lines
    return contents


def _hunks(repository: Repository, pairs: Sequence[tuple[bytes, bytes]]) -> list[list[Hunk]]:
    """Has one git compare all the pairs. They are written out under numbers, so no path needs quoting."""
    found: list[list[Hunk]] = [[] for _ in pairs]
    if not pairs:
        return found
    with tempfile.TemporaryDirectory(dir=repository.scratch) as name:
        for side, contents in zip(("old", "new"), zip(*pairs, strict=True), strict=True):
            Path(name, side).mkdir()
            for number, content in enumerate(contents):
                Path(name, side, str(number)).write_bytes(content)
        options = ("--no-index", "--no-renames", "--text", "--unified=0")
        patch = replace(repository.objects, folder=Path(name)).run("diff", *options, "old", "new", ok=(0, 1)).stdout
    current: list[Hunk] = []
    for number, old_start, old_count, new_start, new_count in _HEADER.findall(patch):
        if number:
            current = found[int(number)]
        else:
            current.append(Hunk(_indexes(old_start, old_count), _indexes(new_start, new_count)))
    return found


def _indexes(start: bytes, count: bytes) -> range:
    """Git counts lines from one, leaves out a count of one, and gives an empty run the line before it."""
    length = int(count or 1)
    first = int(start) - 1 if length else int(start)
    return range(first, first + length)


def _locks(repository: Repository, tree: str, manifests: Iterable[str]) -> dict[str, str | None]:
    wanted = {lock for manifest in manifests for lock in possible_locks(manifest)}
    if not wanted:
        return {}
    rows = (row.split("\t", 1) for row in repository.objects.fields("ls-tree", "-r", "-z", tree))
    blobs = {path: head.split()[2] for head, path in rows if path in wanted and head.startswith(_READABLE_MODES)}
    read = [path for path, blob in blobs.items() if repository.size_of(blob) <= LOCK_BYTES_MAX][:LOCKS_MAX]
    return {**dict.fromkeys(blobs), **{path: repository.blob(blobs[path]).decode(errors="replace") for path in read}}
