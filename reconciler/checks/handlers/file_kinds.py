"""Tells tests and documentation from the rest of a change, by their paths."""

import posixpath
import re

_PROSE_OR_PICTURE = re.compile(
    r"(?i).*\.(md|markdown|rst|adoc|png|jpe?g|gif|svg|webp)|(.*/)?docs?/(.*/)?(?!requirements|constraints|cmake)[^/]*\.txt"
    r"|(.*/)?(readme|licen[cs]e|notice|authors|changes|changelog|history|news)(\.txt)?"
)
_FOR_AGENTS = re.compile(
    r"(?i)(.*/)?((agents|claude|claude\.local|gemini|skill|[^/]*instructions)\.md|\.(claude|codex|gemini|cursor)/.*)"
)
_SOURCE = re.compile(r".*\.(py|[cm]?[jt]sx?|rb|go|rs|java|kt|php|exs|sh|bats)")
_SUPPORT = re.compile(r"(?i)conftest|__init__|__mocks__|(^|[/._-])(support|helpers?|fixtures?|utils?|setup|config)[/.]")
_NAMED_AS_A_TEST = re.compile(r"test_.*|.*[._](test|spec)\.\w+|.*Tests?\.\w+")


def is_documentation(path: str) -> bool:
    """Prose and pictures. A script among them is code, and agents' instructions steer all later work."""
    return bool(_PROSE_OR_PICTURE.fullmatch(path)) and not _FOR_AGENTS.fullmatch(path)


def holds_tests(path: str) -> bool:
    """Whether a file of `test_paths` holds tests of its own. Any other, such as a fixture, may concern every test."""
    return bool(_SOURCE.fullmatch(path)) and (is_named_as_a_test(path) or not _SUPPORT.search(path))


def is_named_as_a_test(path: str) -> bool:
    return bool(_SOURCE.fullmatch(path) and _NAMED_AS_A_TEST.fullmatch(posixpath.basename(path)))
