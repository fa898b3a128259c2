"""Giving a finished task another attempt."""

from reconciler.plan.world import World
from reconciler.records.task import Task


def reopen(world: World, task: Task, reason: str, note: str = "") -> Task:
    told = [f"Attempt {task.attempt} ended {task.state}: {task.verdict}"] if task.attempts else []
    if task.patch and task.patch.violations:
        told.append("Your earlier work is in place, apart from the changes that broke those rules.")
    told += [f"A note from the person who asked for this attempt:\n\n{note}"] if note else []
    return world.move(
        task,
        "retry",
        reason,
        feedback=world.keep("\n\n".join(told)) if told and task.work.prompt else None,
        closeouts=task.closeouts + 1,
        opened_at=world.now,
        failures=0,
        not_before=0,
        cancelled_by=None,
        patch=task.patch and task.patch.reopened(),
        report=None,
        proof=None,
        message=None,
        outcome=None,
        verdict="",
        settled=False,
        dismissed=False,
    )
