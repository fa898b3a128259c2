"""Takes a reported change through the scope guard and onto the branch."""

from reconciler.plan.landing import approval, clones, merging, pull_requests, review, turns
from reconciler.plan.landing.approval import decide_merge

__all__ = ["CONTROLLERS", "TURNS", "decide_merge"]

CONTROLLERS = (
    *merging.CONTROLLERS,
    *review.CONTROLLERS,
    *approval.CONTROLLERS,
    *pull_requests.CONTROLLERS,
    *turns.WAITING,
    *clones.SHELVING,
)
TURNS = (*turns.HANDING_OUT, *clones.NAMING)
