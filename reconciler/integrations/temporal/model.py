"""The jobs of the Temporal integration: the relay beside the reconciler, and a worker's work on its checkouts."""

from typing import TypeVar

from reconciler.checks.model.jobs import Checked, CheckEnvironment, CheckSpec
from reconciler.core.effects import Job
from reconciler.merge.model.work import Work
from reconciler.tasks.model.report import Failure

T = TypeVar("T")


class TemporalRelay(Job[None], frozen=True, kw_only=True):
    """Talk to Temporal for all remote attempts."""

    timeout_s: float = 3600


class CheckoutJob(Job[T], frozen=True, kw_only=True):
    remote: str
    name: str
    """The name of the checkout's folder, and of the log."""


class Fetch(CheckoutJob[Failure | None], frozen=True, kw_only=True):
    """Make the attempt's clone. Answers with a Failure, or nothing."""

    work: Work
    environment: CheckEnvironment


class Push(CheckoutJob[str | None], frozen=True, kw_only=True):
    """Push the clone's snapshot, and remove the clone. Answers with why it must not be pushed, or nothing."""

    work: Work


class VerifyCheckout(CheckoutJob[Checked], frozen=True, kw_only=True):
    check: CheckSpec
    ref: str
