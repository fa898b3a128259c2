"""state/health.json: a view that tells people and monitors whether anything is ticking."""

import contextlib
import fcntl
import os
import time
from collections.abc import Generator
from datetime import UTC, datetime

import msgspec

from reconciler import durable
from reconciler.config.guards.text import duration
from reconciler.core.record import Constant
from reconciler.core.workspace import Problem
from reconciler.engine.reconciler import Reconciler
from reconciler.pipelines.model.run import Run, RunState
from reconciler.process import linux
from reconciler.store.layout import Layout
from reconciler.tasks.controllers.budgets import today
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.handlers.closeout import as_json

STOPPED_AFTER_S = 150  # Two missed minutes of a crontab line.


class Health(msgspec.Struct, frozen=True, kw_only=True):
    last_tick: datetime
    last_unattended_tick: datetime | None = None
    """The last plain tick, which is what a timer runs."""
    watcher_pid: int | None = None
    """The first of `watcher_pids`, for monitors."""
    watcher_pids: tuple[int, ...] = ()
    """A command with `--wait` watches too, beside any `watch`."""
    active_pipelines: int = 0
    tokens: dict[str, int] = {}
    error_count: int = 0

    @property
    def live_watchers(self) -> list[int]:
        return [pid for pid in self.watcher_pids if linux.process_exists(pid)]


def read_health(layout: Layout) -> Health | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(layout.health.read_bytes(), type=Health)
    return None


@contextlib.contextmanager
def _updating(layout: Layout) -> Generator[None]:
    """Two processes that wrote at once would each drop the other from the watchers."""
    descriptor = os.open(layout.state, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for _ in range(50):  # One that was stopped in here must hold nobody up.
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.004)
        yield
    finally:
        os.close(descriptor)


def write_health(reconciler: Reconciler, by: str) -> None:
    """`by` is `tick`, `watch`, or `command` for a tick that was part of something else. Raises OSError."""
    world, layout = reconciler.look(), reconciler.context.layout
    now = datetime.fromtimestamp(int(world.now), UTC)
    broken_files = sum(not file.valid for file in world.spec.files)
    health = Health(
        last_tick=now,
        active_pipelines=world.records.count(Run, RunState.RUNNING),
        tokens={
            "used_today": today(world).usage.tokens,
            "reserved": Load(world).reserved_in_all,
            "daily_limit": world.settings.limits.daily_tokens,
        },
        error_count=world.records.count(Problem, Constant.OPEN) + broken_files + bool(reconciler.settings_error),
    )
    with _updating(layout):
        before = read_health(layout) or health
        watchers = [pid for pid in before.live_watchers if pid != os.getpid()] + [os.getpid()] * (by == "watch")
        health = msgspec.structs.replace(
            health,
            last_unattended_tick=now if by == "tick" else before.last_unattended_tick,
            watcher_pid=next(iter(watchers), None),
            watcher_pids=tuple(watchers),
        )
        durable.replace(layout.health, as_json(health))


def is_ticking(health: Health | None, now: float) -> bool:
    if health is None or abs(now - health.last_tick.timestamp()) >= STOPPED_AFTER_S:
        return False
    if health.live_watchers:
        return True
    return bool(health.last_unattended_tick and now - health.last_unattended_tick.timestamp() < STOPPED_AFTER_S)


def why_not_ticking(health: Health | None, now: float) -> str | None:
    if is_ticking(health, now):
        return None
    if health is None:
        return "Nothing is ticking, and there has been no tick yet"
    silent_s = now - health.last_tick.timestamp()
    if silent_s >= STOPPED_AFTER_S:
        return f"Ticks have stopped: nothing is ticking, and the last tick was {duration(silent_s)} ago"
    return "Nothing is ticking: neither `watch` nor a timer is at work"
