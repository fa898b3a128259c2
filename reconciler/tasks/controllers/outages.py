"""Rests a team whose attempt ended through no fault of its agent.

At a usage limit the team rests until the reset. In an outage, of the provider, login, program, sandbox, services or
remote, nobody knows the end, so the rest doubles with each try. The next attempt is the test, and the outage is over
when one gets through. People are told once. A task that has met nothing but outages for hours is escalated, since
waiting has not helped.
"""

from itertools import takewhile

from reconciler.config.guards.text import duration, one_line
from reconciler.config.values import replace
from reconciler.core.notices import notify
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.workspace import Rest
from reconciler.core.world import World
from reconciler.people.model.dealings import Verb
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.controllers.lifecycle import finish, requeue
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.report import OUTAGES, Failure
from reconciler.tasks.model.task import Task, TaskState

_PAUSE_MIN_S, _PAUSE_MAX_S = 2, 900
_FORGOTTEN_AFTER_S = 3600
_TRIES_BEFORE_ASKING = 3  # One failure before a night's sleep and one after it are not yet a long outage.
_SHARED = {Cause.NO_REMOTE: "(remote)", Cause.NO_SERVICE: "(services)"}
"""These rest in place of a team, which can do other work meanwhile. A further repository's name follows."""
_WHAT_IS_WRONG = {
    Cause.OUTAGE: "cannot reach its provider",
    Cause.NO_PROGRAM: "cannot start its program",
    Cause.NO_SANDBOX: "cannot start its sandbox",
    Cause.NO_SERVICE: "cannot start the repository's services",
    Cause.NO_REMOTE: "cannot reach the repository's remote",
    Cause.NO_SPACE: "has no room on the disk",
    Cause.AUTHENTICATION: "is not logged in",
}
_WAYS_ON = {
    Cause.AUTHENTICATION: "log its agent in or renew its key, and the work goes on",
    Cause.NO_SANDBOX: "once that is mended the work goes on",
    Cause.NO_SERVICE: "once that is mended the work goes on, but an edit of repository.services needs a `retry`",
}
"""The outages that last until a person has done one thing for the whole team. No task is escalated for these."""


def wait_out(world: World, task: Task, attempt: Attempt, failure: Failure) -> None:
    """End the attempt and queue the task again. This spends none of its attempts."""
    if failure.cause is Cause.USAGE_LIMIT:
        requeue(world, task, failure, _rest_at_limit(world, attempt.team, failure))
    elif failure.cause not in OUTAGES:
        requeue(world, task, failure, failure.reason)
    else:
        rest, lasted_s = _rest_in_outage(world, attempt, failure), _outage_lasted_s(world, task)
        if lasted_s > world.settings.watchdog.outage_hours * 3600 and failure.cause not in _WAYS_ON:
            detail = f"{_trouble(attempt.team, failure)}, and it has been so for {duration(lasted_s)}"
            way_on = Action(Verb.DOCTOR, purpose="may say why"), Action(Verb.RETRY, task.owner)
            reason = Reason(cause=failure.cause, detail=detail, actions=way_on)
            finish(world, task, TaskState.ESCALATED, reason, failure)
        else:
            # A `run` step does not wait for a resting team, nor any task for what is shared, so these pause alone.
            waits_with_team = task.spec.prompt_digest and failure.cause not in _SHARED
            task = task if waits_with_team else world.update(task, round=replace(task.round, not_before=rest.until))
            requeue(world, task, failure, rest.reason)


def note_recovery(world: World, attempt: Attempt) -> None:
    """End the outage that an attempt has got through.

    One that began before the last failure says nothing about the present.
    """
    for name, rest in world.workspace.resting.items():
        spec = task_of(world, attempt).spec
        is_shared = name in (shared + spec.repository for shared in _SHARED.values())
        was_tried = spec.scope if is_shared else name == attempt.team and spec.prompt_digest
        if was_tried and rest.tries and attempt.started_at >= rest.until:
            others = {other: rest for other, rest in world.workspace.resting.items() if other != name}
            world.update(world.workspace, resting=others)


