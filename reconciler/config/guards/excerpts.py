"""Picks the lines of a failed command's output that say what went wrong.

The last line seldom does: test runners end on a count, and `make` and `npm` on their own complaint. So lines are ranked
by how much they tell, and the best few are quoted in the order in which they were printed.
"""

import re

from reconciler.config.guards.text import one_line

_LINES_MAX = 8
_LINE_CHARACTERS_MAX = 200

_WRAPPERS = re.compile(
    r"g?make(\[\d+\])?: |npm (ERR!|error) (A complete log|code |path |command |Lifecycle)|ELIFECYCLE"
)
_BANNERS = re.compile(r"=+ (ERRORS|FAILURES) =+$|rootdir: ")
_MOCHA_SUMMARY = re.compile(r"^  \d+ failing$", re.MULTILINE)
_MOCHA_NAME = re.compile(r"^  \d+\) (.+(?:\n {7,}\S.*){0,8}):$", re.MULTILINE)
_PASSES = re.compile(r"(ok|PASS(ED)?|--- PASS|=== RUN|# Subtest)\b|[✓✔√]|.*( PASSED\b|\.\.\. ok$)")
_RANKS = (
    # The name of what failed, and the error itself.
    re.compile(
        r"(FAIL(ED)?|ERROR)\b:? +[^\s(]|--- FAIL|not ok\b|[✗✕✖✘●] |E +\S|[\w.]*(Error|Exception)\b( \[\w+\])?(:|$)"
        r"|(error|fatal|panic)(\[\w+\])?:|\S+:\d+(:\d+)?:? (- )?(fatal )?error\b|\S+\(\d+,\d+\): error|.*panicked at"
    ),
    # What was expected, and where.
    re.compile(r"(?i)(expected|received|actual|left|right|got|want|assert\w*)\b|\S+\.\w+:\d+(:\d+)?: "),
    re.compile(r"(?i).*\b(?<!\b0 )(fail(s|ed|ure|ures|ing)?|errors?|not found|no such|denied|cannot|timed out)\b"),
)


def _without_mochas_outline(output: str) -> str:
    """Mocha first lists every suite, whose titles often speak of errors. A failed name takes several lines."""
    if not (summary := _MOCHA_SUMMARY.search(output)):
        return output
    return _MOCHA_NAME.sub(lambda name: f"FAILED {' '.join(name[1].split())}", output[summary.start() :])


def lines_that_matter(output: str) -> tuple[str, ...]:
    """The last few, if none stands out."""
    output = _without_mochas_outline(output)
    stripped = (line.strip()[: 2 * _LINE_CHARACTERS_MAX] for line in output.splitlines())
    lines = list(dict.fromkeys(filter(None, stripped)))
    own = [line for line in lines if not any(noise.match(line) for noise in (_WRAPPERS, _BANNERS, _PASSES))] or lines
    chosen: dict[str, None] = {}
    for rank in _RANKS:
        found = [line for line in own if line not in chosen and rank.match(line)]
        room = _LINES_MAX - len(chosen)
        # The first error is often the cause of the rest, and a runner's summary comes last.
        chosen |= dict.fromkeys(found if len(found) <= room else found[: room - room // 2] + found[::-1][: room // 2])
    quoted = [line for line in own if line in chosen] or own[-3:]
    return tuple(one_line(line, _LINE_CHARACTERS_MAX) for line in quoted)


def headline(excerpt: tuple[str, ...]) -> tuple[str, ...]:
    """The one line that tells most, unless there is none at all."""
    return next(((line,) for rank in _RANKS for line in excerpt if rank.match(line)), excerpt[-1:])
