"""Looks up what ended in some time."""

from itertools import takewhile

from reconciler.checks.model.results import LEVELS
from reconciler.checks.model.wording import change_evidence, distrust
from reconciler.config.guards.text import one_line
from reconciler.config.repositories import label_of
from reconciler.core.reason import NO_REASON, Reason
from reconciler.errors import Refused
from reconciler.people.controllers.attention import checks_of
from reconciler.people.model.dealings import Reversal
from reconciler.people.model.messaging import MakeRecap, Recap, RecapItem, RecapSection
from reconciler.pipelines.model.run import Run
from reconciler.store.context import Context
from reconciler.store.store import Store
from reconciler.store.summaries import Summary, landed_as
from reconciler.tasks.controllers.dependencies import standing_reversal
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import TaskView, view_of

_BAD_ENDINGS = (TaskState.FAILED, TaskState.ESCALATED, TaskState.QUARANTINED)


def make_recap(context: Context, job: MakeRecap) -> Recap:
    """Work counts by where it stands now, so a failure that has been retried is not among the failures."""
    store = context.store
    store.refresh()
    landed: list[Summary] = []
    failed: list[Summary] = []
    rejected: list[Summary] = []
    cancelled: list[Summary] = []
    others_done = 0
    for summary in takewhile(lambda summary: summary.since > job.since, store.summaries()):
        if summary.is_review or summary.since > job.until:
            continue
        if summary.landed:
            landed.append(summary)
        elif summary.state in _BAD_ENDINGS:
            (rejected if summary.rejected else failed).append(summary)
        elif summary.state == TaskState.CANCELLED:
            cancelled.append(summary)
        elif summary.state == TaskState.DONE and not summary.is_planner:
            others_done += 1

    def section(newest_first: list[Summary]) -> RecapSection:
        items = (_item(store, *_look_up(store, summary)) for summary in reversed(newest_first[: job.items_max]))
        return RecapSection(items=tuple(items), total=len(newest_first))

    commits = [_look_up(store, summary) for summary in reversed(landed)]
    reverts = {summary.id for summary, task, _ in commits if task and task.reverts}
    ranked = sorted((found for found in commits if found[0].id not in reverts), key=lambda found: _distrust(found[1]))
    passes = [task.passed for _, task, _ in ranked if task and task.passed]
    by_all = tuple(each for each in passes[0] if all(each in other for other in passes)) if passes else ()
    weakest = tuple(_item(store, *found, besides=by_all) for found in ranked[: job.items_max])
    return Recap(
        landed=RecapSection(items=weakest, total=len(ranked)),
        failed=section(_each_once(failed)),
        rejected=section(rejected),
        cancelled=section(_each_once(cancelled)),
        reverts=section([summary for summary in landed if summary.id in reverts]),
        others_done=others_done,
        passed_by_all=by_all,
    )


def _each_once(ended: list[Summary]) -> list[Summary]:
    """A run that has ended at a step says only what that step's task says, so it is left out."""
    runs = {summary.id[:at] for summary in ended for at, sign in enumerate(summary.id) if sign == "."}
    return [summary for summary in ended if summary.kind != "run" or summary.id not in runs]


def _distrust(task: TaskView | None) -> tuple[int, ...]:
    """Work that a person has done some other way needs no look, so it comes last."""
    if task and task.resolution:
        return (len(LEVELS),)
    return distrust(task.change) if task and task.change else ()


def _look_up(store: Store, summary: Summary) -> tuple[Summary, TaskView | None, Reason]:
    """The summary with its task, unless it is a run's or its record is damaged, and the reason."""
    try:
        record = store.find(Run, summary.id) if summary.kind == "run" else store.find(Task, summary.id)
    except Refused as damage:
        return summary, None, Reason(detail=str(damage))
    return summary, view_of(record) if isinstance(record, Task) else None, record.reason if record else NO_REASON


def _item(
    store: Store, summary: Summary, task: TaskView | None, reason: Reason, besides: tuple[str, ...] = ()
) -> RecapItem:
    if task is None:
        title = f"Run of {summary.title}" if summary.kind == "run" else summary.title
        return RecapItem(id=summary.id, title=title, state=summary.state, at=summary.since, reason=reason)
    return RecapItem(
        id=task.id,
        repository=label_of(store.layout.settings, task.spec.repository) if task.spec.scope else None,
        title=task.title,
        state=task.state,
        at=task.since,
        reason=reason,
        commit=landed_as(task),
        summary=one_line(task.summary, 1000),
        change=None if task.resolution else change_evidence(task.change),
        checks="" if task.resolution else checks_of(task),
        own_checks="" if task.resolution else checks_of(task, besides),
        usage=task.usage,
        reverted=_reversal(store, task),
    )


def _reversal(store: Store, task: TaskView) -> Reversal | None:
    try:
        return standing_reversal(task, lambda name: store.find(Task, name))
    except Refused:  # The record of its revert is damaged, which `status` tells of.
        return task.reverted
