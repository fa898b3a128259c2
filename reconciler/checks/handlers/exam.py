"""Runs an examiner's tests: on the commit that it began from when it has written them, and later on each change.

Only its own test files are run, where a command for that is known. A test counts only if it fails on the change's
parent. With a report that is asked of each test, and without one of the commands as a whole.
"""

import dataclasses
import posixpath
import re
from collections.abc import Sequence
from itertools import islice

from reconciler.checks.handlers.checker import Checker, CheckerRun
from reconciler.checks.handlers.comparing import KeptResults
from reconciler.checks.handlers.file_kinds import holds_tests
from reconciler.checks.handlers.junit import Results, TestResult
from reconciler.checks.handlers.paper import Paper, collect, decode_paper, encode_paper
from reconciler.checks.handlers.sources import source_of
from reconciler.checks.model.evidence import CheckRun
from reconciler.checks.model.exam import ExamResult
from reconciler.checks.model.jobs import CheckExam, ExamChecked
from reconciler.config.compiled import Argv
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line, printable
from reconciler.config.values import replace
from reconciler.merge.handlers.commits import open_repository
from reconciler.sandbox.bubblewrap import why_withheld
from reconciler.store.blobs import load_blob
from reconciler.store.context import Context

_TESTS_NAMED = 3
_SOURCE_LINES = 40
_MISSING_NAME = re.compile(
    r"(?:No module named|cannot import name|has no attribute|Cannot find (?:module|package)|an export named)"
    r" ['\"]([^'\"\n]+)"
)
_SYNTAX_ERROR = re.compile(r"(?i)\b(?:syntax ?|indentation)error\b")
_PASS_WITHOUT_IT = "its examiner's tests pass without any change"


def _commands(checker: Checker, paper: Paper) -> Sequence[Argv]:
    """The task's own commands are meant to fail without the change, so they run only if there are no others."""
    spec = checker.spec
    shared = spec.commands[: len(spec.commands) - spec.own_commands] or spec.commands
    return checker.commands_for([path for path in paper if holds_tests(path)]) or shared


def _not_run(run: CheckerRun, *, may_hang: bool = False) -> str | None:
    """Why the run says nothing of the tests, if it does not. With `may_hang`, running out of time is a failure."""
    for check in run.found.checks:
        is_outside = check.stage != "verify" or check.is_service or (check.exit_code is None and not may_hang)
        if check.failure and is_outside:
            return f"its examiner's tests could not be run: {check.failure}"
    return None


def _failed_check(run: CheckerRun) -> CheckRun | None:
    return next((check for check in reversed(run.found.checks) if check.failure), None)


def _unloaded(results: Results) -> list[TestResult]:
    return [test for test in results.values() if test.is_a_file and test.status == "failed"]


def check_exam(context: Context, job: CheckExam) -> ExamChecked:
    spec, clones = job.check, context.layout.clones
    with open_repository(context, spec.environment.target) as repository:
        paper = collect(repository, clones / job.examiner, spec.commit, spec.test_paths)
    if not paper:
        return ExamChecked()
    whose = spec.environment.sandbox
    if problem := why_withheld(context, whose, whose.settings.sandbox):
        return ExamChecked(problem=f"its examiner's tests could not be run: {problem}")
    with open_repository(context, spec.environment.target) as repository:
        checker = Checker(context, repository, spec, clones / f"{job.examiner}@verify", job.key, paper=paper)
        run = checker.run_through(spec.commit, _commands(checker, paper))
        KeptResults(checker).keep(spec.commit, run)
    if problem := _not_run(run):
        return ExamChecked(problem=problem)
    if not _failed_check(run):
        return ExamChecked(problem=_PASS_WITHOUT_IT)
    output = run.found.output
    missing = [re.findall(r"\w+", posixpath.splitext(n)[0] if "/" in n else n) for n in _MISSING_NAME.findall(output)]
    if not (_unloaded(run.results) if run.results else _SYNTAX_ERROR.search(output)):
        return ExamChecked(paper=encode_paper(paper))
    if not missing:
        return ExamChecked(
            problem="its examiner's tests cannot be loaded", load_failure=output or "It printed nothing."
        )
    # A name that the task does not give is a guess. If the examiner keeps to it, the change may yet bring it.
    asked = load_blob(context.layout, job.asked)
    is_guessed = any(words[-1] not in asked for words in missing if words)
    return ExamChecked(paper=encode_paper(paper), load_failure=output if is_guessed else "")


