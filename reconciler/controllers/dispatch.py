"""Requests that bring new work."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from reconciler.controllers.base import Request
from reconciler.controllers.notifications.notices import announce_waivers, notify
from reconciler.controllers.pipeline.runs import create_run, id_taken
from reconciler.controllers.promises import record_followups
from reconciler.controllers.task.admission import Load, team_wait_reason, unaffordable
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.model.task import Task
from reconciler.model.usage import Budget
from reconciler.spec.compiled import TaskFile


@dataclass(frozen=True)
class StartRun(Request[str]):
    pipeline: str
    by: str
    params: dict[str, str] = field(default_factory=dict[str, str])

    def apply(self, world: World) -> str:
        compiled = world.spec.pipeline(self.pipeline).compiled()
        return create_run(world, compiled, f"requested by {self.by}", params=self.params).id


@dataclass(frozen=True)
class Dispatch(Request[list[str]]):
    """All of the tasks, or none."""

    assignments: tuple[TaskFile, ...]
    team: str
    by: str
    queue: bool = False
    after: tuple[str, ...] = ()
    followups: tuple[str, ...] = ()

    def apply(self, world: World) -> list[str]:
        for upstream in self.after:
            found = world.find(Task, upstream)
            if found is None:
                raise Refused(f"--after names {upstream}, and there is no such task")
            if found.final and found.state not in ("done", "escalated"):
                raise Refused(f"--after names {upstream}, which is {found.state}; retry it first")
        ids = [self._create(world, assignment, position) for position, assignment in enumerate(self.assignments)]
        if not (self.queue or self.after):
            load = Load(world)
            load.slots[self.team] += sum(not task.after for task in world.records.queue(self.team)) - 1
            if busy := team_wait_reason(world, self.team, load):
                raise Refused(f"nothing was dispatched: {busy}. Pass --queue to wait for a free slot")
        return ids

    def _create(self, world: World, assignment: TaskFile, position: int) -> str:
        if id_taken(world, assignment.id):
            raise Refused(f"the id {assignment.id} is taken, so nothing was dispatched. Pass --id, or use `retry`")
        budget = assignment.token_budget or world.settings.limits.task_tokens
        if problem := unaffordable(world, budget):
            raise Refused(f"{assignment.id} was not dispatched: {problem}. Lower token_budget or limits.task_tokens")
        world.store_blob(assignment.text)
        world.create(Budget(id=assignment.id, limit=budget))
        task = Task(
            id=assignment.id,
            team=self.team,
            spec=replace(assignment.spec, token_estimate=budget),
            budget=assignment.id,
            position=position,
            after=self.after,
            opened_at=world.now,
        )
        record_followups(world, task.id, self.followups, self.by)
        world.create(task, f"dispatched to team {self.team} by {self.by}")
        announce_waivers(world, task.id, self.by, task.spec.waivers)
        if task.spec.scope is None:
            text = f"Warning: {self.by} dispatched {task.id} with no scope (--allow-no-scope)"
            notify(world, "log", task.id, text)
        return task.id
