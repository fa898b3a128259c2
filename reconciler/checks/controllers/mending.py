"""Gives a change's agent one try at the findings that it can mend, at no cost in attempts.

The change has passed its checks by then, and is kept as the task's `EarlierChange`. If the try fails in any way, that
is restored, so being told of a finding never costs a task its work.
"""

from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.core.world import World
from reconciler.merge.model.change import Change
from reconciler.tasks.controllers.lifecycle import requeue
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import EarlierChange


def send_to_mend(world: World, change: Change) -> None:
    task, findings = task_of(world, change), [finding for finding in change.findings if finding.mendable]
    if change.saved is None:
        raise ValueError("it has no saved work to fall back on")
    listed = "".join(f"- {finding}\n" for finding in findings)
    feedback = (
        f"Your change has passed its checks, and your work is in place. A reviewer would object to this:\n\n{listed}\n"
        "Mend what you can, and change nothing else. If something is there on purpose, leave it and say why."
    )
    failure = Failure(cause=Cause.FINDINGS, detail=one_line("; ".join(map(str, findings)), 400))
    earlier_change = EarlierChange(
        commit=change.saved.commit, report=task.round.report, message=task.round.message, accounts=task.accounts
    )
    task = world.update(task, round=replace(task.round, told_of_findings=True, earlier_change=earlier_change))
    requeue(world, task, failure, failure.reason.noting("that spends no attempt"), feedback)


def drop_earlier_change(world: World, change: Change) -> None:
    """Let go of the earlier change, now that the mended one has passed the checks too."""
    task = task_of(world, change)
    if task.round.earlier_change:
        world.update(task, round=replace(task.round, earlier_change=None))
