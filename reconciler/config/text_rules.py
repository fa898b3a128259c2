"""The guards' objections to a text, as findings."""

from collections.abc import Container, Iterable
from itertools import islice

from reconciler.config.findings import Diagnostic
from reconciler.config.guards.waivers import Objection
from reconciler.config.limits import FINDINGS_MAX

ON_DISPATCH = "a person can let it through with --waive {rule}=REASON"
ON_STEP = "give its step `waive: {{{rule}: REASON}}`"
_FIXES = {"secret": "remove it, replace the secret, and pass it in an environment variable", "injection": "reword it"}


def as_findings(
    objections: Iterable[Objection], file: str, waivers: Container[str] = (), how: str = "", step: str | None = None
) -> list[Diagnostic]:
    """Those that nobody has waived. `how` tells the way to waive one here, if there is any."""
    findings: list[Diagnostic] = []
    for found in islice((found for found in objections if found.rule not in waivers), FINDINGS_MAX):
        otherwise = f". If it is harmless, {how.format(rule=found.rule)}" if how and found.blocks else ""
        message = f"this line {found.complaint}; {_FIXES[found.guard]}{otherwise}"
        findings.append(
            Diagnostic(file, found.line, step, found.guard, "error" if found.blocks else "warning", message)
        )
    return findings
