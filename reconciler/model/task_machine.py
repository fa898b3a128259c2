"""The task machine.

An attempt that does not end well goes down one ladder, whatever the cause: ask it to stop, wait, end its descendants,
remove any outside schedule, close it. When several things are true at once, the order is: cancel, exit, timeout, stall.
Every ending sets an outcome and passes through `ledgered` and `collected`, so closeout has one order.
"""

from reconciler.model.change_machine import LANDING
from reconciler.model.machine import StateMachine

_END = {"end": "ledgered", "shelve": "shelving"}
_RETRY = {"retry": "queued"}
OUTCOMES = ("done", "failed", "cancelled", "escalated", "quarantined")

TASK = StateMachine(
    {
        "queued": {"admit": "starting", **_END},
        "starting": {"start": "running", "again": "starting", "stop": "stopping", "requeue": "queued", **_END},
        "running": {"report": "checking", "diagnose": "diagnosing", "stop": "stopping", **_END},
        "diagnosing": {"stop": "stopping", "gone": "unscheduling"},
        "stopping": {"asked": "draining"},
        "draining": {"kill": "killing"},
        "killing": {"gone": "unscheduling"},
        "unscheduling": {"close": "closing"},
        "closing": {"requeue": "queued", "report": "checking", **_END},
        **LANDING,
        "ledgered": {"collect": "collected"},
        "collected": {outcome: outcome for outcome in OUTCOMES},
        "done": {},
        "failed": _RETRY,
        "cancelled": _RETRY,
        "escalated": _RETRY,
        "quarantined": _RETRY,
    },
    final=OUTCOMES,
)

IN_ATTEMPT = ("starting", "running", "diagnosing", "stopping", "draining", "killing", "unscheduling", "closing")
"""The states in which a task holds a slot and a reservation."""

CLOSING_OUT = ("shelving", "ledgered", "collected")
