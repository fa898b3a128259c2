"""Reads from the ledger what ended in some time."""

from itertools import takewhile

from reconciler.model.messaging import MakeRecap, Recap, RecapItem
from reconciler.model.pipeline import Run
from reconciler.model.task import Task, TaskState, TaskView, view_of
from reconciler.store import history
from reconciler.workspace.context import Context


def _landed_as(task: TaskView) -> str | None:
    stays_on_branch = task.spec.scope and task.spec.scope.merge_policy == "none"
    return None if stays_on_branch else task.commit


def make_recap(context: Context, job: MakeRecap) -> Recap:
    """Work that was retried counts by how it ended last."""
    endings: dict[str, Task | Run] = {}
    for entry in takewhile(lambda entry: entry.at > job.since, history.entries(context.layout, newest_first=True)):
        for record in reversed(entry.records) if entry.at <= job.until else ():
            if isinstance(record, Task | Run) and record.final and record.transition_commit == entry.commit:
                endings.setdefault(record.id, record)
    landed: list[RecapItem] = []
    failed: list[RecapItem] = []
    others_done = 0
    for record in reversed(endings.values()):
        task = view_of(record) if isinstance(record, Task) else None
        if task and task.review_of:
            continue
        title, commit = (task.title, _landed_as(task)) if task else ("", None)
        if record.state in (TaskState.FAILED, TaskState.ESCALATED, TaskState.QUARANTINED):
            failed.append(RecapItem(id=record.id, title=title, reason=f"{record.state}, {record.reason}"))
        elif record.state == TaskState.DONE and commit:
            landed.append(RecapItem(id=record.id, title=title, reason=record.reason, commit=commit))
        elif record.state == TaskState.DONE:
            others_done += 1
    return Recap(landed=tuple(landed), failed=tuple(failed), others_done=others_done)
