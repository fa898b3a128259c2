"""Whether we understand `task-timers.json`, and how its work compares with ours."""

from collections.abc import Iterator

from reconciler.cli.doctor import Diagnosis
from reconciler.controllers.budgets import today
from reconciler.engine.reconciler import Reconciler
from reconciler.guards.text import count, one_line
from reconciler.integrations.legacy_files.model import ReadTimers
from reconciler.integrations.legacy_files.timers import is_overdue, known_timers, running_outside

_NAME = "task-timers"
_SHAPE = (
    "task-timers.json should hold a mapping by task id, or a list with `task_id`, alone or under `tasks`. "
    "Each entry needs `team_id` and `status`, and may have `start_time` and `end_time`"
)


def check(reconciler: Reconciler) -> Iterator[Diagnosis]:
    if not reconciler.context.layout.task_timers.exists():
        return
    world = reconciler.look()
    file = world.query(ReadTimers())
    if file.problem:
        yield Diagnosis(_NAME, "warning", f"task-timers.json {file.problem}", _SHAPE)
    if file.problem and not file.timers:
        return
    running, known, day = running_outside(world), known_timers(world), today(world)
    outside = sum(known.charged.values()) if known.day == day.id else 0
    detail = (
        f"task-timers.json has {count(len(file.timers), 'task')}, {len(running)} running. Of the "
        f"{day.usage.tokens:,} tokens counted today, {outside:,} are an estimate for that work, and "
        f"{day.usage.tokens - outside:,} are from our own tasks"
    )
    yield Diagnosis(_NAME, "ok", detail)
    if overdue := [task_id for task_id, timer in running.items() if is_overdue(world, timer)]:
        detail = f"running for longer than pickup.timer_max_age_minutes: {one_line(', '.join(overdue))}"
        yield Diagnosis(_NAME, "warning", detail, "end these timers, or raise the setting if the work is real")
    if strangers := sorted({timer.team for timer in running.values()} - world.settings.teams.keys()):
        detail = f"running work keeps no team of ours busy, since none is named {one_line(', '.join(strangers))}"
        yield Diagnosis(_NAME, "warning", detail, "if it is one of ours, name it in reconciler.yaml as `team_id` does")
