"""Every kind of record that the ledger can hold."""

from reconciler.records import notice, outside, promise, retention, trigger
from reconciler.records.base import Record
from reconciler.records.pipeline import Gate, Run, Source, Step
from reconciler.records.task import Task
from reconciler.records.usage import Budget, Day
from reconciler.records.workspace import Problem, Workspace

KINDS: dict[str, type[Record]] = {
    kind.__name__.lower(): kind
    for kind in (
        *(Workspace, Problem, Source, Run, Gate, Step, Task, Budget, Day),
        *notice.KINDS,
        *trigger.KINDS,
        *retention.KINDS,
        *promise.KINDS,
        *outside.KINDS,
    )
}
