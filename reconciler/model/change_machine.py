"""The rows of the task machine that take a change from its clone to the branch.

A state that owes a job has the trigger `again`, for when that job was killed. `landing`, `probing` and `reverting`
cannot be stopped: a cancel waits for them, so that no landing is left half done.
"""

from reconciler.model.machine import Rows

_END = {"end": "ledgered", "shelve": "shelving"}
_BACK = {"requeue": "queued"}
_BLOCK = {"block": "blocked"}
_STOP = {"stop": "stopping"}
_CLEAR = {"review": "reviewing", "ask": "awaiting_approval", "publish": "publishing"}

LANDING: Rows = {
    "checking": {"again": "checking", "line_up": "in_line", **_BLOCK, **_BACK, **_END},
    "in_line": {"integrate": "integrating", "land": "landing", "revert": "reverting", **_END},
    "integrating": {
        "again": "integrating",
        "verify": "verifying",
        "land": "landing",
        "probe": "probing",
        **_CLEAR,
        **_BLOCK,
        **_BACK,
        **_STOP,
        **_END,
    },
    "verifying": {"again": "verifying", "land": "landing", **_CLEAR, **_BLOCK, **_BACK, **_STOP, **_END},
    "reviewing": {"line_up": "in_line", "ask": "awaiting_approval", "publish": "publishing", **_BACK, **_END},
    "awaiting_approval": {"line_up": "in_line", **_END},
    "landing": {"again": "landing", "integrate": "integrating", "probe": "probing", **_BLOCK, **_END},
    "blocked": {"line_up": "in_line", "check": "checking", **_END},
    "probing": {"again": "probing", "revert": "reverting", **_END},
    "reverting": {"again": "reverting", **_BLOCK, **_END},
    "publishing": {"again": "publishing", "propose": "proposing", "wait": "awaiting_merge", **_BLOCK, **_STOP, **_END},
    "proposing": {"wait": "awaiting_merge", **_STOP, **_END},
    "awaiting_merge": _END,
    "shelving": {"again": "shelving", "end": "ledgered"},
}

HOLDING_THE_TURN = ("integrating", "verifying", "landing", "probing", "reverting")
"""One task at a time is in these states."""

UNMERGED = tuple(state for state in LANDING if state not in ("probing", "reverting", "shelving"))
