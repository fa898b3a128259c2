"""Reads what a pull request's checks have to say."""

from collections.abc import Container

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line, printable
from reconciler.integrations.forge.model import FailedCheck
from reconciler.integrations.forge.seam import CheckResult, Forge, Result
from reconciler.merge.model.pull_request import CiState

_SUMMARY_CHARACTERS_MAX = 4000
_LOG_CHARACTERS_MAX = 12_000
_LOGS_MAX = 5


def ci_state(checks: list[CheckResult]) -> CiState:
    def named(result: Result) -> tuple[str, ...]:
        return tuple(sorted({_name(check) for check in checks if check.result == result}))

    passed = sum(check.result == "passed" for check in checks)
    return CiState(passed=passed, failed=named("failed"), pending=named("pending"), cancelled=named("cancelled"))


def _name(check: CheckResult) -> str:
    return one_line(redact(check.name))


def failed_checks(
    forge: Forge, checks: list[CheckResult], commit: str, tip: str, seen: Container[str]
) -> tuple[FailedCheck, ...]:
    """One that is still running on the target is left for later. A target with no result for it counts as passing."""
    failed: dict[str, CheckResult] = {}
    for check in (check for check in checks if check.result == "failed"):
        key = f"check {commit} {check.name}"
        failed[f"{key} {check.workflow}" if key in failed and not check.is_like(failed[key]) else key] = check
    new = {key: check for key, check in failed.items() if key not in seen}
    of_target = forge.checks(tip) if new else []
    found: list[FailedCheck] = []
    for key, check in new.items():
        on_target = {each.result for each in of_target if each.is_like(check)}
        if "failed" in on_target:
            found.append(FailedCheck(key=key, name=_name(check), fails_on_target=True))
        elif "pending" not in on_target:
            log = forge.log_of(check, commit) if sum(not each.fails_on_target for each in found) < _LOGS_MAX else ""
            parts = (check.summary[:_SUMMARY_CHARACTERS_MAX], printable(redact(log))[-_LOG_CHARACTERS_MAX:])
            output = printable(redact("\n\n".join(filter(None, parts))))
            found.append(FailedCheck(key=key, name=_name(check), output=output))
    return tuple(found)