class Examination:
    """One change, held against its examiner's tests."""

    def __init__(self, checker: Checker, commit: str, seen: Results) -> None:
        """`seen` are the tests of the change's own run, which its author knows."""
        spec = checker.spec
        digest = spec.exams[commit]
        self._paper = decode_paper(spec.texts.get(digest) or load_blob(checker.context.layout, digest))
        self._checker, self._commit, self._seen = dataclasses.replace(checker, paper=self._paper), commit, seen
        self._commands = _commands(checker, self._paper)
        self._texts = {path: file.text for path, file in self._paper.items()}
        self._originals = {path: file.original_text for path, file in self._paper.items()}
        self.checks: list[CheckRun] = []
        """The runs on the change."""

    def result(self) -> ExamResult:
        parent = self._checker.repository.parent_of(self._commit)
        before = KeptResults(self._checker).of(parent, self._commands[-1:]).get(self._commands[-1])
        if before is None or self._runs_everything:
            self._checker.note("The examiner's tests on the target, without the change")
            run = self._checker.run_through(parent, self._commands)
            if problem := _not_run(run) or (not _failed_check(run) and _PASS_WITHOUT_IT):
                return ExamResult(why_none=problem)
            before = run.results
        if before is None and self._fails_anyway(parent):
            return ExamResult(why_none="the checks fail on its parent without its examiner's tests too")
        self._checker.note("The examiner's tests with the change")
        run = self._checker.run_through(self._commit, self._commands)
        self.checks += (replace(check, variant="exam") for check in run.found.checks if check.stage == "verify")
        if problem := _not_run(run, may_hang=True):
            return ExamResult(why_none=problem)
        if before is not None and run.results is not None:
            return self._judge(before, run, run.results)
        if _failed_check(run):
            return self._failure(run, [])
        if before is None:
            return ExamResult(verdict="passed")
        return ExamResult(why_none="its examiner's tests left no report with the change")

    @property
    def _runs_everything(self) -> bool:
        return not self._checker.commands_for([path for path in self._paper if holds_tests(path)])

    def _fails_anyway(self, parent: str) -> bool:
        """Whether an exit code would blame the examiner's tests for what fails without them."""
        plain = dataclasses.replace(self._checker, paper=None)
        older = [path for path, file in self._paper.items() if file.original and holds_tests(path)]
        commands = self._commands if self._runs_everything else plain.commands_for(older)
        if not commands:
            return False
        plain.note("The target alone, to see that it passes without the examiner's tests")
        return _failed_check(plain.run_through(parent, commands)) is not None

    def _judge(self, before: Results, run: CheckerRun, after: Results) -> ExamResult:
        def fails_on_parent(name: str) -> bool:
            return before[name].status == "failed" if name in before else bool(_unloaded(before))

        counting = [test for name, test in after.items() if fails_on_parent(name) and self._is_examiners(name, test)]
        if failing := [test for test in counting if test.status == "failed"] or _unloaded(after):
            return self._failure(run, failing)
        if passing := [test for test in counting if test.status == "passed"]:
            return ExamResult(verdict="passed", tests=len(passing), names=tuple(map(str, passing[:_TESTS_NAMED])))
        if counting:
            return ExamResult(why_none="its examiner's tests are skipped with the change")
        return ExamResult(why_none="no test of its examiner's fails without the change")

    def _is_examiners(self, name: str, test: TestResult) -> bool:
        """Its files may hold older tests too, and one of the author's may have the same name as one of its own."""
        written, original = source_of(test, self._texts), source_of(test, self._originals)
        if written is None:
            return name not in self._seen
        return original is None or original.body.strip() != written.body.strip()

    def _failure(self, run: CheckerRun, tests: list[TestResult]) -> ExamResult:
        source = source_of(tests[0], self._texts) if tests else None
        path = source.file if source else max(self._paper, key=holds_tests)
        added = (line[1:] for line in self._paper[path].diff()[2:] if line.startswith("+") and line[1:].strip())
        check = _failed_check(run)
        return ExamResult(
            verdict="failed",
            tests=sum(not test.is_a_file for test in tests),
            names=tuple(map(str, tests[:_TESTS_NAMED])),
            path=one_line(path),
            source=tuple(printable(redact(line))[:200] for line in islice(added, _SOURCE_LINES)),
            failure=(check.excerpt or (check.failure or "",)) if check else (),
        )
