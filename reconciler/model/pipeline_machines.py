"""The machines of a run and its parts."""

from reconciler.model.machine import StateMachine

RUN = StateMachine(
    {
        "pending": {"start": "running", "cancel": "cancelled"},
        "running": {"succeed": "succeeded", "fail": "failed", "cancel": "cancelled"},
        "succeeded": {},
        "failed": {"retry": "pending"},
        "cancelled": {"retry": "pending"},
    },
    final=("succeeded", "failed", "cancelled"),
)

STEP = StateMachine(
    {
        "pending": {"start": "running", "skip": "skipped", "cancel": "cancelled"},
        "running": {"succeed": "succeeded", "fail": "failed", "skip": "skipped", "cancel": "cancelled"},
        "succeeded": {},
        "failed": {"retry": "running"},
        "skipped": {"reset": "pending"},
        "cancelled": {"retry": "running", "reset": "pending"},
    },
    final=("succeeded", "failed", "skipped", "cancelled"),
)

GATE = StateMachine(
    {
        "pending": {"check": "checking", "ask": "awaiting_approval", "pass": "passed", "drop": "dropped"},
        "checking": {"pass": "passed", "fail": "failed", "wait": "waiting", "abort": "aborting"},
        "waiting": {"check": "checking", "drop": "dropped"},
        "awaiting_approval": {"pass": "passed", "fail": "failed", "drop": "dropped"},
        "aborting": {"drop": "dropped"},
        "passed": {},
        "failed": {"reset": "pending"},
        "dropped": {"reset": "pending"},
    },
    final=("passed", "failed", "dropped"),
)

SOURCE = StateMachine(
    {
        "found": {"set_aside": "invalid", "quarantine": "quarantining"},
        "invalid": {},
        "quarantining": {"moved": "quarantined"},
        "quarantined": {},
    },
    final=("quarantined",),
)

WORKSPACE = StateMachine({"active": {"pause": "paused"}, "paused": {"resume": "active"}})
