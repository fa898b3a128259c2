"""Every kind of record that the ledger can hold."""

from reconciler.integrations.cokacdir.model import Booking, Relay
from reconciler.integrations.legacy_files.model import Pickup, Timers
from reconciler.model import notice, promise, trigger
from reconciler.model.base import Record
from reconciler.model.pipeline import Gate, Run, Source, Step
from reconciler.model.task import Task
from reconciler.model.usage import Budget, Day
from reconciler.model.workspace import Problem, Sweep, Workspace

KINDS: dict[str, type[Record]] = {
    kind.__name__.lower(): kind
    for kind in (
        *(Workspace, Problem, Source, Run, Gate, Step, Task, Budget, Day),
        *notice.KINDS,
        *trigger.KINDS,
        Sweep,
        *promise.KINDS,
        *(Booking, Relay, Pickup, Timers),
    )
}
