"""What is known about a change: how it compares with the target, what it has passed, and whether a person must see it.

All of it belongs to a tree. A commit that differs from a checked one only in its message needs no new evidence, and
any other tree needs all of it again.
"""

import shlex
from collections.abc import Sequence
from typing import Literal

from reconciler.checks.model.exam import ExamResult
from reconciler.checks.model.results import LEVELS, TestCounts, TestProof
from reconciler.config.compiled import EvidenceLevel, MergePolicy
from reconciler.config.guards.text import count, revealed
from reconciler.config.settings import TieredRules
from reconciler.config.values import Value
from reconciler.core.effects import Facts
from reconciler.core.reason import Action
from reconciler.people.model.dealings import Verb
from reconciler.tasks.model.report import RefusedHost

_MEANINGS = {
    "paths": "is outside allowed_resources.paths",
    "forbidden_paths": "is in forbidden_paths",
    "workspace_state": "is the reconciler's own state",
    "symlink": "is a link that leaves the repository's files",
    "secret": "gains a secret",
    "submodule": "is in a submodule",
    "nested_repository": "is a repository of its own",
    "unfiltered": "is under a git filter that could not be applied",
    "unreadable": "cannot be read",
    "pins": "does not have its pinned sha256",
}


class Violation(Value, frozen=True, kw_only=True):
    path: str
    rule: str

    @property
    def meaning(self) -> str:
        return f"{self.path} {_MEANINGS[self.rule]}"


def describe_violations(violations: Sequence[Violation]) -> str:
    more = f"; and {count(len(violations) - 3, 'other file')}" if len(violations) > 3 else ""
    return f"scope violation: {'; '.join(violation.meaning for violation in violations[:3])}{more}"


def widening(task_id: str, violations: Sequence[Violation]) -> Action | None:
    """The action that lets the files through, if a wider scope is all that they lack."""
    if not violations or any(violation.rule != "paths" for violation in violations):
        return None
    paths = [shlex.quote(revealed(each.path)) for each in violations] if len(violations) <= 3 else ["GLOB"]
    return Action(Verb.APPROVE, task_id, " ".join(f"--allow {path}" for path in paths))


class Diffstat(Value, frozen=True, kw_only=True):
    files: int = 0
    added: int = 0
    removed: int = 0
    deleted_files: int = 0
    """Those that were renamed too, since their old names are gone."""
    renamed_files: int = 0
    binary_files: int = 0
    paths: tuple[str, ...] = ()
    """The first few."""

    def __str__(self) -> str:
        gone = {"deleted": self.deleted_files - self.renamed_files, "renamed": self.renamed_files}
        notes = "".join(f", {number:,} {how}" for how, number in gone.items() if number)
        return f"{count(self.files, 'file')} (+{self.added:,} -{self.removed:,}{notes})"


TEST_GONE = "test_gone"


class Finding(Value, frozen=True, kw_only=True):
    """A fact about a change that a careful reviewer would want pointed out. It never fails a task by itself."""

    rule: str
    text: str
    """What was found, as a clause that can follow the path."""
    path: str = ""
    line: int | None = None
    mendable: bool = False
    """Whether the change's agent could put it right, and so is told of it."""

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else self.path
        return f"{place}: {self.text}" if place else self.text


class TestEvidence(Value, frozen=True, kw_only=True):
    """What the runs of a verification show about one change's tests."""

    tree: str = ""
    counts: TestCounts | None = None
    """None without a report."""
    proof: TestProof | None = None
    why_unproven: str = ""
    findings: tuple[Finding, ...] = ()
    exam: ExamResult | None = None
    """None if its task has no examiner."""

    @property
    def level(self) -> EvidenceLevel:
        """The level of a change that has passed its checks."""
        if self.exam and self.exam.verdict == "passed":
            return "confirmed"
        return "proven" if self.proof else "passing"

    @property
    def all_findings(self) -> tuple[Finding, ...]:
        if not (self.exam and self.exam.verdict == "failed"):
            return self.findings
        named = f": {', '.join(self.exam.names)}" if self.exam.names else ""
        text = f"a test of its examiner's fails with the change, as it does without it{named}"
        return (Finding(rule=EXAM_FAILED, path=self.exam.path, text=text), *self.findings)

    def shortfall(self, wanted: EvidenceLevel) -> str | None:
        """The rule by which a person is asked, if these tests leave the change below that level."""
        if LEVELS.index(self.level) >= LEVELS.index(wanted):
            return None
        of_exam = self.exam.why_none if self.exam else NO_EXAMINER
        if wanted == "confirmed":
            return _below(wanted, of_exam)
        return _below(wanted, self.why_unproven + (f", and {of_exam}" if self.exam else ""))


NOT_LOOKED_FOR = TestEvidence(why_unproven="no proof was looked for")


class Comparison(Facts, frozen=True, kw_only=True):
    """A tree beside the commit that it would follow, as the scope guard saw it."""

    tree: str
    diffstat: Diffstat
    violations: tuple[Violation, ...] = ()
    protected: tuple[str, str] | None = None
    """The first tiered rule that protects a changed path, and that path."""
    waivers_needed: tuple[str, ...] = ()
    """Those that would let its secrets through."""
    ignored: tuple[str, ...] = ()
    """New files that the ignore rules cover, and that are part of the work all the same."""
    findings: tuple[Finding, ...] = ()
    files: tuple[str, ...] = ()
    """The changed paths, up to a limit."""
    may_hold_a_test: bool = False
    """Whether it adds or edits anything that could prove it."""
    needs_no_proof: bool = False
    """Whether it changes nothing but tests and documentation."""


