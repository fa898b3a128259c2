"""`run --dry-run`: the same planner on an in-memory store, where every job succeeds and every person approves."""

from typing import Any

from reconciler.controllers.base import Request
from reconciler.controllers.dispatch import StartRun
from reconciler.controllers.requests import Decide
from reconciler.controllers.world import World
from reconciler.engine.planner import owed, plan
from reconciler.engine.reconciler import Reconciler
from reconciler.model.attempt import AttemptStatus
from reconciler.model.effects import Effect, EffectResult, Query
from reconciler.model.mutation import Action
from reconciler.model.pipeline import Gate, Run
from reconciler.model.queries import Archived, IdInUse, ResultOf, StatusOf
from reconciler.model.task import Task
from reconciler.model.usage import Day
from reconciler.spec.catalog import Spec
from reconciler.store.kinds import KINDS
from reconciler.store.store import MemoryStore


class _Rehearsal:
    def __init__(self, reconciler: Reconciler, request: StartRun) -> None:
        self._real = real = reconciler.look()
        self._spec = Spec(real.settings, [real.spec.pipeline(request.pipeline)])
        self._receipts: dict[str, EffectResult] = {}
        self.store = MemoryStore()
        # The run's number and today's limits are real; other work is left out.
        for record in (*real.records.of(type(real.workspace), "active"), *real.records.of(Day)):
            self.store.records.put(record)

    def world(self) -> World:
        real, store = self._real, self.store
        return World(
            self._spec, store.records, self._answer, now=real.now, uptime=real.uptime, commit=store.last_commit + 1
        )

    def _answer(self, query: Query[Any]) -> Any:
        if isinstance(query, ResultOf):
            return self._receipts.get(query.key)
        if isinstance(query, StatusOf):
            return AttemptStatus(phase="ended", message="(simulated)")
        if isinstance(query, Archived):
            return self.store.archived(KINDS[query.kind], query.id)
        if isinstance(query, IdInUse):
            return bool(self._real.records.get(Run, query.key)) or self._real.query(query)
        return query.default_answer

    def run_pass(self, requests: list[Request[Any]]) -> tuple[list[Action], tuple[Any, ...], bool]:
        world = self.world()
        decided = plan(world, requests)
        self.store.commit(decided.mutations, decided.texts, world.now)
        new = [effect for _, effect in owed(world) if isinstance(effect, Effect) and effect.key not in self._receipts]
        self._receipts |= {effect.key: EffectResult(value=effect.rehearse()) for effect in new}
        return decided.actions, decided.replies, bool(decided.mutations or new)


def rehearse(reconciler: Reconciler, request: StartRun) -> tuple[Run, list[Action]]:
    """The run as it would end, and every move on the way."""
    rehearsal = _Rehearsal(reconciler, request)
    actions, (run_id,), moved = rehearsal.run_pass([request])
    while moved:
        asking = [record for kind in (Gate, Task) for record in rehearsal.store.records.of(kind, "awaiting_approval")]
        more, _, moved = rehearsal.run_pass([Decide(record.id, "a person (simulated)", True) for record in asking])
        actions += more
    run = rehearsal.store.find(Run, run_id)
    if run is None:
        raise LookupError(run_id)
    return run, [action for action in actions if action.subject == run_id or action.subject.startswith(f"{run_id}.")]
