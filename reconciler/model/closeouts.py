"""What the world remembers of a task, for a ledger that has been put back to an earlier time."""

from reconciler.model.change import OnBranch
from reconciler.model.effects import Query
from reconciler.model.reason import Reason
from reconciler.model.task import TaskState
from reconciler.spec.compiled import digest
from reconciler.spec.values import Value


def dispatch_id(task_id: str, dispatched_at: float) -> str:
    """Tells a task from one of the same id in another workspace, or in an earlier life of this one."""
    return digest(f"{task_id} {dispatched_at!r}")[:16]


class Closeout(Value, frozen=True, kw_only=True):
    number: int
    state: TaskState
    reason: Reason
    at: float
    dispatch: str | None = None
    """Release 0.1 wrote none."""
    delivered: OnBranch | None = None
    saved: OnBranch | None = None
    merge_sha: str | None = None
    """Its own commit, if it has delivered one. A revert needs that."""
    message: str = ""


class LastCloseout(Query[Closeout | None], frozen=True, kw_only=True):
    """What our own collector result says of the task with this id."""
