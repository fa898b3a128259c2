"""The steps whose turn has come, so that a pass does not look at the thousands that still wait."""

from collections import defaultdict

from reconciler.core.records import Index, place_of
from reconciler.pipelines.model.run import Step, StepState


class ReadySteps(Index[Step]):
    kind = Step

    def __init__(self) -> None:
        self._pending: dict[str, Step] = {}
        self._open: set[str] = set()
        self._dependents: dict[str, set[str]] = defaultdict(set)
        self._open_needs: dict[str, int] = {}
        self._ready: dict[str, set[str]] = defaultdict(set)

    def of(self, run: str) -> list[Step]:
        """The pending steps whose dependencies have all ended, well or not."""
        return sorted((self._pending[name] for name in self._ready.get(run, ())), key=place_of)

    def swap(self, before: Step | None, after: Step | None) -> None:
        if before and before.state is StepState.PENDING:
            for need in before.needs:
                _discard(self._dependents, need, before.id)
            del self._pending[before.id], self._open_needs[before.id]
            _discard(self._ready, before.run, before.id)
        if step := after or before:
            self._set_open(step.id, after is not None and not after.final)
        if after and after.state is StepState.PENDING:
            self._pending[after.id] = after
            for need in after.needs:
                self._dependents[need].add(after.id)
            self._count(after, len(self._open.intersection(after.needs)))

    def _set_open(self, name: str, is_open: bool) -> None:
        if is_open != (name in self._open):
            (self._open.add if is_open else self._open.remove)(name)
            for dependent in self._dependents.get(name, ()):
                self._count(self._pending[dependent], self._open_needs[dependent] + (1 if is_open else -1))

    def _count(self, step: Step, open_needs: int) -> None:
        self._open_needs[step.id] = open_needs
        if open_needs:
            _discard(self._ready, step.run, step.id)
        else:
            self._ready[step.run].add(step.id)


def _discard(sets: dict[str, set[str]], key: str, member: str) -> None:
    """Remove a member, and its set once that is empty, so that a long `watch` does not grow."""
    if key in sets:
        sets[key].discard(member)
        if not sets[key]:
            del sets[key]
