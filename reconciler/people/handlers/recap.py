"""Looks up what ended in some time."""

from itertools import takewhile

from reconciler.config.guards.text import one_line
from reconciler.core.reason import NO_REASON, Reason
from reconciler.errors import Refused
from reconciler.people.controllers.attention import checks_of
from reconciler.people.model.messaging import MakeRecap, Recap, RecapItem, RecapSection
from reconciler.pipelines.model.run import Run
from reconciler.store.context import Context
from reconciler.store.store import Store
from reconciler.store.summaries import Summary, landed_as
from reconciler.tasks.model.task import Task, TaskState, view_of

_BAD_ENDINGS = (TaskState.FAILED, TaskState.ESCALATED, TaskState.QUARANTINED)


def make_recap(context: Context, job: MakeRecap) -> Recap:
    """Work counts by where it stands now, so a failure that has been retried is not among the failures."""
    store = context.store
    store.refresh()
    landed: list[Summary] = []
    failed: list[Summary] = []
    rejected: list[Summary] = []
    others_done = 0
    for summary in takewhile(lambda summary: summary.since > job.since, store.summaries()):
        if summary.is_review or summary.since > job.until:
            continue
        if summary.landed:
            landed.append(summary)
        elif summary.state in _BAD_ENDINGS:
            (rejected if summary.rejected else failed).append(summary)
        elif summary.state == TaskState.DONE:
            others_done += 1

    # A run that has failed at a step says what that step's task says.
    with_failed_step = {summary.id[:at] for summary in failed for at, sign in enumerate(summary.id) if sign == "."}
    failed = [summary for summary in failed if summary.kind != "run" or summary.id not in with_failed_step]

    def section(newest_first: list[Summary]) -> RecapSection:
        items = (_item(store, summary) for summary in reversed(newest_first[: job.items_max]))
        return RecapSection(items=tuple(items), total=len(newest_first))

    return Recap(landed=section(landed), failed=section(failed), rejected=section(rejected), others_done=others_done)


def _item(store: Store, summary: Summary) -> RecapItem:
    try:
        record = store.find(Run, summary.id) if summary.kind == "run" else store.find(Task, summary.id)
        reason = record.reason if record else NO_REASON
    except Refused as damage:
        record, reason = None, Reason(detail=str(damage))
    if not isinstance(record, Task):
        title = f"Run of {summary.title}" if summary.kind == "run" else summary.title
        return RecapItem(id=summary.id, title=title, state=summary.state, at=summary.since, reason=reason)
    task = view_of(record)
    return RecapItem(
        id=task.id,
        title=task.title,
        state=task.state,
        at=task.since,
        reason=reason,
        commit=landed_as(task),
        summary=one_line(task.summary, 1000),
        size=str(task.change.diffstat or "") if task.change and not task.resolution else "",
        checks="" if task.resolution else checks_of(task),
        usage=task.usage,
        reverted=task.reverted,
    )
