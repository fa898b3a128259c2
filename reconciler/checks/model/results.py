"""What a change's tests show, where the test runner reports each of them, and the level of evidence that follows."""

from typing import get_args

from reconciler.config.compiled import EvidenceLevel
from reconciler.config.values import Value

LEVELS: tuple[EvidenceLevel, ...] = get_args(EvidenceLevel)
"""The weakest first."""


class TestCounts(Value, frozen=True, kw_only=True):
    passed: int
    failed: int
    skipped: int
    """Those that are expected to fail, too."""
    added: int = 0
    """Those of the change that the target does not have."""

    def __str__(self) -> str:
        others = {"failed": self.failed, "skipped": self.skipped}
        return f"{self.passed:,} pass" + "".join(f", {number:,} {how}" for how, number in others.items() if number)


class TestProof(Value, frozen=True, kw_only=True):
    """Tests that a change adds or edits, which fail on its parent commit and pass with it."""

    tests: int = 0
    """How many. It is 0 where there is no report, and only an exit code says that they failed."""
    names: tuple[str, ...] = ()
    """The first few."""
    only_unloaded: bool = False
    """The parent lacks a module or a function that they use, so no assertion was seen to fail."""
