"""Performs the effects that the committed states owe."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from reconciler.errors import Refused
from reconciler.model.base import Record
from reconciler.model.effects import Effect, EffectResult, Job
from reconciler.workspace.context import Context
from reconciler.workspace.jobs import advance_job

_RETRY_S = 5


@dataclass
class EffectsRun:
    answered: bool = False
    """There is a receipt that the plan has not seen."""
    launched: bool = False
    jobs: list[Job] = field(default_factory=list[Job])
    """Those that have not ended."""


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, Refused | OSError) else f"{type(error).__name__}: {error}"


class EffectRunner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._failed: dict[str, tuple[float, Record, str]] = {}
        self._ended: set[str] = set()
        self.checkpoint_error: str | None = None

    @property
    def troubles(self) -> list[tuple[Record, str]]:
        return [(record, error) for _, record, error in self._failed.values()]

    def perform(self, owed: Iterable[tuple[Record, Effect | Exception]]) -> EffectsRun:
        run, keys, launches = EffectsRun(), set[str](), self._context.launcher.launches
        for record, effect in owed:
            key = record.key if isinstance(effect, Exception) else effect.key
            keys.add(key)
            failure = self._failed.get(key)
            if key in self._context.receipts or key in self._ended or (failure and time.monotonic() < failure[0]):
                continue
            try:
                self._perform(effect, run)
                self._failed.pop(key, None)
            except Exception as error:  # One failing effect must not stop the rest.
                run.answered |= failure is None
                self._failed[key] = time.monotonic() + _RETRY_S, record, _describe(error)
        self._context.receipts = {key: receipt for key, receipt in self._context.receipts.items() if key in keys}
        self._failed = {key: failure for key, failure in self._failed.items() if key in keys}
        self._ended &= keys
        run.launched = self._context.launcher.launches > launches
        return run

    def _perform(self, effect: Effect | Exception, run: EffectsRun) -> None:
        if isinstance(effect, Exception):
            raise effect
        if not isinstance(effect, Job):
            if (value := self._context.handle(effect)) is not False:
                self._context.receipts[effect.key] = EffectResult(value=value)
                run.answered = True
        elif advance_job(self._context, effect) == "ended":
            self._ended.add(effect.key)
            run.answered = True
        else:
            run.jobs.append(effect)

    def checkpoint(self) -> None:
        """The ledger has the truth, so a failure here stops nothing."""
        try:
            self._context.store.checkpoint()
            self.checkpoint_error = None
        except OSError as error:
            self.checkpoint_error = f"cannot write the records' own files: {error}"