def stalled(world: World, team: str) -> Reason | None:
    """The team's outage, if only a person can end it. While an attempt is trying again, it may be over."""
    rest = world.workspace.resting.get(team)
    if not (rest and rest.reason.actions):
        return None
    is_tried = rest.until <= world.now and any(attempt.team == team for attempt in world.records.of(Attempt))
    return None if is_tried else rest.reason


def end_rests(world: World) -> None:
    """Have each team that is in an outage tried again now, since a person says that its cause is gone."""
    rests = world.workspace.resting.items()
    ended = {name: replace(rest, until=min(rest.until, world.now)) if rest.tries else rest for name, rest in rests}
    world.update(world.workspace, resting=ended)
    for task in world.records.of(Task, TaskState.QUEUED):
        world.update(task, round=replace(task.round, not_before=min(task.round.not_before, world.now)))


def _trouble(team: str, failure: Failure) -> str:
    return f"team {team} {_WHAT_IS_WRONG[failure.cause]} ({one_line(failure.detail, 500)})"


def _outage_lasted_s(world: World, task: Task) -> float:
    def in_outage(attempt: Attempt) -> bool:
        return bool(attempt.failure and attempt.failure.cause in OUTAGES and attempt.started_at >= task.round.opened_at)

    earlier = list(takewhile(in_outage, reversed(task.attempts)))
    return world.now - (earlier[-1].ended_at or world.now) if len(earlier) + 1 >= _TRIES_BEFORE_ASKING else 0


def _rest_in_outage(world: World, attempt: Attempt, failure: Failure) -> Rest:
    workspace, repository = world.workspace, task_of(world, attempt).spec.repository
    name = _SHARED[failure.cause] + repository if failure.cause in _SHARED else attempt.team
    known = workspace.resting.get(name)
    if known and known.until > world.now:
        return known  # Attempts that fail side by side are one try.
    tries = known.tries if known and attempt.started_at - known.until < _FORGOTTEN_AFTER_S else 0
    first_s = max(_PAUSE_MIN_S, world.settings.limits.retry_delay_seconds)
    until = world.now + min(_PAUSE_MAX_S, first_s * 2 ** min(tries, 10))
    trouble = _trouble(attempt.team, failure)
    reason = Reason(detail=trouble, remarks=(f"it rests until {local_time(world, until):%H:%M:%S}",))
    way_on = (_WAYS_ON[failure.cause],) if failure.cause in _WAYS_ON else ()
    at_once = (Action(Verb.RESUME, purpose="tries at once"),) if way_on else ()
    rest = Rest(until=until, reason=reason.noting(*way_on).offering(*at_once), tries=tries + 1)
    world.update(workspace, resting=workspace.resting | {name: rest})
    if not tries:
        meanwhile = "the tasks that need it wait" if failure.cause in _SHARED else _meanwhile(world, name)
        then = f"Meanwhile {meanwhile}, and it is tried again by itself. No attempt is spent"
        notify(world, "outage", attempt.team, str(Reason(detail=f"{trouble}. {then}", remarks=way_on, actions=at_once)))
    return rest


def _rest_at_limit(world: World, name: str, failure: Failure) -> Reason:
    """Gives the reason why its tasks wait."""
    until = world.now + world.settings.watchdog.usage_limit_pause_seconds
    if failure.resets_at and failure.resets_at > world.now:
        until = failure.resets_at
    workspace = world.workspace
    known = workspace.resting.get(name)
    reason = Reason(detail=f"team {name} is at its usage limit until {local_time(world, until):%Y-%m-%d %H:%M %Z}")
    if known is None or known.tries or known.until <= world.now:
        world.update(workspace, resting=workspace.resting | {name: Rest(until=until, reason=reason)})
        notify(world, "usage_limit", name, f"{reason}; {_meanwhile(world, name)}")
    return reason


def _meanwhile(world: World, name: str) -> str:
    team = world.settings.teams.get(name)
    return f"its tasks go to {team.fallback}" if team and team.fallback else "its tasks wait"
