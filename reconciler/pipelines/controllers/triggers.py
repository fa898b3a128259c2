"""Keeps a cursor for each trigger, and sets it off on its schedule or by an event."""

from datetime import UTC, datetime

from reconciler.config.catalog import PipelineFile
from reconciler.config.compiled import Trigger
from reconciler.config.values import replace
from reconciler.config.zones import zone_named
from reconciler.core.controller import Controller, each_pass
from reconciler.core.notices import notify
from reconciler.core.record import Constant
from reconciler.core.world import World
from reconciler.pipelines.controllers import firings
from reconciler.pipelines.model.trigger import Cursor, Event, EventState, Marker, NewMarkers, SavedAt, TeamOfOutsideTask
from reconciler.tasks.model.task import Task, TaskState

_CORRECTION_S = 3 * 3600
"""As in cron, a clock that goes back further than this was wrong before, and schedules go by the new time."""
_REFUSALS_TOLD = 10


def zone_of(world: World, rule: Trigger) -> str:
    return rule.timezone or world.settings.timezone


def _cursor_id(world: World, file: PipelineFile, rule: Trigger) -> str:
    return f"{file.id} {rule.event}" if rule.event else f"{file.id} {rule.schedule} {zone_of(world, rule)}"


def _follow_files(world: World) -> None:
    wanted = {
        _cursor_id(world, file, rule): (file, rule) for file in world.spec.files if file.valid for rule in file.triggers
    }
    # A file that is broken for a while keeps its triggers, so that a typo loses no event.
    broken = {file.file for file in world.spec.files if not file.valid}
    for cursor in world.records.of(Cursor):
        if cursor.id not in wanted and cursor.file not in broken:
            world.archive(cursor)
    for cursor_id, (file, rule) in wanted.items():
        rule = replace(rule, timezone=zone_of(world, rule)) if rule.schedule else rule
        if cursor := world.records.get(Cursor, cursor_id):
            world.update(cursor, file=file.file, rule=rule)
        else:
            saved_at = world.query(SavedAt(key=file.file)) if rule.event else None
            after = min(world.now, saved_at or world.now)
            cursor = Cursor(id=cursor_id, pipeline=file.id, file=file.file, rule=rule, after=after)
            world.create(replace(cursor, next_at=next_firing_of(world, rule, world.now)))


def next_firing_of(world: World, rule: Trigger, after: float) -> float | None:
    if rule.schedule is None:
        return None
    from reconciler.config.cron import next_firing

    return next_firing(rule.schedule, zone_of(world, rule), after)


def _follow_schedule(world: World, cursor: Cursor) -> None:
    rule = cursor.rule
    if rule.schedule is None or cursor.next_at is None:
        return
    if world.due(cursor.next_at):
        from reconciler.config.cron import latest_firing

        at = latest_firing(rule.schedule, zone_of(world, rule), cursor.next_at, world.now)
        when = datetime.fromtimestamp(at, zone_named(zone_of(world, rule))).isoformat(timespec="minutes")
        firings.fire(
            world, cursor, at, f"schedule '{rule.schedule}' at {when}", name=f"{datetime.fromtimestamp(at, UTC):%FT%RZ}"
        )
    elif cursor.after <= world.now + _CORRECTION_S:
        return
    world.update(cursor, after=world.now, next_at=next_firing_of(world, rule, world.now))


def _fire_for_event(world: World, task_id: str, at: float | None = None, own_pipeline: str | None = None) -> None:
    """A pipeline gets one run for an event, however many of its globs match."""
    fired = {own_pipeline}
    for cursor in world.records.of(Cursor):
        if cursor.rule.event and cursor.pipeline not in fired and (at is None or at > cursor.after):
            from wcmatch.fnmatch import BRACE, fnmatch

            if fnmatch(f"{task_id}.done", cursor.rule.event, flags=BRACE):
                fired.add(cursor.pipeline)
                firings.fire(world, cursor, world.now, f"event {task_id}.done", name=task_id, event=task_id)


def fire_own_marker(world: World, task: Task) -> None:
    """A consequence of closeout."""
    if task.state is TaskState.DONE:
        _fire_for_event(world, task.id, own_pipeline=task.pipeline)


def _take_other_markers(world: World) -> None:
    arrivals = world.query(NewMarkers(since=world.workspace.created_at))
    if arrivals.again_in_s is not None:
        world.wake(world.now + arrivals.again_in_s, "work")
    refusals: list[str] = []
    for marker in arrivals.markers:
        event = world.create(Event(id=marker.id))
        if marker.problem:
            refusals.append(f"{marker.name} was refused as an event: {marker.problem}")
            world.archive(world.transition(event, EventState.REFUSED, refusals[-1]))
        else:
            world.archive(world.transition(event, EventState.CONSUMED, f"{marker.name} appeared"))
            _fire_for_event(world, marker.id, marker.at)
            _announce(world, marker)
    if refusals:
        more = [f"and {len(refusals) - _REFUSALS_TOLD:,} more"] if len(refusals) > _REFUSALS_TOLD else []
        notify(world, "warning", "events", "\n".join(refusals[:_REFUSALS_TOLD] + more))


def _announce(world: World, marker: Marker) -> None:
    if not marker.notified:
        name = world.query(TeamOfOutsideTask(key=marker.id)) or marker.team
        team, summary = name and f" ({name})", marker.summary and f": {marker.summary}"
        notify(world, "completion", marker.id, f"{marker.id}{team} done{summary}")


CONTROLLERS = (
    each_pass(_follow_files),
    Controller(Cursor, (Constant.OPEN,), _follow_schedule),
    each_pass(_take_other_markers),
    *firings.CONTROLLERS,
)
