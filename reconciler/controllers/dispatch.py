"""Requests that bring new work."""

from reconciler.controllers.base import Request
from reconciler.controllers.notifications.notices import announce_waivers, notify
from reconciler.controllers.pipeline.runs import create_run, id_taken
from reconciler.controllers.promises import record_followups
from reconciler.controllers.task.admission import Load, team_wait_reason, unaffordable
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.model.task import Task, TaskState
from reconciler.model.usage import Budget
from reconciler.spec.compiled import TaskFile
from reconciler.spec.terms import present_terms
from reconciler.spec.values import replace


class StartRun(Request[str], frozen=True):
    pipeline: str
    by: str
    params: dict[str, str] = {}

    def apply(self, world: World) -> str:
        compiled = world.spec.pipeline(self.pipeline).compiled()
        return create_run(world, compiled, f"requested by {self.by}", params=self.params).id


class Dispatch(Request[list[str]], frozen=True):
    """All of the tasks, or none."""

    task_files: tuple[TaskFile, ...]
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
            if found.final and found.state not in (TaskState.DONE, TaskState.ESCALATED):
                raise Refused(f"--after names {upstream}, which is {found.state}; retry it first")
        ids = [self._create(world, task_file, position) for position, task_file in enumerate(self.task_files)]
        if not (self.queue or self.after):
            load = Load(world)
            load.slots[self.team] += sum(not task.after for task in world.records.queue(self.team)) - 1
            if busy := team_wait_reason(world, self.team, load):
                raise Refused(f"nothing was dispatched: {busy}. Pass --queue to wait for a free slot")
        return ids

    def _create(self, world: World, task_file: TaskFile, position: int) -> str:
        if id_taken(world, task_file.id):
            raise Refused(f"the id {task_file.id} is taken, so nothing was dispatched. Pass --id, or use `retry`")
        budget = task_file.token_budget or world.settings.limits.task_tokens
        if problem := unaffordable(world, budget):
            raise Refused(f"{task_file.id} was not dispatched: {problem}. Lower token_budget or limits.task_tokens")
        world.store_blob(task_file.text)
        world.create(Budget(id=task_file.id, limit=budget))
        task = Task(
            id=task_file.id,
            team=self.team,
            spec=replace(task_file.spec, token_estimate=budget),
            terms=present_terms(world.settings) if task_file.spec.scope else None,
            budget=task_file.id,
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
