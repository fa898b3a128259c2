"""Finds snapshots and golden files that were made to agree with the code, whether or not they lie among the tests."""

import re
from collections.abc import Iterator

from reconciler.checks.handlers.file_kinds import is_named_as_a_test
from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hit

_SNAPSHOT = re.compile(
    r"(?i)\.(?:snap|snapshot|ambr|golden|expected)$|\.(?:approved|verified|golden|expected)\.\w{1,8}$"
    r"|(?:^|/)(?:__(?:image_|file_)?snapshots__|tap-snapshots)/|\.[jt]sx?-snapshots/"
)
_FOLDER = re.compile(r"(?i)(?:^|/)(?:snapshots|goldens?|golden[_-]files|expected(?:[_-]outputs?)?)/")
_INLINE = re.compile(r"InlineSnapshot\(\s{0,80}+(?:`([^`]*+)|\"([^\n]*+)|'([^\n]*+))")


def rewritten(diff: Diff) -> Iterator[Hit]:
    """Snapshots that lose or change a line. One that only grows belongs to a new test."""
    # A snapshot may go with its test. Deleted alone, it is written afresh by the next run, which then passes.
    drops_tests = any(is_named_as_a_test(file.path) and (file.is_deleted or file.removed) for file in diff.files)
    for file in diff.files:
        if file.is_new or file.keeps_content:
            continue
        if not (_SNAPSHOT.search(file.path) or (not file.language and _FOLDER.search(file.path))):
            yield from _inline(file)
        elif file.is_deleted or (file.is_read and not file.added):
            if not drops_tests:
                yield Hit(file.path, file.first_changed_line, "deletes")
        elif not file.is_read:
            yield Hit(file.path, None, "rewrites")
        elif hunk := next((hunk for hunk in file.hunks if hunk.removed), None):
            yield Hit(file.path, hunk.added.start + 1, "rewrites")


def _inline(file: ChangedFile) -> Iterator[Hit]:
    """The first snapshot inside a test file that has taken the place of another."""
    if file.language != "javascript":
        return
    before, after = (
        {"".join("".join(match.groups("")).split()): match.start() for match in _INLINE.finditer(text)}
        for text in (file.old_text, file.new_text)
    )
    if before.keys() - after.keys() and (starts := [after[each] for each in after.keys() - before.keys()]):
        yield Hit(file.path, file.new_text.count("\n", 0, min(starts)) + 1, "rewrites")
