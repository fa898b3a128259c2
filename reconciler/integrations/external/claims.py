"""Adds a claim to what an executor sees of its own attempt."""

from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.tasks.model.effects import SELF_KEY, Claim
from reconciler.tasks.model.report import AttemptStatus, Failure, Proof
from reconciler.tasks.model.usage import Usage

_CALLED_OFF = (Cause.PROCESS_GONE, Cause.TIMEOUT)
"""What becomes of a process after it has reported does not undo the report."""


def refused(seen: AttemptStatus, claim: Claim, failure: Failure, proof: Proof | None = None) -> AttemptStatus:
    outcome = "malformed" if claim.report.malformed else "self_key" if claim.report.self_key_used else "unnamed"
    proof = proof or Proof(l1_outcome=outcome, l2_verdict="not_asked", query_ok=False)
    return replace(seen, phase="ended", failure=failure, report=claim.report, proof=proof)


def reported(seen: AttemptStatus, claim: Claim) -> AttemptStatus:
    usage = seen.usage or (None if claim.report.tokens is None else Usage(tokens=claim.report.tokens))
    return replace(seen, report=claim.report, reported=True, usage=usage)


def with_claim(seen: AttemptStatus, claim: Claim | None) -> AttemptStatus:
    """The status of an attempt whose process we follow.

    Its own report comes first, unless the claim admits a failure.
    """
    own = seen.report
    if own and own.self_key_used and seen.phase == "ended":
        return refused(seen, Claim(report=own, name=""), Failure(cause=Cause.NOT_OWNER, detail=SELF_KEY))
    if own and own.self_key_used:
        return replace(seen, reported=False)
    if claim is None or seen.phase in ("absent", "unknown"):
        return seen
    if objection := claim.objection:
        return refused(seen, claim, objection) if seen.phase == "ended" else seen
    if own and (own.status or own.malformed or claim.bare) and claim.report.status != "failed":
        claim = replace(claim, report=own)
    called_off = seen.failure and seen.failure.cause in _CALLED_OFF
    return reported(replace(seen, failure=None) if called_off else seen, claim)
