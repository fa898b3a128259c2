"""Runs the effects that the committed states owe.

It keeps nothing that matters. A quick effect's result is remembered only to spare repeating it, a job's is in the job's
own file, and a new process that knows neither simply does the safe thing again.
"""

import time
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from reconciler import durable
from reconciler.core.effects import Effect, EffectResult, Job
from reconciler.core.record import Record
from reconciler.engine.handlers import handle
from reconciler.errors import describe_error
from reconciler.store.context import Context
from reconciler.store.jobs import advance_job

_RETRY_S = 5


class EffectsRun(Struct):
    answered: bool = False
    """There is a result that the plan has not seen."""
    jobs: list[Job[Any]] = []
    """Those that have not ended."""


class EffectRunner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._failed: dict[str, tuple[float, Record, str]] = {}
        self._ended: set[str] = set()
        self.running: dict[str, Job[Any]] = {}
        """The jobs that had their claim at the last look, by their keys."""
        self.checkpoint_error: str | None = None

    @property
    def troubles(self) -> list[tuple[Record, str]]:
        return [(record, error) for _, record, error in self._failed.values()]

    def run(self, owed: Iterable[tuple[Record, Effect[Any] | Exception]]) -> EffectsRun:
        outcome, keys = EffectsRun(), set[str]()
        done: list[tuple[str, Record]] = []
        for record, effect in owed:
            key = record.key if isinstance(effect, Exception) else effect.key
            keys.add(key)
            failure = self._failed.get(key)
            if key in self._context.results or key in self._ended or (failure and time.monotonic() < failure[0]):
                continue
            try:
                self._run_one(effect, outcome)
                done.append((key, record))
            except Exception as error:  # One failing effect must not stop the rest.
                self._fail(key, record, error, outcome)
        self._sync(done, outcome)
        self._context.results = {key: result for key, result in self._context.results.items() if key in keys}
        self._failed = {key: failure for key, failure in self._failed.items() if key in keys}
        self._ended &= keys
        self.running = {key: job for key, job in self.running.items() if key in keys}
        return outcome

    def _fail(self, key: str, record: Record, error: Exception, outcome: EffectsRun) -> None:
        outcome.answered |= key not in self._failed
        self._failed[key] = time.monotonic() + _RETRY_S, record, describe_error(error)

    def _sync(self, done: list[tuple[str, Record]], outcome: EffectsRun) -> None:
        """Tasks that close out together share one sync. If that fails, none of the pass's quick effects counts."""
        try:
            while self._context.unsynced:
                durable.sync_folder(self._context.unsynced.pop())
        except OSError as error:
            for key, record in done:
                if self._context.results.pop(key, None):
                    self._fail(key, record, error, outcome)
        else:
            for key, _ in done:
                self._failed.pop(key, None)

    def _run_one(self, effect: Effect[Any] | Exception, outcome: EffectsRun) -> None:
        if isinstance(effect, Exception):
            raise effect
        if not isinstance(effect, Job):
            if (value := handle(self._context, effect)) is not False:
                self._context.results[effect.key] = EffectResult(value=value)
                outcome.answered = True
        elif (phase := advance_job(self._context, effect)) == "ended":
            self._ended.add(effect.key)
            outcome.answered = True
        else:
            outcome.jobs.append(effect)
            if phase == "running":
                self.running[effect.key] = effect

    def checkpoint(self) -> None:
        """The ledger has the truth, so a failure here stops nothing."""
        try:
            self._context.store.checkpoint()
            self.checkpoint_error = None
        except OSError as error:
            self.checkpoint_error = f"cannot write the records' own files: {error}"
