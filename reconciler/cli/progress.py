"""Follows work as it happens, whichever process moves it."""

import contextlib
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from datetime import datetime
from functools import partial

from reconciler.cli.actions import is_news
from reconciler.cli.output import complain, say, spoken_state
from reconciler.cli.session import complainer
from reconciler.config.guards.text import count, one_line
from reconciler.config.zones import zone_named
from reconciler.core.mutation import Move
from reconciler.core.wording import spoken
from reconciler.engine import loop
from reconciler.engine.reconciler import Reconciler
from reconciler.people.controllers.explain import explain, subject
from reconciler.pipelines.model.run import Run, RunState, Step
from reconciler.store.entries import Entry
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.model.attempt import Attempt, AttemptState
from reconciler.tasks.model.task import Task, TaskState

_EXPLAIN_AFTER_S = 2


@contextlib.contextmanager
def narrating(
    reconciler: Reconciler, wanted: Callable[[Move], bool], *, quiet: bool = False
) -> Generator[Callable[[], None]]:
    """Gives a function that prints the news. A full pipe makes it wait, so it is called without the writer lock."""
    store, unread = reconciler.context.store, deque[Entry]()
    told = store.last_commit

    def narrate() -> None:
        nonlocal told
        while unread:
            entry = unread.popleft()
            for action in entry.actions if entry.commit > told and not quiet else ():
                if is_news(action) and wanted(action):
                    at = f"{datetime.fromtimestamp(entry.at, zone_named(reconciler.spec.settings.timezone)):%H:%M:%S}"
                    state = spoken_state(action.target, action.reason)
                    say(
                        (at, "dim"),
                        "  ",
                        (f"promise {action.subject}" if action.kind == "promise" else action.subject, "bold"),
                        "  ",
                        state,
                        "  ",
                        one_line(action.reason.plain, 400),
                    )
            told = max(told, entry.commit)

    store.listeners.append(unread.append)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield narrate
    finally:
        signal.signal(signal.SIGTERM, previous)
        store.listeners.remove(unread.append)


@contextlib.contextmanager
def _status_line(quiet: bool) -> Generator[Callable[[str], None]]:
    """A line that stays at the bottom of a terminal."""
    if quiet or not sys.stdout.isatty():
        yield lambda _: None
        return
    from rich.status import Status
    from rich.text import Text

    with Status("", refresh_per_second=8) as status:
        yield lambda text: status.update(Text(text))


class _Follower:
    def __init__(self, reconciler: Reconciler, ids: Sequence[str]) -> None:
        self._reconciler, self._ids = reconciler, dict.fromkeys(ids)
        self._still_since, self._commit, self._explained = time.monotonic(), 0, False

    def finished(self) -> bool:
        records = self._reconciler.context.store.records
        return all(live.final for name in self._ids if (live := records.get(Run, name) or records.get(Task, name)))

    def summary(self) -> str:
        records = self._reconciler.context.store.records
        runs = [run for run in records.of(Run) if run.id in self._ids]
        done = [f"{records.count(Step, *Step.machine.final, run=run.id)}/{len(run.steps)} steps" for run in runs]
        return ", ".join([*done, f"{count(records.count(Attempt, AttemptState.RUNNING), 'task')} running"])

    def explain_a_standstill(self) -> None:
        store = self._reconciler.context.store
        if store.last_commit != self._commit:
            self._still_since, self._commit, self._explained = time.monotonic(), store.last_commit, False
        if self._explained or time.monotonic() - self._still_since < _EXPLAIN_AFTER_S:
            return
        self._explained = True
        world = self._reconciler.look()
        waiting = [
            *world.records.of(Run, RunState.PENDING),
            *map(partial(task_view, world), world.records.of(Task, TaskState.QUEUED)),
        ]
        for record in [r for r in waiting if r.id in self._ids or getattr(r, "run", None) in self._ids][:3]:
            complain((f"{record.id}: {explain(world, record, Load(world))}", "dim"))


def follow(reconciler: Reconciler, ids: Sequence[str], *, quiet: bool) -> bool:
    """Keep the loop going until these runs or tasks have ended. Returns whether they all ended well."""
    follower, tell = _Follower(reconciler, ids), complainer(reconciler)
    parts = tuple(f"{name}." for name in ids)
    try:
        with (
            narrating(reconciler, lambda action: f"{action.subject}.".startswith(parts), quiet=quiet) as narrate,
            _status_line(quiet) as show,
        ):

            def between_passes() -> bool:
                narrate()
                tell()
                show(follower.summary())
                follower.explain_a_standstill()
                return follower.finished()

            loop.watch(reconciler, lambda _: narrate(), until=between_passes, on_trouble=tell)
    except KeyboardInterrupt:
        world = reconciler.look()
        if going := [name for name in ids if not subject(world, name).final]:
            complain(f"No longer waiting. What is running goes on; `reconcile cancel {going[0]}` stops it.")
        raise
    world = reconciler.look()
    badly = [found for name in ids if (found := subject(world, name)).state not in (RunState.SUCCEEDED, TaskState.DONE)]
    for found in badly:
        complain(f"{found.id} {spoken(found.state, found.reason)}: {found.reason.plain}")
    return not badly
