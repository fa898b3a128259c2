"""All that a pass may know, and the mutations that it has decided on so far.

A pass is a transaction on the live records. Each mutation takes effect in `records` at once, so a controller sees the
work of those before it, and `undo` takes mutations back: those of one record that has raised, or all of them once the
plan has been read off. Nothing is final until the engine commits that plan.

The outside is read through `query`, when a controller needs it, and each answer is kept for the rest of the pass. So
planning is not pure, but it is deterministic: the same records, time and answers give the same plan in any process.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, Literal, ParamSpec, TypeVar, cast

from reconciler.config.catalog import Spec
from reconciler.config.compiled import digest
from reconciler.config.values import Replaceable, replace
from reconciler.core.effects import AbandonedJob, Archived, EffectResult, Query, ResultOf
from reconciler.core.machine import IllegalTransition
from reconciler.core.mutation import Mutation
from reconciler.core.reason import NO_REASON, Reason, as_reason
from reconciler.core.record import Record
from reconciler.core.records import Records
from reconciler.core.workspace import Workspace, WorkspaceState

R = TypeVar("R", bound=Record)
T = TypeVar("T")
Fields = ParamSpec("Fields")

WakePriority = Literal["distant", "work", "hold"]
"""Who stays for a deadline: only `watch`; also `watch --until-idle`; also a tick, if it is near enough."""


class World:
    def __init__(
        self,
        spec: Spec,
        records: Records,
        observe: Callable[[Query[Any]], Any],
        *,
        now: float,
        uptime: float,
        seq: int,
        first_seq: int = 0,
        troubles: Sequence[tuple[Record, str]] = (),
    ) -> None:
        self.spec = spec
        self.settings = spec.settings
        self.records = records
        self.now = now
        self.uptime = uptime
        self.seq = seq
        """The number that this pass's commit will have."""
        self.first_seq = first_seq
        """The ledger's last commit when this process began. What is older, a new tick looks at without waiting."""
        self.troubles = troubles
        """Records whose effects failed, each with the error."""
        self.held: set[tuple[str, str]] = set()
        """The subjects for which deciding has raised. Nothing more is decided for them in this pass."""
        self.mutations: list[Mutation] = []
        self.texts: dict[str, str] = {}
        self.wakes: dict[WakePriority, float] = {}
        self._observe = observe
        self._archived: dict[tuple[type, str], list[Record]] = defaultdict(list)
        """What this pass has archived, which the archive itself does not have yet. The newest is last."""
        self._answers: dict[tuple[type, str], Any] = {}

    @property
    def workspace(self) -> Workspace:
        return self.records.get(Workspace, "workspace") or Workspace(id="workspace", created_at=self.now)

    @property
    def paused(self) -> bool:
        return self.workspace.state is WorkspaceState.PAUSED

    def query(self, query: Query[T]) -> T:
        key = type(query), query.key
        if key not in self._answers:
            self._answers[key] = self._observe(query)
        return self._answers[key]

    def result(self, key: str) -> EffectResult | None:
        """The result of the effect or job with this key. `jobs.py` is how a job's is read."""
        return self.query(ResultOf(key=key))

    def has_committed(self, record: Record) -> bool:
        """Whether an earlier pass put the record into its state. Only then can that state's job have started."""
        return record.entered_seq != self.seq

    def find(self, kind: type[R], record_id: str) -> R | None:
        """A live record, or else a finished one. Raises Refused if the archive has it and cannot read it."""
        if live := self.records.get(kind, record_id):
            return live
        if archived := kind.folder and self._archived.get((kind, record_id)):
            return cast(R, archived[-1])
        found = self.query(Archived(key=f"{kind.kind}/{record_id}", kind=kind.kind, id=record_id))
        return found if isinstance(found, kind) else None

    def create(self, record: R, reason: Reason | str = NO_REASON) -> R:
        """A mutation without a reason is bookkeeping, and is not shown."""
        if self.records.get(type(record), record.id):
            raise ValueError(f"{record.kind} {record.id} exists already")
        new = replace(
            record,
            state=record.machine.initial,
            reason=as_reason(reason),
            created_at=self.now,
            since=self.now,
            created_seq=self.seq,
            entered_seq=self.seq,
        )
        self._apply(Mutation(None, new, new.reason))
        return new

    def transition(
        self,
        record: Replaceable[Fields, R],
        to: StrEnum,
        reason: Reason | str,
        /,
        *args: Fields.args,
        **fields: Fields.kwargs,
    ) -> R:
        """The only way in which a state changes. Raises IllegalTransition unless the record's table allows it."""
        before = cast(R, record)
        moved = self._entering(replace(record, *args, **fields), to, as_reason(reason), restarts=0)
        before.machine.check(before.state, to, moved, self.records)
        self._apply(Mutation(before, moved, moved.reason))
        return moved

    def restart(self, record: R, reason: Reason | str) -> R:
        """Enter the same state again. That gives the record a new key, and so its state a new job."""
        restarted = self._entering(record, record.state, as_reason(reason), restarts=record.restarts + 1)
        self._apply(Mutation(record, restarted, restarted.reason))
        return restarted

    def _entering(self, record: R, state: str, reason: Reason, restarts: int) -> R:
        return replace(record, state=state, reason=reason, since=self.now, entered_seq=self.seq, restarts=restarts)

    def update(self, record: Replaceable[Fields, R], /, *args: Fields.args, **fields: Fields.kwargs) -> R:
        """Change fields other than the state."""
        before, after = cast(R, record), replace(record, *args, **fields)
        if after.state is not before.state:
            raise IllegalTransition("only a transition changes a state")
        if after == before:
            return before
        self._apply(Mutation(before, after))
        return after

    def archive(self, record: Record) -> None:
        self._apply(Mutation(record, None))
        self._archived[type(record), record.id].append(record)

    def restore(self, kind: type[R], record_id: str) -> R:
        """The record, brought back from the archive if need be."""
        found = self.find(kind, record_id)
        if found is None:
            raise LookupError(f"{kind.kind} {record_id} is no longer in the archive")
        if not self.records.get(kind, record_id):
            self._apply(Mutation(None, found))
        return found

    def amend(self, kind: type[R], record_id: str, change: Callable[[R], R]) -> None:
        """Change fields of a record wherever it is. One in the archive stays there, and one that is gone is left."""
        live, found = self.records.get(kind, record_id), self.find(kind, record_id)
        if found is None or (changed := change(found)) == found:
            return
        if changed.state is not found.state:
            raise IllegalTransition("only a transition changes a state")
        self._apply(Mutation(self.restore(kind, record_id), changed))
        if live is None:
            self.archive(changed)

    def store_blob(self, text: str) -> str:
        """Store a large text beside the ledger, and give the digest that a record refers to it by."""
        key = digest(text)
        self.texts[key] = text
        return key

    def wake(self, at: float, priority: WakePriority = "distant") -> None:
        self.wakes[priority] = min(at, self.wakes.get(priority, at))

    def due(self, deadline: float, priority: WakePriority = "distant") -> bool:
        """Whether a deadline has passed. If not, there will be a pass when it has."""
        if self.now < deadline:
            self.wake(deadline, priority)
        return self.now >= deadline

    def undo(self, kept: int = 0) -> None:
        while len(self.mutations) > kept:
            mutation = self.mutations.pop()
            self.records.swap(mutation.after, mutation.before)
            if mutation.before and mutation.after is None:
                self._archived[type(mutation.before), mutation.before.id].pop()

    def _apply(self, mutation: Mutation) -> None:
        before = mutation.before
        if before is not None and self.records.get(type(before), before.id) is not before:
            raise ValueError(f"{before.kind} {before.id} has changed since it was read")
        self.records.swap(before, mutation.after)
        self.mutations.append(mutation)
        if before and before.owes_job and not (mutation.after and mutation.after.key == before.key):
            self._abandon_job_of(before)

    def _abandon_job_of(self, record: Record) -> None:
        """Have the job ended that a record has just stopped waiting for.

        The job is asked to stop, and killed once its grace is over. Until it has ended, the planner holds back whatever
        else the record's subject owes, so nothing is closed out or started again beside it.
        """
        if self.has_committed(record) and self.result(record.key) is None:
            self.create(AbandonedJob(id=record.key, owner=record.subject_id[1], queue=record.job_queue))
