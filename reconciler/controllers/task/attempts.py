"""Starts an attempt, and follows it until it reports or something must be done about it."""

from collections.abc import Iterator

from reconciler.controllers.base import Controller
from reconciler.controllers.budgets import meter, overspent
from reconciler.controllers.notifications.notices import clean
from reconciler.controllers.task.lifecycle import cancellation, describe, end_attempt, finish, stop, try_again
from reconciler.controllers.world import World
from reconciler.guards.text import duration, one_line
from reconciler.model.attempt import AttemptStatus, Failure, Stop
from reconciler.model.claims import LooseClaims
from reconciler.model.effects import Effect
from reconciler.model.queries import FilesChanged, StatusOf
from reconciler.model.task import Task
from reconciler.model.task_effects import Drive, Prepare, Prepared

_LOOK_EVERY_S = 0.4  # Budgets stop an agent within a second.
_CURES = {
    "usage_limit": "requeue",
    "authentication": "escalated",
    "left_on_worker": "escalated",
    "malformed_claim": "quarantined",
    "not_owner": "quarantined",
}
_NOT_DEATHS = ("reported_failure", "bad_report", "malformed_claim", "not_owner", "left_on_worker")


def sighting(world: World, task: Task) -> AttemptStatus:
    return world.query(StatusOf(key=(task.stop and task.stop.job) or task.attempt_key, task=task))


def _needs_preparing(task: Task) -> bool:
    return bool(task.spec.prompt_digest or task.spec.scope)


def _effects_of_preparation(world: World, task: Task) -> Iterator[Effect]:
    if _needs_preparing(task):
        yield Prepare(key=task.key, task=task, timeout_s=max(600, task.spec.timeout_s))


def _start(world: World, task: Task) -> None:
    receipt = world.receipt(task.key) if _needs_preparing(task) else None
    prepared = receipt.read(Prepared) if receipt and receipt.value else Prepared()
    task = world.update(task, patch=prepared.patch or task.patch)
    if task.cancelled_by:
        stop(world, task, cancellation(task), "cancelled", job=task.key)
    elif receipt is None and _needs_preparing(task):
        return
    elif receipt and receipt.lost:
        world.transition(task, "again", "its preparation was interrupted")
    elif prepared.refusal:
        finish(world, task, "escalated", prepared.refusal)
    elif receipt and (prepared.failure or receipt.error):
        try_again(world, task, prepared.failure or Failure(cause="preparation", detail=receipt.error or ""))
    elif not world.query(LooseClaims(key=task.id)):  # What was written before the attempt must not pass for its claim.
        world.transition(task, "start", f"attempt {task.attempt} on team {task.team}")
        world.wake(world.now + _LOOK_EVERY_S, "work")


def _effects_of_run(world: World, task: Task) -> Iterator[Effect]:
    yield Drive(key=task.key, task=task, want="run")


def _follow(world: World, task: Task) -> None:
    seen = sighting(world, task)
    task = meter(world, task, seen)
    if task.cancelled_by:
        stop(world, task, cancellation(task), "cancelled")
    elif seen.phase == "unknown":
        stop(world, task, seen.failure or Failure(cause="unknown", detail=seen.waiting), "escalated")
    elif seen.phase == "ended":
        if failure := failure_in(seen):
            _diagnose(world, world.update(task, report=seen.report, proof=seen.proof), failure, seen)
        else:
            accept(world, task, seen)
    elif seen.failure:  # Its events say that it has failed, and it has not gone yet.
        _diagnose(world, task, seen.failure, seen)
    elif seen.phase == "lost" and seen.reported:
        stop(world, task, Failure(cause="process_gone", detail="after it had reported"), "accept")
    elif seen.phase == "lost":
        _diagnose(world, task, Failure(cause="process_gone", detail="its supervisor is gone"), seen)
    elif not _enforce_limits(world, task, seen):
        _watch_for_silence(world, task, seen)
        world.wake(world.now + _LOOK_EVERY_S, "work" if seen.supervised else "distant")


def failure_in(seen: AttemptStatus) -> Failure | None:
    if seen.failure:
        return seen.failure
    if seen.report and seen.report.malformed:
        return Failure(cause="bad_report", detail=f"the result file {seen.report.malformed}")
    if seen.report and seen.report.status == "failed":
        return Failure(cause="reported_failure", detail=seen.report.summary)
    return None


def accept(world: World, task: Task, seen: AttemptStatus) -> None:
    summary = seen.report.summary if seen.report else ""
    message = seen.message or summary
    world.transition(
        end_attempt(world, task),
        "report",
        one_line(clean(summary or message)) or ("it reported" if seen.report else "it exited 0"),
        report=seen.report,
        proof=seen.proof,
        message=world.store_blob(message) if message else None,
        stop=None,
    )


def _enforce_limits(world: World, task: Task, seen: AttemptStatus) -> bool:
    expires_at = task.scope_expires_at
    if (seen.supervised or not seen.reported) and (reason := overspent(world, task)):
        # One that has reported keeps its report, and spends no more.
        stop(world, task, Failure(cause="budget", detail=reason), "accept" if seen.reported else "failed")
    elif expires_at and world.due(expires_at):
        stop(world, task, Failure(cause="scope_expired", detail="its ttl_hours have passed"), "escalated")
    elif not (seen.supervised or seen.reported) and world.due(_steady_start(world, task) + task.spec.timeout_s):
        _diagnose(world, task, Failure(cause="timeout", detail=f"no report in {duration(task.spec.timeout_s)}"), seen)
    else:
        return False
    return True


def _steady_start(world: World, task: Task) -> float:
    return max(task.since, world.workspace.steady_since)


def _silence(world: World, task: Task, seen: AttemptStatus) -> float:
    # A time in the future is from before the clock was set back.
    life_at = seen.life_at if seen.life_at and seen.life_at <= world.now + 5 else 0
    return max(0, world.now - max(life_at, _steady_start(world, task)))


def _watch_for_silence(world: World, task: Task, seen: AttemptStatus) -> None:
    if seen.life_at is None:
        return
    watchdog, silent_s = world.settings.watchdog, _silence(world, task, seen)
    if seen.reported:
        grace_s = min(watchdog.report_grace_seconds, watchdog.stale_seconds)
        if world.due(world.now - silent_s + grace_s, "hold"):
            stop(world, task, Failure(cause="hung_after_report"), "accept")
    elif silent_s > watchdog.stale_seconds:
        since = world.now - watchdog.stale_seconds
        if not world.query(FilesChanged(key=task.attempt_key, task=task, since=since)):
            detail = f"no output, heartbeat or changed file for over {duration(watchdog.stale_seconds)}"
            _diagnose(world, task, Failure(cause=f"heartbeat_stale_{silent_s:.0f}s", detail=detail), seen)


def _diagnose(world: World, task: Task, failure: Failure, seen: AttemptStatus) -> None:
    """The cause decides the cure."""
    failure = Failure(cause=failure.cause, detail=clean(failure.detail), resets_at=failure.resets_at)
    found = Stop(
        failure=failure,
        cure=_CURES.get(failure.cause, "retry"),  # pyright: ignore[reportArgumentType]
        death=failure.cause not in _NOT_DEATHS,
        silent_s=round(_silence(world, task, seen), 1),
    )
    world.transition(task, "diagnose", describe(failure), stop=found)


STARTING = (Controller(Task, ("starting",), _start, _effects_of_preparation),)
RUNNING = (Controller(Task, ("running",), _follow, _effects_of_run),)
