"""Closeout, in its one order: the ledger entry, the collector result, and the marker last."""

from collections.abc import Iterator
from typing import Any

from reconciler.controllers.base import Controller, on_closed
from reconciler.controllers.collector import collector_result, marker
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.world import World
from reconciler.model.effects import Effect
from reconciler.model.task import Task
from reconciler.model.task_effects import Collect, Mark


def _collection(task: Task) -> Collect:
    return Collect(key=task.key, task=task, result=collector_result(task))


def _effects_of_result(world: World, task: Task) -> Iterator[Effect]:
    yield _collection(task)


def _collect(world: World, task: Task) -> None:
    if task.parent or world.receipt(task.key):
        world.transition(task, "collect", "nothing to publish" if task.parent else "the collector result is written")


def _effects_of_marker(world: World, task: Task) -> Iterator[Effect]:
    yield Mark(key=task.key, collect=_collection(task), markers=_markers(world, task))


def _markers(world: World, task: Task) -> dict[str, dict[str, Any]]:
    content = marker(world, task)
    if task.outcome == "done":
        return {".done": content}
    if task.outcome != "escalated":
        return {}
    violations = [{"path": found.path, "rule": found.rule} for found in (task.patch.violations if task.patch else ())]
    found = {".scope-violation.json": {"task_id": task.id, "violations": violations}} if violations else {}
    return found | {".escalate": content}


def _close(world: World, task: Task) -> None:
    if task.outcome and (task.parent or world.receipt(task.key)):
        world.transition(task, task.outcome, task.verdict)


def _announce(world: World, task: Task) -> None:
    if task.parent or (task.cancelled_by and task.state == "cancelled"):
        return
    failure = task.attempts[-1].failure if task.attempts else None
    topic = {"done": "completion", "escalated": "escalation", "quarantined": "quarantine"}.get(task.state, "failure")
    if topic == "failure" and failure and failure.cause == "timeout":
        topic = "timeout"
    notify(world, topic, task.id, f"{task.id} ({task.team}) {task.state}: {task.verdict}")


CONTROLLERS = (
    Controller(Task, ("ledgered",), _collect, _effects_of_result),
    Controller(Task, ("collected",), _close, _effects_of_marker),
)
ANNOUNCE = (on_closed(_announce),)
