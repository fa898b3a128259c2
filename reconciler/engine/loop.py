"""Repeats passes: for the length of a tick, or for as long as somebody watches.

No pass sleeps. A plan names the deadlines that it waits for, each with who should stay for it, and the waiting is done
here, without the lock. A tick stays only for short jobs and near deadlines, so that a timer can start the next one.
"""

import contextlib
import time
from collections.abc import Callable
from math import inf

from reconciler.config.catalog import SETTINGS_FILE
from reconciler.core.effects import Job
from reconciler.engine.health import is_ticking, read_health, write_health
from reconciler.engine.planner import Plan, owed_effects
from reconciler.engine.reconciler import Pass, Reconciler
from reconciler.errors import Busy, Halted, InsideJob, Unwritable
from reconciler.files import signature
from reconciler.pipelines.handlers.events import listing
from reconciler.process import claims, linux, supervisor
from reconciler.tasks.model.attempt import Attempt

TICK_S = 20
_JOB_POLL_S = 0.5  # A job's end wakes us, unless its supervisor is killed.
_FILE_POLL_S = 0.1
_IDLE_PASS_S = 2
_HEALTH_EVERY_S = 10
_SOON_S = 1

_INSIDE_A_JOB = "This command is part of a task, and what it started would end with that task. The next tick goes on."

OnPlan = Callable[[Plan], object]


def tick(reconciler: Reconciler, on_plan: OnPlan = lambda _: None, *, by: str = "tick") -> None:
    """Pass until only attempts, long checks, people and distant deadlines are left. Raises Busy."""
    if _must_leave_ticks_to_others(reconciler, was_asked_to=by == "tick"):
        raise InsideJob(_INSIDE_A_JOB)
    try:
        _tick(reconciler, on_plan)
        _write_health(reconciler, by)
    except Halted as error:
        _raise_alarm(reconciler, error)
        raise


def _must_leave_ticks_to_others(reconciler: Reconciler, *, was_asked_to: bool) -> bool:
    """A supervisor ends every process below it, so an agent that a task's tick had started would die with that task.

    A task may still drive another workspace, as a test suite does, if it asks to and nothing else ticks there.
    """
    if (tag := linux.inherited_tag()) is None:
        return False
    world, context = reconciler.look(), reconciler.context
    keys = [attempt.id for attempt in world.records.of(Attempt)]
    keys += [effect.key for _, effect in owed_effects(world) if isinstance(effect, Job)]
    holders = (claims.probe(context.job(key)).holder for key in keys)
    is_ours = any(holder and holder.tag == tag for holder in holders)
    return is_ours or not was_asked_to or is_ticking(read_health(context.layout), world.now)


def _tick(reconciler: Reconciler, on_plan: OnPlan) -> None:
    ends = time.monotonic() + TICK_S
    first_seen: dict[str, float] = {}
    while True:
        late, files = time.monotonic() >= ends, _signatures(reconciler)
        done = reconciler.run_pass(checkpoint=late)
        on_plan(done.plan)
        now = time.monotonic()
        waits = [_JOB_POLL_S for job in done.effects.jobs if now - first_seen.setdefault(job.key, now) < job.patience_s]
        if (
            "hold" in done.plan.wakes
            and (left := done.plan.wakes["hold"] - reconciler.context.clock.now()) < ends - now
        ):
            waits.append(left)
        if late or not (done.moved or waits):
            break
        if not done.moved:
            _sleep(reconciler, min(*waits, _next_wake_s(reconciler, done)), files)


