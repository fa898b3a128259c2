"""What the pages about the whole workspace show. Each function gives its template's values."""

from collections import Counter
from datetime import datetime, time
from functools import partial
from itertools import islice

from reconciler.api.views import Json, Views
from reconciler.config.team_rules import unenforced_commands, why_unenforced
from reconciler.core.world import World
from reconciler.engine.health import is_ticking, read_health
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.people.controllers.attention import needs_you
from reconciler.people.controllers.explain import explain, subject
from reconciler.people.controllers.fingerprints import fingerprint_of
from reconciler.people.controllers.promises import open_promises
from reconciler.people.handlers.recap import make_recap
from reconciler.people.model.input_request import approval_fingerprint
from reconciler.people.model.messaging import MakeRecap
from reconciler.pipelines.model.run import Run, Step, StepState
from reconciler.store import history
from reconciler.tasks.controllers.clock import local_time, zone
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.task import Task, TaskState, TaskView
from reconciler.tasks.model.usage import Day
from reconciler.web import chart
from reconciler.web.incidents import INCIDENT_KINDS, IncidentLog

ROWS_MAX = 100
_QUEUED_SHOWN = 5
_NIGHT_S = 24 * 3600


def _under_way(world: World) -> list[TaskView]:
    states = (state for state in Task.machine.open if state is not TaskState.QUEUED)
    return list(map(partial(task_view, world), world.records.of(Task, *states)))


def frame(views: Views) -> Json:
    """What every page has."""
    world, health = views.world, read_health(views.context.layout)
    load, needs, promises = Load(world), needs_you(world), open_promises(world)
    return {
        "workspace": views.context.layout.root.name,
        "now": world.now,
        "zone": zone(world),
        "paused": world.paused,
        "pause_key": world.workspace.key,
        "last_tick": health and health.last_tick.timestamp(),
        "ticking": is_ticking(health, world.now),
        "needs": {need.id: need for need in needs},
        "promises": promises,
        "needing": len(needs) + len(promises),
        "rows_max": ROWS_MAX,
        "explain": partial(explain, world, load=load),
        "fingerprint": approval_fingerprint,
        "lasting_fingerprint": partial(fingerprint_of, world),
    }


def speaker_of(world: World, step: Step) -> Step | TaskView:
    """While a step runs, its task has more to say."""
    task = world.records.get(Task, step.id) if step.state is StepState.RUNNING else None
    return task_view(world, task) if task else step


def overview(reconciler: Reconciler, views: Views) -> Json:
    world, records = views.world, views.world.records
    standing = {need.id for need in needs_you(world)}
    moving = [task for task in _under_way(world) if task.id not in standing]
    queued = records.of(Task, TaskState.QUEUED)
    tasks = [*moving[:ROWS_MAX], *map(partial(task_view, world), queued[:_QUEUED_SHOWN])]
    night = MakeRecap(key="", since=world.now - _NIGHT_S, until=world.now, items_max=ROWS_MAX)
    runs = records.of(Run, *Run.machine.open)
    return {
        "problems": views.problems(),
        "runs": [
            (run, Counter(speaker_of(world, step).state for step in records.of(Step, run=run.id)))
            for run in runs[:ROWS_MAX]
        ],
        "runs_left_out": len(runs[ROWS_MAX:]),
        "tasks": tasks,
        "tasks_left_out": len(moving) + len(queued) - len(tasks),
        "teams": world.settings.teams,
        "busy": Counter(attempt.team for attempt in records.of(Attempt)),
        "queued": Counter(task.team for task in queued),
        "resting": {name: rest for name, rest in world.workspace.resting.items() if rest.until > world.now},
        "tokens": views.tokens(),
        "recap": make_recap(views.context, night),
    }


def enforces_commands(world: World, task: TaskView) -> bool:
    """Whether its `commands` are more than words in the prompt. A queued task may yet go to a team's fallback."""
    if task.attempts and task.state != TaskState.QUEUED:
        return why_unenforced(task.last_attempt.settings) is None
    return not any(unenforced_commands(task.team, world.settings))


def permissions(incident_log: IncidentLog, _: Reconciler, views: Views) -> Json:
    world = views.world
    holding: dict[str, list[TaskView]] = {name: [] for name in world.settings.teams}
    for task in (*_under_way(world), *map(partial(task_view, world), world.records.of(Task, TaskState.QUEUED))):
        holding.setdefault(task.team, []).append(task)
    days = {day: Counter[str]() for day in chart.last_days(local_time(world, world.now).date())}
    start = datetime.combine(min(days), time(), zone(world)).timestamp()
    incidents, complete = incident_log.since(views.context.layout, start)
    for incident in incidents:
        days.get(local_time(world, incident.at).date(), days[max(days)])[incident.kind] += 1
    return {
        "teams": world.settings.teams,
        "holding": holding,
        "enforces_commands": partial(enforces_commands, world),
        "incidents": incidents,
        "complete": complete,
        "totals": {kind: sum(incident.kind == kind for incident in incidents) for kind in INCIDENT_KINDS},
        "chart": chart.stack(days, list(INCIDENT_KINDS)),
    }


def tokens(_: Reconciler, views: Views) -> Json:
    world = views.world
    dates = chart.last_days(local_time(world, world.now).date())
    days = {date: world.find(Day, date.isoformat()) or Day(id=date.isoformat()) for date in dates}
    by_day = {date: {team: usage.tokens for team, usage in day.by_team.items()} for date, day in days.items()}
    totals = sum(map(Counter[str], by_day.values()), Counter[str]())
    names = [name for name, _ in totals.most_common()]
    return {
        "tokens": views.tokens(),
        "chart": chart.stack({date: +Counter(teams) for date, teams in by_day.items()}, names),
        "totals": totals,
        "days": [(date, day) for date, day in reversed(days.items()) if day.usage.tokens],
    }


def plan(reconciler: Reconciler, _: Views) -> Json:
    """With broken settings the dry run gives only their error, and so does this."""
    actions = () if reconciler.settings_error else reconciler.preview().actions
    return {"actions": actions, "errors": reconciler.complaints, "refused": bool(reconciler.settings_error)}


def activity(_: Reconciler, views: Views) -> Json:
    notices = list(islice(history.notices(views.context.layout), ROWS_MAX))
    return {
        "notices": notices,
        "linked": {notice.subject for notice in notices if _has_page(views.world, notice.subject)},
    }


def _has_page(world: World, name: str) -> bool:
    """A notice may also be about a team, a day or a file."""
    try:
        return bool(subject(world, name))
    except Refused:
        return False
