"""What follows from the runs of a change's verification."""

from collections.abc import Sequence

from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.world import World
from reconciler.model.change import Change
from reconciler.model.evidence import CheckRun, failure_among, flakiness
from reconciler.model.report import Failure

_IN_PLACE = "Your earlier work is in place."


def fault_in(checks: Sequence[CheckRun], output: str) -> tuple[Failure, str] | None:
    """How the commit itself failed, and what its agent is told."""
    failed = failure_among(checks)
    if failed is None or failed.failure is None:
        return None
    feedback = (
        f"Verification failed in a clean checkout of your change, merged onto the target branch. {_IN_PLACE} "
        + "\n".join([failed.failure, *failed.excerpt])
        + f"\n\nThe end of its output:\n\n{output}"
    )
    return Failure(cause="verification", detail=failed.failure), feedback


def lack_of_proof(checks: Sequence[CheckRun]) -> tuple[Failure, str] | None:
    """For a task with `prove`, whose tests must fail without the rest of its change."""
    runs = [check for check in checks if check.variant == "tests_alone"]
    failed = next((check for check in runs if check.failure), None)
    if failed and failed.stage == "verify" and failed.exit_code is not None:
        return None
    if failed:
        detail = f"its tests could not be run without the rest of the change: {failed.failure}"
    else:
        detail = "its tests also pass without the rest of the change" if runs else "it adds or edits no test"
    feedback = (
        f"This task must prove its change with a test that fails without it and passes with it, but {detail}. "
        f"{_IN_PLACE} Add such a test."
    )
    return Failure(cause="unproven", detail=detail), feedback


def warn_of_flakes(world: World, change: Change, checks: Sequence[CheckRun]) -> None:
    if flaky := flakiness(checks):
        notify(world, "warning", change.id, f"{change.id}: {flaky}. See `reconcile logs {change.id} --checks`")
