"""Reads each test's result from JUnit XML.

A report is written by the change's own code, so it is untrusted input. It is evidence against carelessness, and no
defence against an agent that forges one.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from reconciler.checks.model.results import TestCounts
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.config.values import Value
from reconciler.files import Unreadable, read_regular

REPORT_BYTES_MAX = 64 * 1024 * 1024
_NAME_MAX = 200
_SUITES_DEEP_MAX = 50
_NO_SUCH_NAME = re.compile(
    r"ImportError|ModuleNotFoundError|AttributeError: module|Cannot find module|is not a (?:function|constructor)$"
)

Status = Literal["passed", "failed", "skipped", "expected to fail"]


class TestResult(Value, frozen=True, kw_only=True, array_like=True):
    group: str
    """Its suites and its class or module."""
    name: str
    status: Status
    file: str = ""
    """From the checkout's top, if the runner says."""
    is_a_file: bool = False
    """Whether it stands for a whole file that could not be loaded, and is no test."""
    lacks_a_name: bool = False
    """Whether it failed for want of a module or a function, and so before any assertion about that."""

    def __str__(self) -> str:
        return one_line(redact(f"{self.group}::{self.name}" if self.group else self.name), _NAME_MAX)


Results = dict[str, TestResult]
"""By an id that the same test has in every run."""


def read_reports(files: list[Path], checkout: Path) -> Results:
    """Raises Unreadable."""
    results, repeats, room = Results(), Counter[str](), REPORT_BYTES_MAX
    for file in files:
        data = read_regular(file, REPORT_BYTES_MAX)
        if (room := room - len(data)) < 0:
            raise Unreadable(f"is past the limit of {REPORT_BYTES_MAX // 1024**2} MiB for all reports together")
        for result in _parse(data, f"{checkout}/"):
            name = f"{result.group}::{result.name}"
            repeats[name] += 1
            results[f"{name}#{repeats[name]}"] = result
    return results


def _parse(data: bytes, top: str) -> Iterator[TestResult]:
    try:
        # Expat loads no outside entity, and limits what those in the file expand to.
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unreadable(f"is not well-formed XML: {error}") from None
    ahead: list[tuple[ElementTree.Element, tuple[str, ...]]] = [(root, ())]
    while ahead:
        element, suites = ahead.pop()
        if element.tag == "testcase":
            result = _result(element, suites, top)
            if result.status == "failed" or not result.is_a_file:  # Node calls a file with no test in it a pass.
                yield result
        elif element.tag in ("testsuites", "testsuite"):
            own = (element.get("name", ""),) if element.tag == "testsuite" else ()
            ahead += ((child, (*suites, *own)[:_SUITES_DEEP_MAX]) for child in reversed(element))


def _result(case: ElementTree.Element, suites: tuple[str, ...], top: str) -> TestResult:
    name, class_name = case.get("name", ""), case.get("classname", "")
    is_pytests_file = not class_name and any("collection" in child.get("message", "") for child in case)
    is_a_file = name.startswith(top) or name == case.get("file") or (is_pytests_file and _status(case) == "failed")
    # Node gives every test the class "test", and says where it is by its suites.
    group = " > ".join(suites) if class_name in ("", "test") and not is_pytests_file else class_name
    return TestResult(
        group=group.replace(top, ""),
        name=name.replace(top, ""),
        status=_status(case),
        file=case.get("file", "").removeprefix(top).removeprefix("./"),
        is_a_file=is_a_file,
        lacks_a_name=any(_NO_SUCH_NAME.search(child.get("message", "")[:500]) for child in case),
    )


def _status(case: ElementTree.Element) -> Status:
    if (skipped := case.find("skipped")) is not None:
        return "expected to fail" if skipped.get("type") in ("pytest.xfail", "todo") else "skipped"
    return "failed" if case.find("failure") is not None or case.find("error") is not None else "passed"


def counts_of(results: Results) -> TestCounts:
    statuses = Counter(result.status for result in results.values())
    skipped = statuses["skipped"] + statuses["expected to fail"]
    return TestCounts(passed=statuses["passed"], failed=statuses["failed"], skipped=skipped)


def merged(reports: Iterable[Results]) -> Results:
    """The results of several commands. A test that one skips and another runs counts as run."""
    results = Results()
    for report in reports:
        results |= {
            name: result
            for name, result in report.items()
            if name not in results or results[name].status not in ("passed", "failed")
        }
    return results
