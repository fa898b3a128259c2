"""Finds a reported test in the text of its file, to see where it is and whether it asserts anything.

A report names a test and no more, and a name may be put together at run time. So a test is often not found, and every
caller must then assume the best of it.
"""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from reconciler.checks.handlers.junit import TestResult

_ASSERTION = re.compile(
    r"(?i)\b(?:assert|raise|throw|panic)\b(?!['\"/])|\bt\.\w+\(|\bdone\b|\.(?:should|must|to)\b"
    r"|(?:assert|expect|check|verify|compare|fail|raises|warns|throws|rejects|equal|snapshot)\w{0,40}[!.(]|\bok\("
)
_IMPORT = re.compile(r"(?m)^\s*(?:import|from) .*|(?:\w{1,40} = )?require\([^)]{0,200}\)(?!\s*[.(])")
_OPENS_A_TEST = re.compile(
    r"(?m)^\s*(?:(?:async )?def test|(?:test|it|describe|suite)\b[.\w]*\(|func Test|#\[test|@Test)"
)


class TestSource(NamedTuple):
    file: str
    line: int
    body: str

    @property
    def asserts(self) -> bool:
        return bool(_ASSERTION.search(_IMPORT.sub("", self.body)))


def defines_tests(text: str) -> bool:
    return bool(_OPENS_A_TEST.search(text))


def source_of(test: TestResult, texts: Mapping[str, str]) -> TestSource | None:
    """The test among these files, if it is there. A runner that is started in a subfolder names files from there."""
    files = (file for file in texts if not test.file or f"/{file}".endswith(f"/{test.file}"))
    found = ((_in_python if file.endswith(".py") else _by_its_title)(test.name, file, texts[file]) for file in files)
    return next(filter(None, found), None)


def _by_its_title(name: str, file: str, text: str) -> TestSource | None:
    found = name and re.search(rf"""(['"`]){re.escape(name)}\1|\b{re.escape(name)}(?=\()""", text)
    if not found:
        return None
    following = _OPENS_A_TEST.search(text, found.end())
    body = text[found.end() : following.start() if following else None]
    return TestSource(file, text.count("\n", 0, found.start()) + 1, body)


@lru_cache(maxsize=32)
def _functions_in(text: str) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _in_python(name: str, file: str, text: str) -> TestSource | None:
    functions = _functions_in(text)
    if not (named := [function for function in functions if function.name == name.partition("[")[0]]):
        return None
    # A helper of the same file may do the asserting.
    called = {node.id for function in named for node in ast.walk(function) if isinstance(node, ast.Name)}
    bodies = (function.body for function in functions if function in named or function.name in called)
    return TestSource(file, named[0].lineno, "\n".join(ast.unparse(statement) for body in bodies for statement in body))
