"""Reads back a collector result that we wrote."""

import os
from datetime import datetime

import msgspec

from reconciler.core.reason import Reason
from reconciler.files import read_tail
from reconciler.merge.model.change import OnBranch
from reconciler.store.context import Context
from reconciler.store.migrations import upgrade_reason
from reconciler.tasks.model.effects import Closeout, LastCloseout
from reconciler.tasks.model.task import OUTCOMES, TaskState

_BYTES_MAX = 1024 * 1024


class _Dedupe(msgspec.Struct):
    key: str


class _CollectorResult(msgspec.Struct):
    outcome: TaskState
    reason: str
    dedupe: _Dedupe
    ts_kst: datetime
    runner_version: str
    why: Reason | None = None
    dispatch: str | None = None
    delivered: OnBranch | None = None
    saved: OnBranch | None = None
    merge_sha: str | None = None


def last_closeout(context: Context, query: LastCloseout) -> Closeout | None:
    path = f"{context.layout.events}/{query.key}.collector_result.json"
    if not os.access(path, os.F_OK):
        return None
    try:
        result = msgspec.json.decode(read_tail(path, _BYTES_MAX), type=_CollectorResult)
        number = int(result.dedupe.key.removeprefix(f"{query.key}#"))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None  # It is somebody else's.
    if result.outcome not in OUTCOMES:
        return None
    return Closeout(
        number=number,
        state=result.outcome,
        reason=result.why or upgrade_reason(result.reason),
        at=result.ts_kst.timestamp(),
        dispatch=result.dispatch,
        delivered=result.delivered,
        saved=result.saved,
        merge_sha=result.merge_sha,
        message=read_tail(context.layout.reports / f"{query.key}.md", _BYTES_MAX),
    )
