"""Looks for a change's proof: a test that it adds or edits, which fails on its parent commit and passes with it.

The change's tests are put onto its parent, without the rest of it. Only those test files are run, where a command for
that is known. With a report, a named test must fail there. Without one, the exit code is all there is to go by.
"""

import posixpath
import re
import time
from collections.abc import Iterable, Iterator, Sequence

from reconciler.checks.handlers.checker import Checker, CheckerRun
from reconciler.checks.handlers.comparing import TestsCompared
from reconciler.checks.handlers.file_kinds import holds_tests, is_named_as_a_test
from reconciler.checks.handlers.grading import Grading
from reconciler.checks.handlers.junit import Results, TestResult, counts_of
from reconciler.checks.handlers.sources import defines_tests, source_of
from reconciler.checks.model.evidence import NO_TEST, CheckRun, Finding, TestEvidence
from reconciler.checks.model.results import TestProof
from reconciler.config.compiled import Argv
from reconciler.config.guards.text import one_line
from reconciler.config.values import replace

_TESTS_NAMED = 5
_PASS_WITHOUT_IT = "its tests also pass without the rest of the change"


class Prover:
    """The search for the proof of one change, which may be one of a batch."""

    def __init__(self, checker: Checker, commit: str, run: CheckerRun, compared: TestsCompared | None) -> None:
        """`run` is the one that has passed, with this change in it."""
        self._checker, self._commit, self._run, self._compared = checker, commit, run, compared
        spec = checker.spec
        self._grading = Grading(checker.repository, f"{commit}^", commit, spec.deciding_commands, spec.test_paths)
        self._files = self._grading.test_files()
        self.checks: list[CheckRun] = []
        """The runs on the parent."""

    def evidence(self) -> TestEvidence:
        repository, tree = self._checker.repository, self._grading.tests_alone()
        if tree is None:
            return TestEvidence(why_unproven=NO_TEST)
        if tree == repository.tree_of(self._commit):
            return TestEvidence(why_unproven=_PASS_WITHOUT_IT)  # There is no rest.
        parent = repository.commit(tree, f"{self._commit}^", "The change's tests alone\n", time.time())
        # A fixture or a runner's settings may concern every test.
        if chosen := all(map(holds_tests, self._files)) and self._checker.commands_for(self._files):
            self._checker.note("The change's test files alone, to see that they can be run so")
            alone = self._checker.run_through(self._commit, chosen)
            # Tests that need the rest of the suite would fail on the parent for that reason alone.
            if not alone.found.checks[-1].failure or (alone.results and not counts_of(alone.results).failed):
                return self._judge(self._on(parent, chosen), alone.results)
        return self._judge(self._on(parent, self._checker.spec.commands), self._run.results)

    def _on(self, parent: str, commands: Sequence[Argv]) -> CheckerRun:
        self._checker.note("The change's tests on the target, without the rest of the change")
        run = self._checker.run_through(parent, commands)
        self.checks += (replace(check, variant="tests_alone") for check in run.found.checks)
        return run

    def _judge(self, on_parent: CheckerRun, with_it: Results | None) -> TestEvidence:
        failures = [check for check in on_parent.found.checks if check.failure]
        if broken := next((check for check in failures if check.stage != "verify" or check.exit_code is None), None):
            return TestEvidence(
                why_unproven=f"its tests could not be run without the rest of the change: {broken.failure}"
            )
        if with_it is None or self._compared is None:
            return TestEvidence(proof=TestProof()) if failures else TestEvidence(why_unproven=_PASS_WITHOUT_IT)
        there, own = on_parent.results or {}, self._own_passes(with_it, self._compared)
        failing = [test for name, test in own.items() if name in there and there[name].status == "failed"]
        absent = {name: test for name, test in own.items() if name not in there} if failures else {}
        unloaded = [test for name, test in absent.items() if name in self._compared.new] or list(absent.values())
        if not (proving := failing or unloaded):
            return TestEvidence(why_unproven="no test of its own both fails without it and passes with it")
        reached = any(there[name].status == "failed" and not there[name].lacks_a_name for name in own if name in there)
        proof = TestProof(tests=len(proving), names=tuple(map(str, proving[:_TESTS_NAMED])), only_unloaded=not reached)
        return TestEvidence(proof=proof, findings=tuple(self._idle(proving)))

    def _own_passes(self, with_it: Results, compared: TestsCompared) -> Results:
        """The tests that may be the change's, and that have passed in the run which counts.

        A test that already fails on the target says nothing, unless the report shows that it is in one of these files.
        """

        def may_be_its_own(name: str, test: TestResult) -> bool:
            if test.file:
                return self._file_of(test) is not None
            return name not in compared.before or compared.before[name].status != "failed"

        passed = {name for name, test in compared.after.items() if test.status == "passed"}
        return {name: test for name, test in with_it.items() if name in passed and may_be_its_own(name, test)}

    def _file_of(self, test: TestResult) -> str | None:
        """A runner that is started in a subfolder names files from there."""
        return next((file for file in self._files if f"/{file}".endswith(f"/{test.file}")), None)

    def added(self, tests: Iterable[TestResult]) -> int:
        """How many of a batch's new tests are this change's."""
        texts = [self._grading.text_of(file) for file in self._files]
        return sum(
            bool(self._file_of(test)) if test.file else any(test.name in text for text in texts) for test in tests
        )

    def _idle(self, proving: list[TestResult]) -> Iterator[Finding]:
        """The finding, if none of the proving tests asserts anything. One whose text is not found is taken to."""
        texts = {file: self._grading.text_of(file) for file in self._files}
        sources = [source_of(test, texts) for test in proving[:100]]
        if (first := sources[0]) and all(source and not source.asserts for source in sources):
            text = f"the test {proving[0]} proves the change, and asserts nothing"
            yield Finding(
                rule="test_asserts_nothing", path=one_line(first.file), line=first.line, text=text, mendable=True
            )

    def unrun_files(self, compared: TestsCompared) -> Iterator[Finding]:
        """The finding for each new test file of which the runner has taken no notice."""
        for file in filter(holds_tests, self._grading.new_test_files()):
            text = self._grading.text_of(file)
            if not (is_named_as_a_test(file) or defines_tests(text)):
                continue
            if not any(
                _may_be_in(test, file, text, is_new=name in compared.new) for name, test in compared.after.items()
            ):
                yield Finding(
                    rule="new_test_not_run", path=one_line(file), text="no test of this new file ran", mendable=True
                )


def _may_be_in(test: TestResult, file: str, text: str, *, is_new: bool) -> bool:
    if test.file:
        # pytest names the file of a base class for the tests that this one inherits, and this one in their group.
        return file.endswith(test.file) or file.removesuffix(".py").replace("/", ".") in f"{test.group}."
    # A new test's name may be put together, so its longest word has to do.
    name = max(re.findall(r"\w+", test.name), key=len, default="") if is_new else test.name
    return name in text or posixpath.basename(file).partition(".")[0] in re.split(r"\W", test.group)
