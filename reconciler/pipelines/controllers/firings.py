"""Turns a trigger that has gone off into a run: now, later, or with a reason why not."""

from reconciler.config.guards.text import count, duration
from reconciler.core.controller import Controller
from reconciler.core.notices import notify
from reconciler.core.reason import Reason, as_reason
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.pipelines.controllers.runs import create_run
from reconciler.pipelines.model.run import Run
from reconciler.pipelines.model.trigger import Cursor, Firing, FiringState
from reconciler.tasks.controllers.budgets import today
from reconciler.tasks.controllers.clock import next_midnight
from reconciler.tasks.controllers.holds import standstill

ON_TIME_S = 150
"""With `catch_up: none`, how late a tick may be."""
WAITING_MAX = 1000


def fire(world: World, cursor: Cursor, at: float, cause: str, *, name: str, event: str = "") -> None:
    firing = Firing(id=f"{cursor.pipeline}@{name}", cursor=cursor.id, cause=cause, at=at, event=event)
    if not event:
        for earlier in world.records.of(Firing, FiringState.WAITING):
            if earlier.cursor == cursor.id:
                _skip(world, earlier, f"{cause} takes its place")
    # Two schedules of one pipeline may name the same minute.
    if not world.records.get(Firing, firing.id):
        world.create(firing)


def _skip(world: World, firing: Firing, reason: str) -> None:
    world.archive(world.transition(firing, FiringState.SKIPPED, reason))


def _tell_once(world: World, cursor: Cursor, text: str) -> None:
    if cursor.complaint != text:
        world.update(cursor, complaint=text)
        notify(world, "problem", cursor.pipeline, text)


def _open_run(world: World, cursor: Cursor) -> Run | None:
    return next((run for run in world.records.of(Run, *Run.machine.open) if run.pipeline == cursor.pipeline), None)


def _reason_to_skip(world: World, firing: Firing, cursor: Cursor) -> str | None:
    rule, late_s = cursor.rule, world.now - firing.at
    # One that was on time, and is queued behind a run, was not missed.
    queued = firing.state is FiringState.WAITING and rule.overlap == "queue"
    if rule.schedule and rule.catch_up == "none" and late_s > ON_TIME_S and not queued:
        return f"it was missed by {duration(late_s)} (catch_up: none)"
    if (rule.overlap == "skip" or (rule.schedule and not rule.overlap)) and (run := _open_run(world, cursor)):
        return f"{run.id} has not ended (overlap: skip)"
    return None


def _reason_to_wait(world: World, cursor: Cursor) -> Reason | str | None:
    if standstill(world):
        return standstill(world)
    if not any(file.id == cursor.pipeline and file.valid for file in world.spec.files):
        return f"waits until {cursor.file} is valid again"
    if cursor.rule.overlap == "queue" and _open_run(world, cursor):
        return f"waits for the run of {cursor.pipeline} before it to end (overlap: queue)"
    day, limit = today(world), world.settings.limits.pipeline_starts_per_day
    if day.starts < limit:
        return None
    world.wake(next_midnight(world))
    reason = f"waits for the next day: {day.id} has had its {count(limit, 'start')} (limits.pipeline_starts_per_day)"
    _tell_once(world, cursor, f"A triggered run of {cursor.pipeline} {reason}")
    return reason


def _decide(world: World, firing: Firing) -> None:
    cursor = world.records.get(Cursor, firing.cursor)
    if cursor is None:
        _skip(world, firing, "its trigger was removed")
    elif reason := _reason_to_skip(world, firing, cursor):
        _skip(world, firing, reason)
    elif reason := _reason_to_wait(world, cursor):
        _wait(world, firing, as_reason(reason))
    else:
        _start(world, firing, cursor)


def _wait(world: World, firing: Firing, reason: Reason) -> None:
    if (
        firing.state is FiringState.DUE
        and firing.event
        and world.records.count(Firing, FiringState.WAITING) >= WAITING_MAX
    ):
        _skip(world, firing, f"{WAITING_MAX:,} triggered runs are waiting already")
        cursor = world.records.need(Cursor, firing.cursor)
        if not cursor.overflowed:
            world.update(cursor, overflowed=True)
            text = f"Events start no run of {cursor.pipeline} while {WAITING_MAX:,} triggered runs wait. Each {reason}"
            notify(world, "problem", cursor.pipeline, text)
    elif reason != firing.reason:
        world.transition(firing, FiringState.WAITING, reason)


def _start(world: World, firing: Firing, cursor: Cursor) -> None:
    try:
        run = create_run(world, world.spec.pipeline(cursor.pipeline).compiled(), firing.cause, event=firing.event)
    except Refused as refusal:
        _skip(world, firing, str(refusal))
        _tell_once(world, cursor, str(refusal))
    else:
        # The run's own first move says why it began, so only the end of a wait is worth showing.
        world.archive(
            world.transition(
                firing, FiringState.STARTED, f"it is {run.id}" if firing.state is FiringState.WAITING else ""
            )
        )
        world.update(cursor, complaint="", overflowed=False)


CONTROLLERS = (Controller(Firing, Firing.machine.open, _decide),)
