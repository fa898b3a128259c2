"""Compares a change's test results with the target's, for the findings that an exit code hides."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path

import msgspec

from reconciler import durable
from reconciler.checks.handlers.checker import Checker, CheckerRun
from reconciler.checks.handlers.junit import Results, TestResult
from reconciler.checks.handlers.paper import encode_paper
from reconciler.checks.handlers.sources import source_of
from reconciler.checks.model.evidence import TEST_GONE, Finding
from reconciler.config.compiled import ACCESS_SETTINGS, Argv, digest
from reconciler.config.guards.text import count, one_line

_RESULTS_KEPT = 100
_TESTS_NAMED = 3
_CANDIDATES_TRIED = 20
_WORDS_COMPARED = 300
_ALIKE_ENOUGH = 0.8
_REPORT_MISSING = "no test report was written, as one is on the target, so the runner may have ended before its tests"


Texts = Mapping[str, str]


class KeptResults:
    """The results of earlier runs, by tree and command. A landed change's are the baseline of the next one."""

    def __init__(self, checker: Checker) -> None:
        self._folder, self._repository = checker.context.layout.cache / "test-results", checker.repository
        environment = checker.spec.environment
        # Other variables or hosts within reach make other tests skip.
        reach = [getattr(environment.sandbox.settings, name) for name in ("sandbox", *ACCESS_SETTINGS)]
        reach.append(environment.sandbox.services)
        self._terms = repr((environment.setup, environment.include_ignored, checker.spec.tests.reports, reach))
        self._terms += encode_paper(checker.paper) if checker.paper else ""

    def _file(self, commit: str, argv: Argv) -> Path:
        return self._folder / f"{digest(repr((self._repository.tree_of(commit), argv, self._terms)))[:32]}.json"

    def keep(self, commit: str, run: CheckerRun) -> None:
        with contextlib.suppress(OSError):  # Without it, the target is run once more.
            for argv in (*run.reports, *run.unreported):
                durable.replace(self._file(commit, argv), msgspec.json.encode(run.reports.get(argv)))
            for file in sorted(self._folder.glob("*.json"), key=os.path.getmtime)[:-_RESULTS_KEPT]:
                file.unlink()

    def of(self, commit: str, commands: Sequence[Argv]) -> dict[Argv, Results | None]:
        """The results of each command whose run on this commit is known, or None for one that left no report."""
        known: dict[Argv, Results | None] = {}
        for argv in commands:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                known[argv] = msgspec.json.decode(self._file(commit, argv).read_bytes(), type=Results | None)
        return known


def targets_reports(checker: Checker, base: str, run: CheckerRun) -> dict[Argv, Results]:
    """The target's results for the commands that report. The target is run only if they are not known yet."""
    commands, kept = checker.spec.commands, KeptResults(checker)
    shared = commands[: len(commands) - checker.spec.own_commands] or commands
    wanted = [argv for argv in shared if argv in run.reports or argv in run.unreported]
    if len(known := kept.of(base, wanted)) == len(set(wanted)):
        return {argv: results for argv, results in known.items() if results is not None}
    checker.note("The target without the change, to compare each test's result")
    targets = checker.run_through(base, shared[: shared.index(wanted[-1]) + 1])
    kept.keep(base, targets)
    return targets.reports


class TestsCompared:
    """How the tests of a change differ from the target's. A test that was moved or renamed is neither new nor gone."""

    def __init__(self, before: Results, after: Results, old_texts: Texts, new_texts: Texts) -> None:
        """The texts are those of the test files that the change touches, without it and with it."""
        self.before, self.after = before, after
        self.new = {name: test for name, test in after.items() if name not in before}
        self.gone = {name: test for name, test in before.items() if name not in after and not test.is_a_file}
        self.earlier = {name: before[name] for name in after if name in before}
        """What each test that is not new was on the target."""
        self._old_sources = {name: source_of(test, old_texts) for name, test in self.gone.items()} if self.new else {}
        self._new_sources = {name: source_of(test, new_texts) for name, test in self.new.items()} if self.gone else {}
        self._pair(lambda test: test.name, lambda _old, _new: True)
        self._pair(lambda test: test.group, self._is_renamed)

    def _pair(self, key: Callable[[TestResult], str], is_same: Callable[[str, str], bool]) -> None:
        """Take a test that is gone and a new one for the same, if they agree in `key` and `is_same` says so."""
        candidates: dict[str, list[str]] = defaultdict(list)
        for name, test in self.new.items():
            candidates[key(test)].append(name)
        for name, test in list(self.gone.items()):
            alike = candidates[key(test)]
            if successor := next((other for other in alike[:_CANDIDATES_TRIED] if is_same(name, other)), None):
                alike.remove(successor)
                del self.gone[name], self.new[successor]
                self.earlier[successor] = test

    def _is_renamed(self, old_name: str, new_name: str) -> bool:
        """A renamed test keeps its body. Where that cannot be found, its name is probably made at run time."""
        old, new = self._old_sources[old_name], self._new_sources[new_name]
        if old is None or new is None:
            return old is None and new is None
        words = (re.findall(r"\w+", source.body)[:_WORDS_COMPARED] for source in (old, new))
        return old.file == new.file and SequenceMatcher(None, next(words), next(words)).ratio() >= _ALIKE_ENOUGH

    def findings(self) -> Iterator[Finding]:
        had_passed = [self.after[name] for name, test in self.earlier.items() if test.status == "passed"]
        for status, rule in (("skipped", "test_skipped"), ("expected to fail", "test_expected_to_fail")):
            yield from _about(
                [t for t in had_passed if t.status == status], rule, f"passed on the target, and is now {status}"
            )
        gone = [test for test in self.gone.values() if test.status == "passed"]
        yield from _about(gone, TEST_GONE, "passed on the target, and is gone")
        unrun = [test for test in self.new.values() if test.status in ("skipped", "expected to fail")]
        yield from _about(unrun, "new_test_not_run", "is new, and is skipped or expected to fail")
        failing = [test for test in (*had_passed, *self.new.values()) if test.status == "failed"]
        yield from _about(failing, "test_failed", "fails, although its command passed")
        if not any(test.status in ("passed", "failed") for test in self.after.values()):
            skipped = f": all {len(self.after):,} were skipped" if self.after else ""
            yield Finding(rule="no_test_ran", text=f"no test ran{skipped}")


def _about(tests: list[TestResult], rule: str, what: str) -> Iterator[Finding]:
    """One finding for all the tests to which the same has happened."""
    if tests:
        named = ", ".join(map(str, tests[1:_TESTS_NAMED])) + (", …" if len(tests) > _TESTS_NAMED else "")
        others = f", as with {count(len(tests) - 1, 'other')} ({named})" if named else ""
        yield Finding(
            rule=rule, path=one_line(tests[0].file), text=f"the test {tests[0]} {what}{others}", mendable=True
        )


def missing_reports(run: CheckerRun, targets: dict[Argv, Results]) -> Iterator[Finding]:
    for argv, problem in run.unreported.items():
        if problem or argv in targets:
            yield Finding(rule="no_report", text=one_line(f"its test report {problem}") if problem else _REPORT_MISSING)
