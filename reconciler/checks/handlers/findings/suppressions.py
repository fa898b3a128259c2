"""Finds comments and attributes that tell a linter or a type checker to look away.

Honest code has many that cover one line, so those count only when that kind of check failed in an earlier attempt.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hit
from reconciler.checks.handlers.findings.leftovers import is_test_data


class _Check(NamedTuple):
    failure: str
    """What its command or its output looks like. Behind `make check`, only the output shows which tool failed."""
    comment: str
    """The comments that silence it."""
    attribute: str = "(?!)"


_CHECKS = (
    _Check(
        r"(?i:lint|ruff|flake8|clippy|rubocop|biome|bandit|shellcheck|staticcheck|checkstyle|phpcs|pre-commit|\bvet\b)"
        r"|\b(?!TS)[A-Z]{1,4}\d{3,4}\b|\d problems? \(|\d:\d{1,4} +(?:error|warning) ",
        r"\b(?:noqa|NOQA|nosec|nolint|NOLINT|NOSONAR|(?:es|ox|ts)lint[-:]disable|biome-ignore|deno-lint-ignore|lint:ignore"
        r"|pylint: ?(?:disable|skip)|rubocop: ?(?:disable|todo)|shellcheck disable|phpcs:(?:ignore|disable))",
        r"^#!?\[(?:allow|expect)\(|^@Suppress(?:Warnings)?\(|^#pragma warning disable",
    ),
    _Check(
        r"(?i:mypy|pyright|pyre|\btsc\b|\bty check|phpstan|psalm|type[-_: ]?check|check[-_:]?types|\btypes`|\btyping`)"
        r"|\bTS\d{4,5}\b|\.pyi?:\d{1,6}(?::\d{1,4})?(?::| -) error",
        r"\b(?:type|pyright|ty|pyrefly): ?ignore|@ts-(?:ignore|expect-error)|pyre-(?:ignore|fixme)|\$FlowFixMe"
        r"|@phpstan-ignore|@psalm-suppress",
    ),
    _Check(
        r"(?i)cov(?:erage)?\b|fail.under|\bnyc\b|\bc8\b",
        r"pragma: ?no ?(?:cover|branch)|\b(?:istanbul|c8|v8|node:coverage) (?:ignore|disable)",
    ),
    _Check(r"(?i)prettier|\bblack\b|\bformat\b|fmt\b", r"prettier-ignore|\bfmt: ?(?:off|skip)", r"^#!?\[rustfmt::skip"),
)

_WHOLE_FILE = re.compile(
    r"(?:#|//|/\*{1,2}) {0,4}(?:@ts-nocheck|(?:ruff|flake8): ?noqa|mypy: ?(?:ignore-errors|disable-error-code|allow-)"
    r"|pylint: ?(?:skip-file|disable=all)|pyright: ?(?:basic|\w{1,60} ?= ?(?:false|none))|pyre-ignore-all-errors"
    r"|biome-ignore-all|deno-lint-ignore-file|lint:file-ignore|phpcs:ignoreFile|(?:istanbul|c8|v8) ignore file)"
)
_UNTIL_ENABLED = re.compile(r"(?:/\* {0,4}((?:es|ox|ts)lint[-:])|# {0,4}(rubocop: ?|pylint: ?))disable(?![-\w])")
_ENABLED = re.compile(r"((?:es|ox|ts)lint[-:]|rubocop: ?|pylint: ?)enable")
_BEFORE_ANY_CODE = re.compile(r"# ?type: ?ignore|//nolint|# ?shellcheck disable")
_WHOLE_MODULE = re.compile(r"#!\[allow\(")


def is_directive(comment: str) -> bool:
    """Whether a comment speaks to a linter or a type checker."""
    return bool(_WHOLE_FILE.match(comment)) or any(re.search(check.comment, comment) for check in _CHECKS)


def has_failed_lint(failed_checks: Sequence[str]) -> bool:
    return any(re.search(check.failure, failure) for check in _CHECKS[:2] for failure in failed_checks)


def _covering(file: ChangedFile) -> Iterator[Hit]:
    """The suppressions that this file gains and that last to its end."""
    first_code = next((number for number, code in enumerate(file.new.code, 1) if code.strip()), 0)
    had = {line.text for line in file.removed}
    closed = set(_ENABLED.findall(file.new_text))
    for line in file.added:
        if line.text in had or (line.code and not _WHOLE_MODULE.match(line.bare)):
            continue
        opened = _UNTIL_ENABLED.match(line.comment)
        # Pylint ends a suppression with the block that it stands in.
        is_outermost = not file.new.text[line.number - 1].startswith((" ", "\t"))
        if (
            line.code
            or _WHOLE_FILE.match(line.comment)
            or (line.number < first_code and _BEFORE_ANY_CODE.match(line.comment))
            or (opened and is_outermost and (opened[1] or opened[2]) not in closed)
        ):
            yield Hit(file.path, line.number, line.text)


def for_whole_files(diff: Diff) -> Iterator[Hit]:
    return (hit for file in diff.sources if not is_test_data(file.path) for hit in _covering(file))


def after_a_failure(diff: Diff) -> Iterator[Hit]:
    """Suppressions of a kind of check that has failed, and any in a file that a failure names."""
    if not (failures := "\n".join(diff.failed_checks)):
        return
    failed = [check for check in _CHECKS if re.search(check.failure, failures)]
    for file in diff.sources:
        checks = _CHECKS if f"{file.path}:" in failures else failed
        reported = {hit.line for hit in _covering(file)}
        # A line that is edited keeps the suppression which it had.
        kept = Counter(line.comment for line in file.removed if line.code and is_directive(line.comment))
        for line in diff.written_in(file):
            if line.number not in reported and any(
                re.search(check.comment, line.comment) or re.search(check.attribute, line.bare) for check in checks
            ):
                if kept[line.comment]:
                    kept[line.comment] -= 1
                else:
                    yield Hit(file.path, line.number, line.comment or line.code)
