"""Takes a reported change through the scope guard and onto the branch."""

from reconciler.controllers.merge import approval, cleanup, landing, pull_requests, queue, review
from reconciler.controllers.merge.approval import decide_merge

__all__ = ["CONTROLLERS", "TURNS", "decide_merge"]

CONTROLLERS = (
    *landing.CONTROLLERS,
    *review.CONTROLLERS,
    *approval.CONTROLLERS,
    *pull_requests.CONTROLLERS,
    *queue.WAITING,
    *cleanup.SHELVING,
)
TURNS = (*queue.HANDING_OUT, *cleanup.NAMING)
