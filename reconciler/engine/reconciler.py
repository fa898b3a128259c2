"""One pass: observe, plan, commit, and run the effects that are owed.

All four happen under the writer lock, which every other process waits for, so two slow reads are kept out of it. The
agents' logs are read up to their ends before a process first takes the lock. And a plan for which a query has put off
a slow read is thrown away: the read is done without the lock, and the pass is planned again.
"""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec import Struct

from reconciler.config.findings import Invalid, errors_in
from reconciler.core.workspace import Workspace
from reconciler.core.world import World
from reconciler.engine.effect_runner import EffectRunner, EffectsRun
from reconciler.engine.handlers import handle
from reconciler.engine.planner import Plan, owed_effects, plan
from reconciler.store.context import Clock, Context
from reconciler.store.spec_cache import SpecCache
from reconciler.tasks.controllers.attempts import status_of
from reconciler.tasks.model.attempt import Attempt

if TYPE_CHECKING:
    from reconciler.people.controllers.door import Submission

T = TypeVar("T")

_PASS_PATIENCE_S = 3
_REQUEST_PATIENCE_S = 30


class Pass(Struct, frozen=True):
    plan: Plan
    effects: EffectsRun

    @property
    def moved(self) -> bool:
        """Whether another pass may have something to do at once."""
        return bool(self.plan.mutations) or self.effects.answered


class Reconciler:
    """One process's hold on a workspace. It is for one thread."""

    def __init__(self, root: Path, clock: Clock | None = None) -> None:
        self._specs = SpecCache(root)
        self.spec = self._specs.load()
        self.context = Context(root, self.spec.settings, clock)
        self._runner = EffectRunner(self.context)
        self._first_seq: int | None = None
        self._has_read_logs = False
        self._gates_offered: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.context.close()

    @property
    def settings_error(self) -> Invalid | None:
        """While reconciler.yaml is broken, and we go on with the last good settings."""
        return Invalid(self.spec.settings_errors) if self.spec.settings_errors else None

    @property
    def complaints(self) -> list[str]:
        """What is wrong just now, for whoever runs this process."""
        lines = [str(error) for file in self.spec.files for error in errors_in(file.findings)]
        lines += [f"{record.kind} {record.id}: {error}" for record, error in self._runner.troubles]
        held = self.context.store.records.get(Workspace, "workspace")
        lines += [held.holds["disk"]] if held and "disk" in held.holds else []
        return lines + [str(error) for error in (self.settings_error, self._runner.checkpoint_error) if error]

    def reload(self) -> None:
        if (spec := self._specs.load()) is not self.spec:
            self.spec = spec
            self.context.reconfigure(spec.settings)
        self.context.notice_env_file()

    def look(self) -> World:
        """The world as it is now, for reading. It takes no lock and writes nothing."""
        self.reload()
        self.context.store.refresh()
        return self._world()

    def _world(self) -> World:
        context = self.context
        if self._first_seq is None:
            self._first_seq = context.store.last_commit
        return World(
            self.spec,
            context.store.records,
            partial(handle, context),
            now=context.clock.now(),
            uptime=context.clock.uptime(),
            seq=context.store.last_commit + 1,
            first_seq=self._first_seq,
            troubles=self._runner.troubles,
        )

    def preview(self) -> Plan:
        """What the next pass would commit."""
        return plan(self.look())

    @contextmanager
    def _writing(self, patience_s: float) -> Generator[World]:
        self.reload()
        with self.context.store.writing(patience_s):
            self._specs.save()
            self._offer_gates_folder()
            yield self._world()

    def _offer_gates_folder(self) -> None:
        """People approve by putting a file there."""
        if self._gates_offered != (gates := self.context.layout.gates):
            self._gates_offered = gates
            with suppress(OSError):
                gates.mkdir(exist_ok=True)

    def submit(self, submission: "Submission[T]") -> T:
        """Commit a request and give its answer, or raise Refused. What follows from it is the next pass's work."""
        with self._writing(_REQUEST_PATIENCE_S) as world:
            try:
                decided = plan(world, [submission], only_requests=True)
                self.context.store.commit(decided.mutations, decided.texts, world.now)
            finally:
                self._runner.checkpoint()  # Even a refused request may have come across a damaged file.
        return decided.replies[0]

    def _read_slowly(self) -> None:
        if not self._has_read_logs:
            self._has_read_logs, world = True, self.look()
            for attempt in world.records.of(Attempt):
                if attempt.agent != "command":
                    with suppress(Exception):  # The pass meets it again, and holds that one task.
                        status_of(world, attempt)
        while self.context.deferred:
            self.context.deferred.popitem()[1]()

    @contextmanager
    def _planning(self) -> Generator[tuple[World, Plan]]:
        """Hold the lock, with a plan that has put nothing off. After a second try it will do anyway."""
        for is_last_try in (False, True):
            self._read_slowly()
            with self._writing(_PASS_PATIENCE_S) as world:
                decided = plan(world)
                if is_last_try or not self.context.deferred:
                    yield world, decided
                    return

    def run_pass(self, *, checkpoint: bool = False) -> Pass:
        """Raises Busy if another process keeps the lock."""
        with self._planning() as (world, decided):
            done = self._carry_out(world, decided)
            # Checkpoints wait for a quiet moment, when each record needs writing only once.
            if checkpoint or not done.moved:
                self._runner.checkpoint()
        return done

    def _carry_out(self, world: World, decided: Plan) -> Pass:
        self.context.store.commit(decided.mutations, decided.texts, world.now)
        done = Pass(decided, self._runner.run(owed_effects(world, self._runner.running)))
        if self.context.store.segment_full:
            self._runner.checkpoint()
        return done
