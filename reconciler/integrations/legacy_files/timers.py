"""Work that older scripts started: it keeps its team busy, and its tokens count toward the day."""

from datetime import datetime, time

from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import duration, one_line
from reconciler.config.values import replace
from reconciler.core.controller import each_pass
from reconciler.core.notices import notify
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.integrations.legacy_files.model import ReadTimers, Timer, Timers
from reconciler.tasks.controllers.budgets import charge_day, estimate
from reconciler.tasks.controllers.clock import local_time, zone
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.usage import Usage

_ID = "task-timers"
_ESTIMATE_STEP_S = 30  # Running estimates grow together and in steps, since each is a commit.
_NAMED_MAX = 10


def timer_team(world: World, task_id: str) -> str | None:
    """The team of a task that we did not dispatch."""
    timer = world.query(ReadTimers()).timers.get(task_id)
    return timer.team if timer else None


def _keep_teams_busy(world: World) -> None:
    running = [(task_id, timer) for task_id, timer in running_outside(world).items() if not is_overdue(world, timer)]
    busy = {timer.team: f"task-timers.json shows it running {one_line(name, 80)}" for name, timer in reversed(running)}
    world.update(world.workspace, busy_elsewhere=busy)


def known_timers(world: World) -> Timers:
    return world.records.get(Timers, _ID) or Timers(id=_ID)


def running_outside(world: World) -> dict[str, Timer]:
    file, known = world.query(ReadTimers()), known_timers(world).running
    if file.unreadable:
        return known
    return {
        task_id: replace(timer, started_at=_start(world, task_id, timer) or world.now, ended_at=None)
        for task_id, timer in file.timers.items()
        if timer.running and not _is_ours(world, task_id)
    }


def _is_ours(world: World, task_id: str) -> bool:
    try:
        return not id_problem(task_id) and world.find(Task, task_id) is not None
    except Refused:  # Its record is damaged, so it has one.
        return True


def _start(world: World, task_id: str, timer: Timer) -> float | None:
    known = known_timers(world).running.get(task_id)
    return timer.started_at or (known.started_at if known else None)


def _max_age_s(world: World) -> float:
    return world.settings.pickup.timer_max_age_minutes * 60


def is_overdue(world: World, timer: Timer) -> bool:
    return world.due((timer.started_at or world.now) + _max_age_s(world))


def _follow(world: World) -> None:
    file, known = world.query(ReadTimers()), known_timers(world)
    if not (file.timers or file.problem or known.created_seq):
        return
    running = running_outside(world)
    overdue = [task_id for task_id, timer in running.items() if is_overdue(world, timer)]
    if new := [task_id for task_id in overdue if task_id not in known.overdue]:
        named = ", ".join(f"{task_id} ({running[task_id].team})" for task_id in new[:_NAMED_MAX])
        named += f" and {len(new) - _NAMED_MAX} more" if len(new) > _NAMED_MAX else ""
        text = f"task-timers.json has shown {named} as running for over {duration(_max_age_s(world))}, with no marker"
        notify(world, "warning", new[0] if len(new) == 1 else _ID, f"{text}. That no longer keeps a team busy")
    problem = known.problem if file.fresh else file.problem
    if problem and not known.problem:
        notify(world, "warning", _ID, f"task-timers.json {problem}. `reconcile doctor` says what it should hold")
    day = local_time(world, world.now).date().isoformat()
    charged = _charge(world, running, known.charged if known.day == day else {})
    known = known if known.created_seq else world.create(known)
    world.update(known, running=running, overdue=tuple(overdue), day=day, charged=charged, problem=problem)


def _charge(world: World, running: dict[str, Timer], before: dict[str, int]) -> dict[str, int]:
    """Bring each task's estimate up to the part of today for which it has run."""
    midnight = datetime.combine(local_time(world, world.now).date(), time(), zone(world)).timestamp()
    charged = dict(before)
    for task_id, timer in (world.query(ReadTimers()).timers | running).items():
        start = _start(world, task_id, timer)
        end = world.now // _ESTIMATE_STEP_S * _ESTIMATE_STEP_S if task_id in running else timer.ended_at
        if not (start and end and end > midnight):
            continue
        tokens = estimate(world, min(end, world.now, start + _max_age_s(world)) - max(start, midnight)).tokens
        if (added := tokens - charged.get(task_id, 0)) > 0 and not _is_ours(world, task_id):
            charge_day(world, Usage(tokens=added, estimated=added, unpriced=added), one_line(timer.team, 64))
            charged[task_id] = tokens
    return charged


CONTROLLERS = (each_pass(_follow), each_pass(_keep_teams_busy))
