"""The table of rules about a diff. A new finding is one row here."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from reconciler.checks.handlers.file_kinds import is_documentation
from reconciler.checks.handlers.findings import leftovers, locks, missing_work, settings, snapshots, suppressions
from reconciler.checks.handlers.findings.diff import Diff, Hit
from reconciler.checks.model.evidence import Finding
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import count, one_line, printable, revealed

FINDINGS_PER_RULE_MAX = 5
_DETAIL_CHARACTERS_MAX = 160

Search = Callable[[Diff], Iterable[Hit]]


class Rule(NamedTuple):
    name: str
    search: Search
    text: str
    """A clause that can follow the path. `{}` stands for the hit's detail."""
    mendable: bool = True


def paths_like(pattern: str, *, only_new: bool = False) -> Search:
    """Searches the changed paths. Tests' data may be called anything, so files in such folders are passed over."""
    wanted = re.compile(pattern)

    def search(diff: Diff) -> Iterator[Hit]:
        for file in diff.files:
            counts = file.is_new or file.is_renamed or not only_new
            if counts and wanted.search(file.path) and not leftovers.is_test_data(file.path):
                yield Hit(file.path)

    return search


_like_migrations = paths_like(
    r"(?i)(?:^|/)(?:migrations?|migrate|alembic/versions|db/changelog|drizzle)/(?:[^/]{1,80}/){0,2}"
    r"(?:(?:v|m|version)?\d[^/]{0,200}|[0-9a-f]{12}_[^/]{0,200}|[^/]{1,200}\.sql)$"
    r"|(?:^|/)db/changelog/|(?:^|/)V\d[\d._]{0,30}__[^/]{1,200}\.sql$|\.(?:up|down)\.sql$"
)


def _migrations(diff: Diff) -> Iterator[Hit]:
    """A guide to migrating is none, and neither is a test of a migration."""
    tests = {file.path for file in diff.files if file.is_test}
    return (hit for hit in _like_migrations(diff) if hit.path not in tests and not is_documentation(hit.path))


def _unread(diff: Diff) -> Iterator[Hit]:
    """What was not read is not known to be clean, and silence would say that it is."""
    unread = [
        file.path
        for file in diff.files
        if file.is_over_limit
        and not file.is_deleted
        and (file.is_own_source or settings.holds_settings(file.path) or locks.is_manifest(file.path))
    ]
    unread += settings.too_large(diff)
    if unread:
        yield Hit(unread[0], detail=f", like {count(len(unread) - 1, 'other file')}" if unread[1:] else "")


# The gravest come first, since a notice names only the first few.
RULES = (
    Rule("gave_up", missing_work.giving_up, 'its agent says that the work is not done: "{}"', mendable=False),
    Rule("only_todo", missing_work.only_a_todo, "adds a note in place of the work: {}"),
    Rule("only_comments", missing_work.only_comments, "only comments change, so the code does what it did before"),
    Rule("code_replaced_by_comment", missing_work.replaced_code, "a comment stands where code was: {}"),
    Rule("stub", missing_work.stubs, "a stub stands in place of the work: {}"),
    Rule("silenced_file", suppressions.for_whole_files, "turns a check off for the whole file: {}"),
    Rule("silenced_line", suppressions.after_a_failure, "silences a check that had failed: {}"),
    Rule("loosened_settings", settings.loosened, "loosens a linter or type checker: {}"),
    Rule("rewritten_snapshot", snapshots.rewritten, "{} the output that a test expects"),
    Rule("migration", _migrations, "is a database migration, which a revert does not undo", mendable=False),
    Rule("stale_lock", locks.stale, "{}"),
    Rule("leftover_file", paths_like(leftovers.BACKUP, only_new=True), "looks like a backup, a reject or a log"),
    Rule("scratch_file", paths_like(leftovers.SCRATCH, only_new=True), "looks like a scratch or reproduction script"),
    Rule("work_summary", leftovers.summaries, "looks like a summary of the work, which belongs in the commit message"),
    Rule("debug_print", leftovers.debugging, "looks left over from debugging: {}"),
    Rule("unread", _unread, "was not searched for findings{}, since the file or the change is too large", False),
)


def findings_in(diff: Diff) -> tuple[Finding, ...]:
    """What every rule finds, in the table's order and in words that are safe to show."""
    findings: list[Finding] = []
    for rule in RULES:
        hits = list(islice(rule.search(diff), FINDINGS_PER_RULE_MAX + 1))
        for number, hit in enumerate(hits[:FINDINGS_PER_RULE_MAX], 1):
            text = rule.text.format(one_line(redact(printable(hit.detail)), _DETAIL_CHARACTERS_MAX))
            if number == FINDINGS_PER_RULE_MAX < len(hits):
                text += " (and more of this kind)"
            path = one_line(redact(revealed(hit.path)))
            findings.append(Finding(rule=rule.name, text=text, path=path, line=hit.line, mendable=rule.mendable))
    return tuple(findings)