def watch(
    reconciler: Reconciler,
    on_plan: OnPlan = lambda _: None,
    *,
    until_idle: bool = False,
    until: Callable[[], bool] | None = None,
    on_trouble: Callable[[str], object],
) -> None:
    """Pass on every exit, file change and deadline. `until` is asked after each pass."""
    if _must_leave_ticks_to_others(reconciler, was_asked_to=True):
        _look_on(reconciler, until)
        return
    healthy_at, reached_at = 0.0, None
    try:
        while True:
            began, files = time.monotonic(), _signatures(reconciler)
            try:
                done = reconciler.run_pass()
            except Busy:
                continue
            except Unwritable as error:  # A full disk may be cleared, and the night should then go on.
                if until_idle:
                    raise
                on_trouble(str(error))
                _raise_alarm(reconciler, error)
                _sleep(reconciler, _IDLE_PASS_S)
                continue
            on_plan(done.plan)
            if began - healthy_at > _HEALTH_EVERY_S:
                _write_health(reconciler, "watch")
                healthy_at = began
            reached_at = reached_at or (began if until and until() else None)
            if done.moved:
                continue
            if (reached_at and not _has_short_jobs_pending(reconciler, done, began - reached_at)) or (
                until_idle and _is_idle(done)
            ):
                return
            # However many tasks are live, looking at them takes a fraction of the time.
            _sleep(reconciler, max(_next_wake_s(reconciler, done), 2 * (time.monotonic() - began)), files)
    except Halted as error:
        _raise_alarm(reconciler, error)
        raise
    finally:
        with contextlib.suppress(Halted):
            _write_health(reconciler, "command")


def _look_on(reconciler: Reconciler, until: Callable[[], bool] | None) -> None:
    """Wait for work that other processes' ticks move on."""
    if until is None:
        raise InsideJob(_INSIDE_A_JOB)
    while reconciler.look() and not until():
        _sleep(reconciler, _IDLE_PASS_S)


def _raise_alarm(reconciler: Reconciler, error: Halted) -> None:
    from reconciler.people.handlers.alarm import raise_alarm

    raise_alarm(reconciler.context, type(error).__name__, str(error))


def _write_health(reconciler: Reconciler, by: str) -> None:
    """Write what monitors and the next tick need to know."""
    try:
        write_health(reconciler, by)
    except OSError as error:
        # The ledger's last block may have had room for a notice, but no job could be started to send it.
        _raise_alarm(reconciler, Unwritable(f"cannot write {reconciler.context.layout.health}: {error.strerror}"))
    listing(reconciler.context).save()


def _has_short_jobs_pending(reconciler: Reconciler, done: Pass, stayed_s: float) -> bool:
    """Whether a command whose work has ended stays for a short job, or a notice that is about to be sent."""
    soon = done.plan.wakes.get("hold", inf) - reconciler.context.clock.now() <= _SOON_S and stayed_s < 3 * _SOON_S
    return soon or any(job.patience_s > max(2, stayed_s) and not job.background for job in done.effects.jobs)


def _is_idle(done: Pass) -> bool:
    return not ({"work", "hold"} & done.plan.wakes.keys()) and all(job.background for job in done.effects.jobs)


def _next_wake_s(reconciler: Reconciler, done: Pass) -> float:
    now = reconciler.context.clock.now()
    polls = [_JOB_POLL_S] if done.effects.jobs else []
    return min([_IDLE_PASS_S, *polls, *(at - now for at in done.plan.wakes.values())])


def _signatures(reconciler: Reconciler) -> list[str]:
    """A few stat calls ten times a second cost less than a file watcher's thread, and work on any file system."""
    layout = reconciler.context.layout
    settings, last_end = f"{layout.root}/{SETTINGS_FILE}", f"{layout.state}/{supervisor.LAST_END}"
    watched = (layout.ledger, layout.events, layout.gates, layout.incoming, settings, last_end)
    return [signature(path) for path in watched]


def _sleep(reconciler: Reconciler, seconds: float, files: list[str] | None = None) -> None:
    launcher, ends = reconciler.context.launcher, time.monotonic() + seconds
    files = files or _signatures(reconciler)
    while (left := ends - time.monotonic()) > 0:
        if launcher.wait(min(left, _FILE_POLL_S)) or _signatures(reconciler) != files:
            return
