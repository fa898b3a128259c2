"""The ladder that ends an attempt. Nothing of it is left running when the next one starts."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from reconciler.controllers.base import Controller
from reconciler.controllers.budgets import meter, overspent
from reconciler.controllers.clock import local_time
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.task.attempts import accept, failure_in, sighting
from reconciler.controllers.task.lifecycle import cancellation, describe, end_attempt, finish, requeue, try_again
from reconciler.controllers.world import World
from reconciler.guards.text import duration
from reconciler.model.attempt import Failure, Stop
from reconciler.model.effects import Effect
from reconciler.model.task import Task
from reconciler.model.task_effects import Drive, LogDeath, Want
from reconciler.model.workspace import Rest

_LOOK_EVERY_S = 0.05
_HANDOVER = (
    "Attempt {attempt} ran out of context. What it had written is still in place: look at the files first "
    "(in a repository, `git status` and `git diff`), and carry on from there."
)


def _stop_of(task: Task) -> Stop:
    if task.stop is None:
        raise ValueError("it is being stopped for no recorded reason")
    return task.stop


def _wanting(want: Want) -> Callable[[World, Task], list[Effect]]:
    return lambda _, task: [Drive(key=task.key, task=task, want=want)]


def _is_over(world: World, task: Task) -> bool:
    return sighting(world, task).phase in ("ended", "unknown")


def _look_again_soon(world: World, task: Task) -> None:
    # A tick does not stay for an attempt that will not go, such as one on a server that is down.
    slow = world.now - task.since > 10
    world.wake(world.now + (1 if slow else _LOOK_EVERY_S), "work" if slow else "hold")


def _act_on_diagnosis(world: World, task: Task) -> None:
    if sighting(world, task).phase == "ended":
        world.transition(task, "gone", "nothing of it is running")
    else:
        world.transition(task, "stop", "ask it to stop")


def _ask(world: World, task: Task) -> None:
    if _is_over(world, task) or world.receipt(task.key):
        world.transition(task, "asked", f"it has up to {duration(world.settings.watchdog.stop_grace_seconds)} to go")
    else:
        _look_again_soon(world, task)


def _drain(world: World, task: Task) -> None:
    running = sighting(world, task).phase == "running"
    if not running or world.due(task.since + world.settings.watchdog.stop_grace_seconds, "hold"):
        world.transition(task, "kill", "end whatever is left of it")
    else:
        world.wake(world.now + _LOOK_EVERY_S, "hold")


def _kill(world: World, task: Task) -> None:
    if _is_over(world, task):
        world.transition(task, "gone", "nothing of it is running")
    else:
        _look_again_soon(world, task)


def _unschedule(world: World, task: Task) -> None:
    if sighting(world, task).scheduled:
        _look_again_soon(world, task)
    else:
        world.transition(task, "close", "nothing is scheduled for it")


def _effects_of_death_line(world: World, task: Task) -> Iterator[Effect]:
    stop = _stop_of(task)
    if stop.death:
        line = {
            "task_id": task.id,
            "attempt": task.attempt,
            "team": task.team,
            "reason": stop.failure.cause,
            "timestamp": local_time(world, task.since).isoformat(timespec="seconds"),
            "heartbeat_age_s": stop.silent_s,
        }
        yield LogDeath(key=task.key, line=line)


def _close(world: World, task: Task) -> None:
    stop, seen = _stop_of(task), sighting(world, task)
    if stop.death and not world.receipt(task.key):
        return None
    if stop.job is None:
        task = meter(world, task, seen)
    failure, cure = stop.failure, stop.cure
    if cure == "accept":
        # The signal that we sent is no failure of the agent's.
        seen = replace(seen, failure=None)
        if not (reported := failure_in(seen)) and not task.cancelled_by:
            return accept(world, task, seen)
        failure, cure = reported or failure, "retry"
    if task.cancelled_by:
        failure, cure = cancellation(task), "cancelled"
    elif seen.phase == "unknown" and cure in ("retry", "requeue"):
        detail = f"{failure.detail}. It may still be at work, so make sure that it has stopped, then retry"
        failure, cure = replace(failure, detail=detail), "escalated"
    elif cure == "retry" and (reason := overspent(world, task)):
        failure, cure = Failure(cause="budget", detail=reason), "failed"

    if cure == "requeue":
        _rest_team(world, task, failure)
    elif cure == "retry":
        handover = _HANDOVER.format(attempt=task.attempt)
        handover += f" Its last words were:\n\n{seen.message[-2000:]}" if seen.message else ""
        task = try_again(world, task, failure, handover if failure.cause == "context_limit" else "")
        if stop.death and task.state == "queued":
            topic = "timeout" if failure.cause == "timeout" else "death"
            notify(world, topic, task.id, f"{task.id} ({task.team}): {task.reason}. It will be tried again")
    else:
        finish(world, end_attempt(world, task, failure), cure, describe(failure))
    return None


def _rest_team(world: World, task: Task, failure: Failure) -> None:
    until = world.now + world.settings.watchdog.usage_limit_pause_seconds
    if failure.resets_at and failure.resets_at > world.now:
        until = failure.resets_at
    workspace = world.workspace
    known = workspace.resting.get(task.team)
    reason = f"team {task.team} is at its usage limit until {local_time(world, until):%Y-%m-%d %H:%M %Z}"
    if known is None or known.until <= world.now:
        world.update(workspace, resting=workspace.resting | {task.team: Rest(until=until, reason=reason)})
        team = world.settings.teams.get(task.team)
        then = f"its tasks go to {team.fallback}" if team and team.fallback else "its tasks wait"
        notify(world, "usage_limit", task.team, f"{reason}; {then}")
    requeue(world, task, failure, reason)


CONTROLLERS = (
    Controller(Task, ("diagnosing",), _act_on_diagnosis),
    Controller(Task, ("stopping",), _ask, _wanting("stop")),
    Controller(Task, ("draining",), _drain),
    Controller(Task, ("killing",), _kill, _wanting("kill")),
    Controller(Task, ("unscheduling",), _unschedule, _wanting("unschedule")),
    Controller(Task, ("closing",), _close, _effects_of_death_line),
)
