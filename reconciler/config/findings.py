"""What the validator has to say."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from reconciler.errors import Refused

Severity = Literal["error", "warning"]


class Diagnostic(Struct, frozen=True):
    file: str
    line: int
    step: str | None
    rule: str
    severity: Severity
    message: str

    def __str__(self) -> str:
        step = f"step {self.step}: " if self.step else ""
        return f"{self.file}:{self.line}: {self.severity}: {step}{self.message} [{self.rule}]"


def errors_in(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [finding for finding in findings if finding.severity == "error"]


def in_order(findings: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: (finding.file, finding.line)))


class Invalid(Refused):
    def __init__(self, findings: Iterable[Diagnostic]) -> None:
        self.findings = list(findings)
        super().__init__("\n".join(map(str, self.findings)))
