"""The queued tasks that could start, in the order in which they are offered a slot.

Tasks that need the same things share a queue, so admission leaves all of them alone while one of those is lacking. A
task that comes after unfinished work is in no queue at all. So admission costs the same with 20 tickets as with 2,000.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from reconciler.core.records import Index, Records
from reconciler.pipelines.model.run import Run
from reconciler.tasks.model.task import Task, TaskFields, TaskState

Pool = tuple[str, ...]
_Place = tuple[bool, int, int, int, str]


def pool_of(task: TaskFields) -> Pool:
    """The teams that may run it, the preferred one first."""
    return task.spec.pool or (task.team,)


class Demand(NamedTuple):
    """What the tasks of one queue have in common."""

    pool: Pool
    repository: str
    run: str | None
    has_scope: bool
    has_prompt: bool
    token_digits: int
    """The length of its reservation in binary. With the exact figure, each ticket could have a queue of its own."""


def demand_of(task: Task) -> Demand:
    spec = task.spec
    has_scope, has_prompt = spec.scope is not None, bool(spec.prompt_digest)
    return Demand(pool_of(task), spec.repository, task.run, has_scope, has_prompt, spec.token_estimate.bit_length())


def _place(task: Task) -> _Place:
    """A helper goes first, since a change waits for it. Then the highest priority, and then the oldest."""
    return not task.is_helper, -task.spec.priority, task.created_seq, task.position, task.id


def _awaited(task: Task) -> set[str]:
    """A step's task is made only when its dependencies have succeeded."""
    return set() if task.run else set(task.after)


class TaskQueues(Index[Task]):
    kind = Task

    def __init__(self) -> None:
        self.with_scope: dict[str, Task] = {}
        """The queued tasks that have a scope, whether or not they could start."""
        self._queued: dict[str, Task] = {}
        self._open: set[str] = set()
        self._queues: dict[Demand, list[_Place]] = {}
        self._dependents: dict[str, set[str]] = {}
        self._open_needs: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._queues)

    def in_turn(self, has_room: Callable[[Demand], bool] = lambda _: True) -> Iterator[Task]:
        """Across all queues. Tasks may leave meanwhile, and a queue is given up once there is no room for it."""
        heads = [(queue[0], demand) for demand, queue in self._queues.items()]
        heapify(heads)
        while heads:
            place, demand = heappop(heads)
            if not has_room(demand):
                continue
            if task := self._queued.get(place[-1]):
                yield task
            queue = self._queues.get(demand, [])
            if (following := bisect_right(queue, place)) < len(queue):
                heappush(heads, (queue[following], demand))

    def stackable_on(self, names: Iterable[str]) -> list[Task]:
        """The tasks that come after one of these, and whose terms let them start on top of it, in turn."""
        found = {name: self._queued[name] for each in names for name in self._dependents.get(each, ())}
        return sorted((task for task in found.values() if task.terms and task.terms.stack), key=_place)

    def swap(self, before: Task | None, after: Task | None) -> None:
        if before and before.state is TaskState.QUEUED:
            self._leave(before)
        if task := after or before:
            self._set_open(task.id, after is not None and not after.final)
        if after and after.state is TaskState.QUEUED:
            self._enter(after)

    def _set_open(self, name: str, is_open: bool) -> None:
        if is_open == (name in self._open):
            return
        (self._open.add if is_open else self._open.remove)(name)
        for dependent in self._dependents.get(name, ()):
            self._unlist(self._queued[dependent])
            self._open_needs[dependent] += 1 if is_open else -1
            self._list(self._queued[dependent])

    def _enter(self, task: Task) -> None:
        self._queued[task.id], awaited = task, _awaited(task)
        for name in awaited:
            self._dependents.setdefault(name, set()).add(task.id)
        self._open_needs[task.id] = len(awaited & self._open)
        self._list(task)
        if task.spec.scope:
            self.with_scope[task.id] = task

    def _leave(self, task: Task) -> None:
        self.with_scope.pop(task.id, None)
        self._unlist(task)
        for name in _awaited(task):
            self._dependents[name].remove(task.id)
            if not self._dependents[name]:
                del self._dependents[name]
        del self._queued[task.id], self._open_needs[task.id]

    def _list(self, task: Task) -> None:
        if not self._open_needs[task.id]:
            insort(self._queues.setdefault(demand_of(task), []), _place(task))

    def _unlist(self, task: Task) -> None:
        if not self._open_needs[task.id]:
            queue = self._queues[demand := demand_of(task)]
            del queue[bisect_left(queue, _place(task))]
            if not queue:
                del self._queues[demand]


class OpenReverts(Index[Task]):
    kind = Task

    def __init__(self) -> None:
        self.by_reverted: dict[str, str] = {}
        """The id of each revert that is under way, by the id of the task that it takes back."""

    def swap(self, before: Task | None, after: Task | None) -> None:
        if before and before.reverts and not before.final:
            self.by_reverted.pop(before.reverts.task, None)
        if after and after.reverts and not after.final:
            self.by_reverted[after.reverts.task] = after.id


def has_open_work(records: Records) -> bool:
    return bool(records.count(Run, *Run.machine.open) or records.count(Task, *Task.machine.open))
