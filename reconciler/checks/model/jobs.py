"""The jobs that run `setup`, `verify` and the health probe, and what each finds.

A check knows nothing of tasks or queues. It is told a commit, the commands, and the environment to run them in.
"""

from reconciler.checks.model.evidence import CheckRun, Stage, TestEvidence
from reconciler.checks.model.exam import ExamResult
from reconciler.checks.model.results import TestProof
from reconciler.config.compiled import Argv
from reconciler.config.settings import TestsSettings
from reconciler.config.terms import Target
from reconciler.config.values import Value
from reconciler.core.effects import SIMULATED, Facts, Job, Outside, Query
from reconciler.merge.model.change import Blocker
from reconciler.merge.model.queue import Batch
from reconciler.sandbox.model import SandboxSpec
from reconciler.tasks.model.task import TaskFields, terms_of


class Checked(Facts, frozen=True, kw_only=True):
    checks: tuple[CheckRun, ...] = ()
    """They stop at the first that fails."""
    output: str = ""
    """The end of what that one printed."""
    tests: dict[str, TestEvidence] = {}
    """The evidence for each commit that the run covers, if the checks have passed."""
    ran_s: float = 0
    blocker: Blocker | None = None
    names_its_task: bool = False
    """Nothing was run for the batch, since its checks read which task they are for."""


class CheckEnvironment(Value, frozen=True, kw_only=True):
    """How a checkout is made ready, and how commands run in it."""

    target: Target
    sandbox: SandboxSpec
    timeout_s: float
    """The time limit of each command."""
    setup: tuple[Argv, ...] = ()
    setup_names_task: bool = False
    """Whether `setup` had placeholders, and so differs from one task to the next."""
    setup_inputs: tuple[str, ...] = ()
    include_ignored: tuple[str, ...] = ()


def environment_of(task: TaskFields) -> CheckEnvironment:
    terms = terms_of(task)
    setup = tuple(map(task.filled, terms.setup))
    return CheckEnvironment(
        target=terms.target,
        sandbox=task.sandbox,
        timeout_s=task.spec.timeout_s,
        setup=setup,
        setup_names_task=setup != terms.setup,
        setup_inputs=terms.setup_inputs,
        include_ignored=terms.include_ignored,
    )


class CheckSpec(Value, frozen=True, kw_only=True):
    """What to check, and how."""

    environment: CheckEnvironment
    commit: str
    stage: Stage
    commands: tuple[Argv, ...]
    """They follow `setup`, and have their placeholders filled."""
    flaky_retries: int = 0
    """How often a failure is tried again."""
    target: str | None = None
    """Where the checkout shows the target branch. The default is the commit itself."""
    tree: str | None = None
    """The tree that the scope guard has seen. A commit with another tree is refused."""
    afresh: bool = False
    """`setup` really runs, since whether it passes is part of the question."""
    base: str | None = None
    """The commit without the change. With one, the change is also checked against the tests that the base has."""
    keeps_tests: bool = True
    """If not, it is meant to take some of those back, and is not checked against them."""
    test_paths: tuple[str, ...] = ()
    tests: TestsSettings = TestsSettings()
    own_commands: int = 0
    """How many of the commands, at their end, are the task's own. The target is not expected to pass those."""
    exams: dict[str, str] = {}
    """The digest of an examiner's files, for each of its commits that has some."""
    texts: dict[str, str] = {}
    """Those files by their digest, for a worker that cannot read our stored texts."""
    batch: Batch | None = None
    is_stacked: bool = False
    """The commit stands on other changes that have not landed."""

    @property
    def commits(self) -> tuple[str, ...]:
        """The changes that it is evidence for, in order."""
        return (*(self.batch.commits if self.batch else ()), self.commit)

    @property
    def deciding_commands(self) -> tuple[Argv, ...]:
        """Its commands, and those of the services beside them. A script that one of these runs decides the check."""
        return (*self.commands, *self.environment.sandbox.service_commands)

    @property
    def is_for_a_batch(self) -> bool:
        return bool(self.batch and self.batch.commits)


class CheckJob(Job[Checked], frozen=True, kw_only=True):
    patience_s = 2

    check: CheckSpec

    def preview(self, outside: Outside) -> Checked:
        passed = CheckRun(stage=self.check.stage, tree=self.check.tree or self.key, command=SIMULATED, exit_code=0)
        exams = dict.fromkeys(self.check.exams, ExamResult(verdict="passed"))
        tests = {commit: TestEvidence(proof=TestProof(), exam=exams.get(commit)) for commit in self.check.commits}
        return Checked(checks=(passed,), tests=tests)


class Verify(CheckJob, frozen=True, kw_only=True):
    """Run `setup` and `verify`, which a Temporal worker may do for us."""


class Probe(CheckJob, frozen=True, kw_only=True):
    """Run `setup` and `health_probe` on the commit that has landed."""


class ExamChecked(Facts, frozen=True, kw_only=True):
    paper: str = ""
    """The examiner's files, as the text to store. Empty if it has written none, or there is a `problem`."""
    problem: str = ""
    """Why its files can say nothing about a change."""
    load_failure: str = ""
    """The output of a run in which one of them could not be loaded for a fault of its own."""


class CheckExam(Job[ExamChecked], frozen=True, kw_only=True):
    """Take the tests out of an examiner's clone, and run them on the commit that it began from."""

    check: CheckSpec
    examiner: str
    asked: str
    """The digest of the task's text."""

    def preview(self, outside: Outside) -> ExamChecked:
        return ExamChecked(paper=SIMULATED)


class SkippedTest(Value, frozen=True, kw_only=True):
    title: str
    """How it is shown to a person."""
    name: str
    file: str
    """Empty if the runner does not say."""


class Tried(Facts, frozen=True, kw_only=True):
    commit: str
    checks: tuple[CheckRun, ...]
    skipped: dict[str, SkippedTest]
    """By an id that the same test has in every run."""
    report_problem: str = ""
    """What is wrong with a test report that could not be read."""


class Trial(Job[Tried], frozen=True, kw_only=True):
    """Run `setup` and `verify` on the target's tip. No record owes it: `doctor --trial` starts it, and waits."""

    environment: CheckEnvironment
    commands: tuple[Argv, ...]
    tests: TestsSettings = TestsSettings()
    commit: str | None = None
    """In place of the tip, for a run that is compared with an earlier one."""


class ProbedFirst(Facts, frozen=True, kw_only=True):
    target_failure: CheckRun | None = None
    mended: bool = False
    """The probe fails on the target, and passes on the candidate."""
    blocker: Blocker | None = None


class ProbeFirst(Job[ProbedFirst], frozen=True, kw_only=True):
    """Run the health probe on the candidate's parent and, if it fails there, on the candidate."""

    patience_s = 2

    check: CheckSpec
    """The probe of the candidate."""
    parent: str

    def preview(self, outside: Outside) -> ProbedFirst:
        return ProbedFirst()


class CommandTime(Value, frozen=True, kw_only=True):
    command: str
    """Its digest."""
    began_at: float
    ran_s: float | None = None
    """None while it runs."""


class CommandTimes(Query[tuple[CommandTime, ...]], frozen=True, kw_only=True):
    """The commands that the job with this key has begun, in order."""

    default_answer = ()


class DropSetupCopies(Job[None], frozen=True, kw_only=True):
    """Remove the copies of what `setup` has left, to make room on the disk."""

    patience_s = 2
