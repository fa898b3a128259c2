"""A change's evidence as people read it. Every front end takes its words from here."""

from typing import Any

from msgspec.structs import asdict

from reconciler.checks.model.evidence import TestEvidence
from reconciler.checks.model.exam import ExamResult
from reconciler.checks.model.results import LEVELS
from reconciler.config.guards.text import count
from reconciler.config.values import Value
from reconciler.merge.model.change import Change

_FINDINGS_NAMED = 5
UNCHECKED = "no check was run, since no verify command is set"


def evidence_in_words(change: Change) -> str:
    """The level and what it rests on, as in "proven: 3 tests added, which fail without it; 212 pass, 2 skipped"."""
    if change.level == "unchecked":
        return f"unchecked: {'its checks have not passed so far' if change.requires.verify else UNCHECKED}"
    tests = change.test_evidence or TestEvidence()
    totals = str(tests.counts) if tests.counts else "no test report could be read, so this goes by exit codes"
    return f"{change.level}: {'; '.join(filter(None, (_exam(tests.exam), _own_tests(change, tests), totals)))}"


def _exam(exam: ExamResult | None) -> str:
    if exam is None or exam.verdict is None:
        return exam.why_none if exam else ""
    which, is_one = count(exam.tests, "test") if exam.tests else "the tests", exam.tests == 1
    if exam.verdict == "failed":
        return f"it fails {which} of its examiner's"
    return f"it passes {which} that its author never saw, and that {'fails' if is_one else 'fail'} without it"


def failed_exam_in_words(change: Change) -> list[str]:
    """The examiner's test that fails, and how. A person needs both to tell which of the two agents is wrong."""
    exam = change.exam_result
    if not (exam and exam.verdict == "failed"):
        return []
    return [
        f"The examiner wrote in {exam.path}:",
        *(f"> {line}" for line in exam.source),
        "With the change, that gives:",
        *(f"> {line}" for line in exam.failure),
    ]


def _own_tests(change: Change, tests: TestEvidence) -> str:
    added, proof = tests.counts.added if tests.counts else 0, tests.proof
    opening = f"{count(added, 'test')} added" if added else ""
    if proof is None:
        needs_none = change.comparison and change.comparison.needs_no_proof
        why = "it changes only tests and documentation" if needs_none else tests.why_unproven
        return "; ".join(filter(None, (opening, why)))
    fails = "fails without it" if proof.tests == 1 else "fail without it"
    fails += " only because a name is missing" if proof.only_unloaded else ""
    if added and added == proof.tests:
        return f"{opening}, which {fails}"
    which = f"{proof.tests:,} of its tests" if proof.tests else "its tests"
    return "; ".join(filter(None, (opening, f"{which} {fails}")))


def findings_in_words(change: Change) -> list[str]:
    """The first few, and how many more there are."""
    findings = change.findings
    more = len(findings) - _FINDINGS_NAMED
    return [*map(str, findings[:_FINDINGS_NAMED]), *([f"and {count(more, 'other finding')}"] if more > 0 else [])]


def files_in_words(change: Change) -> str:
    if (diffstat := change.diffstat) is None:
        return ""
    more = diffstat.files - len(diffstat.paths)
    return f"{diffstat}: {', '.join(diffstat.paths)}" + (f" and {more:,} more" if diffstat.paths and more > 0 else "")


def evidence_json(change: Change) -> dict[str, Any]:
    tests = change.test_evidence or TestEvidence()
    return {
        "level": change.level,
        "findings": [{"rule": f.rule, "path": f.path or None, "line": f.line, "text": f.text} for f in change.findings],
        "tests": tests.counts and asdict(tests.counts),
        "proof": tests.proof and asdict(tests.proof),
        "examiner": tests.exam and asdict(tests.exam),
        "text": evidence_in_words(change),
    }


def distrust(change: Change) -> tuple[int, ...]:
    """A key that sorts the weakest change first: by level, then with findings, then with a proof that says less."""
    proof = change.test_evidence and change.test_evidence.proof
    is_weak = bool(change.level == "proven" and proof and (proof.only_unloaded or not proof.tests))
    return LEVELS.index(change.level), -len(change.findings) - len(change.caveats), -is_weak


class ChangeEvidence(Value, frozen=True, kw_only=True):
    """A change's evidence as a report carries it, in words and as data."""

    text: str
    findings: tuple[str, ...]
    files_text: str
    files: tuple[str, ...]
    data: dict[str, Any]


def change_evidence(change: Change | None) -> ChangeEvidence | None:
    """None for work that the scope guard has not seen."""
    if change is None or change.comparison is None:
        return None
    return ChangeEvidence(
        text=evidence_in_words(change),
        findings=tuple(findings_in_words(change)),
        files_text=files_in_words(change),
        files=change.comparison.files or change.comparison.diffstat.paths,
        data=evidence_json(change),
    )
