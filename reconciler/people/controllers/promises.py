"""Making, resolving and listing promises."""

from typing import Any

from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import one_line
from reconciler.core.notices import notify
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.request import Actor, Permission, Request
from reconciler.people.model.promise import ForeignView, Promise, PromisedTask, PromiseState, Registry, WriteView
from reconciler.pipelines.controllers.runs import id_taken
from reconciler.tasks.controllers.clock import local_time
from reconciler.tasks.model.task import Task

TEXT_MAX = 4000
_RESOLVED_KEPT = 200


def open_promises(world: World) -> list[Promise]:
    """Oldest first."""
    return world.records.of(Promise, PromiseState.OPEN)


def promise_line(world: World, promise: Promise, limit: int = 300, *, with_task: bool = True) -> str:
    notes = [f"task {promise.task}"] if promise.task and with_task else []
    notes += [f"due {local_time(world, promise.due_at):%Y-%m-%d %H:%M}"] if promise.due_at else []
    return f"#{promise.id} {one_line(promise.description, limit)}" + (f" ({', '.join(notes)})" if notes else "")


def promise_json(world: World, promise: Promise) -> dict[str, Any]:
    def time(at: float | None) -> str | None:
        return local_time(world, at).isoformat(timespec="seconds") if at else None

    return {
        "id": promise.position,
        "description": promise.description,
        "task_id": promise.task,
        "state": promise.state,
        "by": promise.by,
        "created_at": time(promise.created_at),
        "due_at": time(promise.due_at),
        "resolved_at": time(promise.since) if promise.final else None,
        "dispatches": promise.sequel and promise.sequel.assignment.id,
    }


def record_promise(
    world: World,
    text: str,
    by: str,
    task: str | None = None,
    due_at: float | None = None,
    sequel: PromisedTask | None = None,
) -> Promise | None:
    """Empty text records nothing."""
    if len(text) > TEXT_MAX:
        raise Refused(f"a promise has at most {TEXT_MAX:,} characters, and this has {len(text):,}; shorten it")
    description = one_line(redact(text), TEXT_MAX)
    if not description:
        return None
    registry = _revise(world)
    number = world.update(registry, last_id=registry.last_id + 1).last_id
    promise = Promise(id=str(number), description=description, by=by, task=task, due_at=due_at, sequel=sequel)
    return world.create(promise, one_line(description))


def record_followups(world: World, task: str, texts: tuple[str, ...], by: str) -> None:
    """What is open for this task already is not recorded again, since a later attempt may repeat itself."""
    known = {promise.description for promise in open_promises(world) if promise.task == task} if texts else set[str]()
    for text in dict.fromkeys(texts):
        if text not in known:
            record_promise(world, text, by, task)


def resolve(world: World, promise: Promise, reason: str) -> None:
    _revise(world)
    world.transition(promise, PromiseState.RESOLVED, reason, sequel=None)
    for old in sorted(world.records.of(Promise, PromiseState.RESOLVED), key=lambda kept: kept.entered_seq)[
        :-_RESOLVED_KEPT
    ]:
        world.archive(old)


def _revise(world: World) -> Registry:
    registry = world.records.get(Registry, "promises") or world.create(Registry(id="promises"))
    return spare_foreign_view(world, world.update(registry, revision=registry.revision + 1))


def spare_foreign_view(world: World, registry: Registry) -> Registry:
    """Another program's file makes way for ours only after this has been committed."""
    foreign = world.query(ForeignView())
    if foreign in (None, registry.foreign):
        return registry
    backup = f"pending-actions.json.backup-{world.seq}"
    text = (
        f"Another program wrote or damaged memory/pending-actions.json, so it is kept as memory/{backup}. "
        "Its entries were not taken over; record those that are still open with `reconcile promise add`"
    )
    notify(world, "warning", "pending-actions.json", text)
    return world.update(registry, foreign=foreign, backup=backup)


def owed_view(world: World, registry: Registry) -> list[WriteView]:
    return [WriteView(key="pending-actions", registry=registry, promises=tuple(open_promises(world)))]


class AddPromise(Request[int], frozen=True):
    text: str
    task: str | None = None
    due_at: float | None = None
    sequel: PromisedTask | None = None

    @property
    def permission(self) -> Permission:
        return Permission.ANYBODY

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World, by: Actor) -> int:
        if self.task is not None and (problem := id_problem(self.task)):
            raise Refused(f"'{one_line(self.task)}' cannot be a task's id: {problem}")
        if self.sequel:
            name = self.sequel.assignment.id
            if not (self.task and world.find(Task, self.task)):
                raise Refused("a task file is dispatched when one of our tasks is done; name that task with --task")
            if id_taken(world, name) or any(p.sequel and p.sequel.assignment.id == name for p in open_promises(world)):
                raise Refused(f"the id {name} is taken, so nothing was recorded. Pass --id")
        promise = record_promise(world, self.text, by.name, self.task, self.due_at, self.sequel)
        if promise is None:
            raise Refused("the text is empty, so nothing was recorded. Say what was promised")
        return promise.position


class ResolvePromise(Request[str], frozen=True):
    id: str
    discard: bool = False
    """The person knows that the task which it would dispatch is then never run."""

    @property
    def permission(self) -> Permission:
        return Permission.ANYBODY

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World, by: Actor) -> str:
        promise = world.records.get(Promise, self.id.removeprefix("#"))
        if promise is None:
            raise Refused(f"there is no promise '{one_line(self.id)}'; `reconcile promise pending` lists the open ones")
        if promise.final:
            return f"Promise {promise.id} is resolved already."
        sequel = promise.sequel and promise.sequel.assignment.id
        if sequel and not self.discard:
            raise Refused(
                f"promise {promise.id} dispatches the task {sequel} when {promise.task} is done, and marking it as "
                f"kept would discard that task. If you mean that: `reconcile promise resolve {promise.id} --discard`"
            )
        resolve(world, promise, f"resolved by {by.name}")
        return f"Resolved promise {promise.id}." + (f" Its task {sequel} is discarded." if sequel else "")


class PrunePromises(Request[int], frozen=True):
    """Forget the resolved promises, and say how many there were. Their ids are not used again."""

    @property
    def permission(self) -> Permission:
        return Permission.ANYBODY

    def apply(self, world: World, by: Actor) -> int:
        resolved = world.records.of(Promise, PromiseState.RESOLVED)
        for promise in resolved:
            world.archive(promise)
        return len(resolved)
