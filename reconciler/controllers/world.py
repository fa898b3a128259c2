"""All that a pass may know, and the changes that it has decided on so far."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec.structs import replace

from reconciler.model.base import Record
from reconciler.model.effects import EffectResult, Query
from reconciler.model.index import Records
from reconciler.model.mutation import Mutation
from reconciler.model.queries import Archived, ResultOf
from reconciler.model.workspace import Workspace
from reconciler.spec.catalog import Spec
from reconciler.spec.compiled import digest

if TYPE_CHECKING:
    from reconciler.spec.settings_file import Settings

R = TypeVar("R", bound=Record)
T = TypeVar("T")

WakePriority = Literal["distant", "work", "hold"]
"""Who stays for a deadline: only `watch`; also `watch --until-idle`; also a tick, if it is near enough."""


class World:
    """Changes take effect in `records` at once, so each controller sees the earlier ones'. `undo` takes them back."""

    def __init__(
        self,
        spec: Spec,
        records: Records,
        observe: Callable[[Query[Any]], Any],
        *,
        now: float,
        uptime: float,
        commit: int,
        troubles: Sequence[tuple[Record, str]] = (),
    ) -> None:
        self.spec = spec
        self.settings: Settings = spec.settings
        self.records = records
        self.now = now
        self.uptime = uptime
        self.commit = commit
        """The number that this pass's commit will have."""
        self.troubles = troubles
        """Records whose effects failed, each with the error."""
        self.mutations: list[Mutation] = []
        self.texts: dict[str, str] = {}
        self.wakes: dict[WakePriority, float] = {}
        self._observe = observe
        self._answers: dict[tuple[type, str], Any] = {}

    @property
    def workspace(self) -> Workspace:
        return self.records.get(Workspace, "workspace") or Workspace(id="workspace", created_at=self.now)

    @property
    def paused(self) -> bool:
        return self.workspace.state == "paused"

    def query(self, query: Query[T]) -> T:
        key = type(query), query.key
        if key not in self._answers:
            self._answers[key] = self._observe(query)
        return self._answers[key]

    def receipt(self, key: str) -> EffectResult | None:
        return self.query(ResultOf(key=key))

    def find(self, kind: type[R], record_id: str) -> R | None:
        """A live record, or else a finished one."""
        if live := self.records.get(kind, record_id):
            return live
        name = kind.__name__.lower()
        found = self.query(Archived(key=f"{name}/{record_id}", kind=name, id=record_id))
        return found if isinstance(found, kind) else None

    def create(self, record: R, reason: str = "") -> R:
        """A change without a reason is bookkeeping, and is not shown."""
        if self.records.get(type(record), record.id):
            raise ValueError(f"{record.kind} {record.id} exists already")
        now, commit = self.now, self.commit
        new = replace(
            record,
            state=record.machine.initial,
            reason=reason,
            created_at=now,
            since=now,
            created_commit=commit,
            transition_commit=commit,
        )
        self._apply(Mutation(None, None, new, reason))
        return new

    def transition(self, record: R, trigger: str, reason: str, /, **fields: Any) -> R:
        state = record.machine.next(record.state, trigger)
        moved = replace(record, state=state, reason=reason, since=self.now, transition_commit=self.commit, **fields)
        self._apply(Mutation(record, trigger, moved, reason))
        return moved

    def update(self, record: R, /, **fields: Any) -> R:
        """Change fields other than the state."""
        amended = replace(record, **fields)
        if amended.state != record.state:
            raise ValueError("only a trigger changes a state")
        if amended == record:
            return record
        self._apply(Mutation(record, None, amended))
        return amended

    def archive(self, record: Record) -> None:
        self._apply(Mutation(record, None, None))

    def restore(self, kind: type[R], record_id: str) -> R:
        """The record, brought back from the archive if need be."""
        found = self.find(kind, record_id)
        if found is None:
            raise LookupError(f"{kind.__name__.lower()} {record_id} is no longer in the archive")
        if not self.records.get(kind, record_id):
            self._apply(Mutation(None, None, found))
        return found

    def store_blob(self, text: str) -> str:
        """Store a large text beside the ledger, and give the digest that a record refers to it by."""
        key = digest(text)
        self.texts[key] = text
        return key

    def wake(self, at: float, urge: WakePriority = "distant") -> None:
        self.wakes[urge] = min(at, self.wakes.get(urge, at))

    def due(self, deadline: float, urge: WakePriority = "distant") -> bool:
        """Whether a deadline has passed. If not, there will be a pass when it has."""
        if self.now < deadline:
            self.wake(deadline, urge)
        return self.now >= deadline

    def undo(self, kept: int = 0) -> None:
        while len(self.mutations) > kept:
            change = self.mutations.pop()
            self.records.swap(change.after, change.before)

    def _apply(self, change: Mutation) -> None:
        before = change.before
        if before is not None and self.records.get(type(before), before.id) is not before:
            raise ValueError(f"{before.kind} {before.id} has changed since it was read")
        self.records.swap(before, change.after)
        self.mutations.append(change)