def describe_ignored(paths: Sequence[str]) -> str:
    more = f" and {count(len(paths) - 5, 'other file')}" if len(paths) > 5 else ""
    return f"it adds what git is told to ignore: {', '.join(paths[:5])}{more}"


class Clearance(Value, frozen=True, kw_only=True):
    """Whether a person is asked, and the rule that says so."""

    asks: bool
    rule: str
    trusts_own_tests: bool = True
    """If not, a person is also asked about any finding, and if it passes only with its own version of the tests."""
    min_level: EvidenceLevel = "unchecked"
    """A person is also asked unless its checks bring it to this level."""
    hands_over: bool = False
    """The change does not land by our hand, so somebody looks at it in any case."""


def clearance_of(
    policy: MergePolicy,
    rules: TieredRules,
    comparison: Comparison,
    *,
    is_checked: bool,
    is_revert: bool,
    has_exam: bool,
) -> Clearance:
    """What the policy says before any check has run."""
    if policy != "tiered":
        return Clearance(asks=policy == "manual", rule=f"merge_policy {policy}", hands_over=policy in ("pr", "none"))
    if comparison.protected:
        name, path = comparison.protected
        return Clearance(asks=True, rule=f"tiered rule {name}: it changes {path}")
    diffstat = comparison.diffstat
    for name, limit, found, what in (
        ("max_deleted_files", rules.max_deleted_files, diffstat.deleted_files, "deleted or renamed files"),
        ("max_binary_files", rules.max_binary_files, diffstat.binary_files, "binary files"),
        ("max_files", rules.max_files, diffstat.files, "changed files"),
        ("max_lines", rules.max_lines, diffstat.added + diffstat.removed, "changed lines"),
        ("max_removed_lines", rules.max_removed_lines, diffstat.removed, "removed lines"),
    ):
        if found > limit:
            return Clearance(asks=True, rule=f"tiered rule {name}: {what}: {found:,}, where the limit is {limit:,}")
    if rules.min_evidence != "unchecked" and not is_checked:
        return Clearance(asks=True, rule="tiered rule min_evidence: it has passed no check, since no verify is set")
    wanted = rules.min_evidence
    if wanted != "unchecked" and (comparison.needs_no_proof or is_revert):
        wanted = "passing"
    if comparison.findings:
        return Clearance(asks=True, rule=FINDINGS_RULE)
    if wanted == "proven" and not (comparison.may_hold_a_test or has_exam):
        return Clearance(asks=True, rule=_below(wanted, NO_TEST))
    if wanted == "confirmed" and not has_exam:
        return Clearance(asks=True, rule=_below(wanted, NO_EXAMINER))
    rule = "tiered: within every limit and outside the protected paths"
    return Clearance(asks=False, rule=rule, trusts_own_tests=False, min_level=wanted)


FINDINGS_RULE = "tiered: it has findings"
NO_TEST = "it adds or edits no test"
NO_EXAMINER = "it has no examiner"
EXAM_FAILED = "examiner_test_failed"


def _below(wanted: EvidenceLevel, why: str) -> str:
    return f"tiered rule min_evidence: it is not {wanted}, since {why}"


Stage = Literal["setup", "verify", "health_probe"]


class CheckRun(Value, frozen=True, kw_only=True):
    """One command that was run in a clean checkout."""

    stage: Stage
    tree: str
    command: str
    exit_code: int | None
    """None if it could not be started, or was stopped."""
    log: str = ""
    """The key of the job whose log holds its output."""
    failure: str | None = None
    """How it ended and the line that says most, unless it passed."""
    excerpt: tuple[str, ...] = ()
    """The lines of a failure's output that matter."""
    leak: str | None = None
    """How a check outside the sandbox could read the operator's checkout."""
    refused: tuple[RefusedHost, ...] = ()
    reused: bool = False
    """What an earlier run of `setup` had left was copied, in place of this command or before it."""
    repeated: bool = False
    """Whether the run failed and the same commit was then checked again, so that this run decides nothing."""
    variant: Literal["targets_tests", "tests_alone", "exam"] | None = None
    """What was checked instead: the change with the target's or an examiner's tests, or its tests on the target."""
    tests: TestCounts | None = None
    """By the report that it has left, if it has left one."""
    failed_tests: tuple[str, ...] = ()
    """The first few."""
    is_service: bool = False
    """It stands for the repository's services, which did not start, so the commands were not run."""
    restored: str = ""
    """The files that were put back for `targets_tests`, in words."""

    @property
    def decides(self) -> bool:
        return not (self.repeated or self.variant)


def failure_among(checks: Sequence[CheckRun]) -> CheckRun | None:
    return next((check for check in checks if check.failure and check.decides), None)


def failure_with_targets_tests(checks: Sequence[CheckRun]) -> CheckRun | None:
    runs = (check for check in checks if check.variant == "targets_tests" and not check.repeated)
    return next((check for check in runs if check.failure), None)


def flakiness(checks: Sequence[CheckRun]) -> str | None:
    """Says so if a pass needed a repeat."""
    failures = [check for check in checks if check.repeated and not check.variant]
    if not failures or failure_among(checks):
        return None
    if failures[0].reused:
        return f"`{failures[0].command}` failed on a copy of what setup had left, then passed after setup itself"
    return f"`{failures[0].command}` is flaky: it failed {count(len(failures), 'time')}, then passed on the same commit"


def quoted(check: CheckRun | None) -> str:
    """The lines that matter, to follow a notice's sentence."""
    return "".join(f"\n> {line}" for line in check.excerpt) if check else ""


class SignOff(Value, frozen=True, kw_only=True):
    """A reviewing team's or a person's yes to a snapshot. It survives a new merge, and not a new base."""

    tree: str
    by: str
    doubts: tuple[str, ...] = ()
    """What a reviewer was unsure of, although it approved."""
