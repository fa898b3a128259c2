"""What the pages about the whole workspace show. Each function gives its template's values."""

from collections import Counter
from datetime import datetime, time
from functools import partial, reduce
from itertools import islice

from reconciler.api.incidents import INCIDENT_KINDS, Incident, IncidentLog
from reconciler.api.permissions import Grant, grants
from reconciler.api.preview import preview
from reconciler.api.views import Json, Views
from reconciler.config.repositories import about, label_of, repositories_in_use
from reconciler.core.world import World
from reconciler.engine.health import is_ticking, read_health
from reconciler.engine.reconciler import Reconciler
from reconciler.errors import Refused
from reconciler.people.controllers.attention import needs_you
from reconciler.people.controllers.explain import explain, subject
from reconciler.people.controllers.fingerprints import fingerprint_of
from reconciler.people.controllers.held_tickets import held_tickets
from reconciler.people.controllers.notifications.digest_text import NIGHT_S, days_since, usage_by_team
from reconciler.people.controllers.promises import open_promises
from reconciler.people.handlers.new_tickets import teams_with_agents
from reconciler.people.handlers.recap import make_recap
from reconciler.people.model.messaging import MakeRecap
from reconciler.pipelines.model.run import Run, Step, StepState
from reconciler.store import history
from reconciler.tasks.controllers.clock import local_time, zone
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.usage import Day, Usage
from reconciler.tasks.model.view import TaskView
from reconciler.web import chart

ROWS_MAX = 100
_QUEUED_SHOWN = 5


def _under_way(world: World) -> list[TaskView]:
    states = (state for state in Task.machine.open if state is not TaskState.QUEUED)
    return list(map(partial(task_view, world), world.records.of(Task, *states)))


def frame(views: Views) -> Json:
    """What every page has."""
    world, health = views.world, read_health(views.context.layout)
    load, needs, promises, held = Load(world), needs_you(world), open_promises(world), held_tickets(world)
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
        "held_back": held,
        "needing": len(needs) + len(promises) + len(held),
        "rows_max": ROWS_MAX,
        "explain": partial(explain, world, load=load),
        "fingerprint": partial(fingerprint_of, world),
    }


def speaker_of(world: World, step: Step) -> Step | TaskView:
    """While a step runs, its task has more to say."""
    task = world.records.get(Task, step.id) if step.state is StepState.RUNNING else None
    return task_view(world, task) if task else step


def state_of(speaker: Step | TaskView) -> str:
    """A planner counts as running while its tasks run, as `show` has it."""
    return speaker.shown_state if isinstance(speaker, Step) else speaker.state


def overview(reconciler: Reconciler, views: Views) -> Json:
    world, records = views.world, views.world.records
    standing = {need.id for need in needs_you(world)}
    moving = [task for task in _under_way(world) if task.id not in standing]
    queued = records.of(Task, TaskState.QUEUED)
    tasks = [*moving[:ROWS_MAX], *map(partial(task_view, world), queued[:_QUEUED_SHOWN])]
    night = MakeRecap(key="", since=world.now - NIGHT_S, until=world.now, items_max=ROWS_MAX)
    runs = records.of(Run, *Run.machine.open)
    return {
        "problems": views.problems(),
        "runs": [
            (run, Counter(state_of(speaker_of(world, step)) for step in records.of(Step, run=run.id)))
            for run in runs[:ROWS_MAX]
        ],
        "runs_left_out": len(runs[ROWS_MAX:]),
        "tasks": tasks,
        "tasks_left_out": len(moving) + len(queued) - len(tasks),
        "teams": world.settings.teams,
        "windows": {each["team"]: each for each in views.windows()},
        "busy": Counter(attempt.team for attempt in records.of(Attempt)),
        "queued": Counter(task.team for task in queued),
        "resting": {name: rest for name, rest in world.workspace.resting.items() if rest.until > world.now},
        "tokens": views.tokens(),
        "cost": views.cost(),
        "recap": make_recap(views.context, night).besides(standing),
    }


def _recent_incidents(incident_log: IncidentLog, views: Views) -> tuple[list[Incident], bool]:
    world = views.world
    first_day = chart.last_days(local_time(world, world.now).date())[0]
    return incident_log.since(views.context.layout, datetime.combine(first_day, time(), zone(world)).timestamp())


def permissions(incident_log: IncidentLog, _: Reconciler, views: Views) -> Json:
    world = views.world
    holding: dict[tuple[str, ...], list[Grant]] = {(name,): [] for name in world.settings.teams}
    for grant in grants(world):
        holding.setdefault(tuple(each.team for each in grant.confinements), []).append(grant)
    days = {day: Counter[str]() for day in chart.last_days(local_time(world, world.now).date())}
    incidents, complete = _recent_incidents(incident_log, views)
    for incident in incidents:
        days.get(local_time(world, incident.at).date(), days[max(days)])[incident.kind] += 1
    return {
        "teams": world.settings.teams,
        "holding": holding,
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
    night = days_since(world, world.now - NIGHT_S)
    return {
        "tokens": views.tokens(),
        "cost": views.cost(),
        "night": night,
        "night_total": reduce(Usage.plus, (day.usage for day in night)),
        "night_by_team": usage_by_team(night),
        "chart": chart.stack({date: +Counter(teams) for date, teams in by_day.items()}, names),
        "totals": totals,
        "by_team": usage_by_team(days.values()),
        "days": [(date, day) for date, day in reversed(days.items()) if day.usage.tokens or day.usage.cost_usd],
    }


def plan(reconciler: Reconciler, _: Views) -> Json:
    return {"preview": preview(reconciler, 10 * ROWS_MAX), "errors": reconciler.complaints}


def new_ticket(_: Reconciler, views: Views) -> Json:
    settings = views.world.settings
    return {
        "team_names": teams_with_agents(settings),
        "repositories": {
            label_of(settings, name): about(settings, name).repository for name in repositories_in_use(settings)
        },
        "budget": settings.limits.task_tokens,
    }


def activity(incident_log: IncidentLog, _: Reconciler, views: Views) -> Json:
    """The deaths are those that `permissions` counts. A notice calls it a death only if another attempt follows."""
    notices = (notice for notice in history.notices(views.context.layout) if notice.topic != "death")
    events = [(notice.created_at, notice.topic, notice.subject, notice.text) for notice in islice(notices, ROWS_MAX)]
    deaths = (each for each in _recent_incidents(incident_log, views)[0] if each.kind == "death")
    events += [(each.at, "death", each.task, f"{each.task} ({each.team}): {each.detail}") for each in deaths]
    latest = sorted(events, key=lambda event: event[0], reverse=True)[:ROWS_MAX]
    return {"events": latest, "linked": {name for _, _, name, _ in latest if _has_page(views.world, name)}}


def _has_page(world: World, name: str) -> bool:
    """A notice may also be about a team, a day or a file."""
    try:
        return bool(subject(world, name))
    except Refused:
        return False
