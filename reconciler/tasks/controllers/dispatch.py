"""Requests that bring new work."""

from reconciler.config.compiled import TaskFile
from reconciler.config.guards.ids import id_problem
from reconciler.config.terms import held_to
from reconciler.config.values import replace
from reconciler.core.notices import announce_waivers, notify
from reconciler.core.world import World
from reconciler.errors import NeedsOption, Refused
from reconciler.merge.model.references import references_in
from reconciler.people.controllers.promises import record_followups
from reconciler.people.controllers.request import Actor, Permission, Request
from reconciler.pipelines.controllers.runs import create_run, id_taken
from reconciler.tasks.controllers.admission import unaffordable
from reconciler.tasks.controllers.adoption import adopt, closeout_of_lost_task
from reconciler.tasks.controllers.dependencies import Lack, Unmet, unmet
from reconciler.tasks.controllers.lookup import frozen_terms
from reconciler.tasks.controllers.teams import Load, team_wait_reason
from reconciler.tasks.model.queues import TaskQueues, pool_of
from reconciler.tasks.model.task import Round, Task
from reconciler.tasks.model.usage import Budget


class StartRun(Request[str], frozen=True):
    pipeline: str
    params: dict[str, str] = {}

    @property
    def permission(self) -> Permission:
        return Permission.START_WORK

    @property
    def ticks(self) -> bool:
        return True

    def apply(self, world: World, by: Actor) -> str:
        compiled = world.spec.pipeline(self.pipeline).compiled()
        return create_run(world, compiled, f"requested by {by.name}", params=self.params).id


class Dispatch(Request[list[str]], frozen=True):
    """All of the tasks, or none. One that a restore has lost comes back with its ending, and is not run again."""

    task_files: tuple[TaskFile, ...]
    team: str
    """The team for the files that name none."""
    queue: bool = False
    after: tuple[str, ...] = ()
    followups: tuple[str, ...] = ()
    only_new: frozenset[str] = frozenset()
    """The ids that are passed over if they are taken, as by a dispatch of the same folder a moment ago."""

    @property
    def permission(self) -> Permission:
        return Permission.DECIDE if any(file.spec.waivers for file in self.task_files) else Permission.START_WORK

    @property
    def ticks(self) -> bool:
        return True

    def apply(self, world: World, by: Actor) -> list[str]:
        for upstream in self.after:
            if lacking := obstacle(world, upstream):
                raise Refused(f"nothing was dispatched: it would come after {lacking}. {lacking.way_on}")
        files = [file for file in self.task_files if file.id not in self.only_new or can_dispatch(world, file.id)]
        together = {file.id for file in self.task_files}
        ids = [self._create(world, by, file, position, together) for position, file in enumerate(files)]
        if not (self.queue or self.after):
            _require_slots(world, ids)
        return ids

    def _create(self, world: World, by: Actor, task_file: TaskFile, position: int, together: set[str]) -> str:
        if not can_dispatch(world, task_file.id):
            raise NeedsOption(
                f"the id {task_file.id} is taken, so nothing was dispatched", "id", "with another, or use `retry`"
            )
        if task_file.spec.opts_out and by.is_agent_in(world):
            raise Refused("only a person may opt out of the repository's review, examiner or prove. Leave that key out")
        if task_file.spec.replace_verify and by.is_agent_in(world):
            raise Refused(
                "only a person may set replace_verify. Leave it out, and the task's verify runs after the rest"
            )
        lost = closeout_of_lost_task(world, task_file.id)
        if not lost:
            _check_dependencies(world, task_file, together)
        budget = task_file.token_budget or world.settings.limits.task_tokens
        if problem := unaffordable(world, budget):
            raise Refused(f"{task_file.id} was not dispatched: {problem}. Lower token_budget or limits.task_tokens")
        world.store_blob(task_file.text)
        world.create(Budget(id=task_file.id, limit=budget))
        terms = frozen_terms(world, task_file.spec.repository) if task_file.spec.scope else None
        scope = task_file.spec.scope
        task = Task(
            id=task_file.id,
            team=task_file.team or self.team,
            # A promise's file was validated when the promise was made, and the floor may have risen since.
            spec=replace(held_to(terms, task_file.spec), token_estimate=budget),
            terms=terms,
            budget=task_file.id,
            position=position,
            after=tuple(dict.fromkeys([*self.after, *(name for name in task_file.depends_on if not id_problem(name))])),
            dispatched_by=by.name,
            round=Round(opened_at=world.now),
            named_issues=tuple(sorted(references_in(task_file.text))) if scope and scope.merge_policy == "pr" else (),
        )
        record_followups(world, task.id, self.followups, by.name)
        task = world.create(task, f"dispatched to team {' or '.join(pool_of(task))} by {by.name}")
        if lost:
            adopt(world, task, lost)
        announce_waivers(world, task.id, by.name, task.spec.waivers)
        if task.spec.scope is None:
            text = f"Warning: {by.name} dispatched {task.id} with no scope (--allow-no-scope)"
            notify(world, "log", task.id, text)
        return task.id


def dispatch_of_typed(world: World, task_file: TaskFile) -> Dispatch:
    """The request for a ticket that has no file. The same words may come again, but not while their task is open."""
    name, number = task_file.id, 1
    while id_taken(world, name):
        if (task := world.records.get(Task, name)) and not task.final:
            raise Refused(f"this ticket is under way already, as {name}")
        number += 1
        name = f"{task_file.id}-{number}"
    return Dispatch((replace(task_file, id=name),), "", queue=True)


def can_dispatch(world: World, name: str) -> bool:
    """Whether the id is free, or is that of a task which a restore has lost."""
    return not id_taken(world, name) or closeout_of_lost_task(world, name) is not None


def obstacle(world: World, name: str) -> Unmet | None:
    """Why nothing may be dispatched to come after this task. One that may yet get done is no obstacle."""
    lacking = unmet(world, name, ask_git=True)
    return lacking if lacking and lacking.lack is not Lack.UNFINISHED else None


def _check_dependencies(world: World, task_file: TaskFile, together: set[str]) -> None:
    """The command line has settled these names already. A file that came by another way may have any."""
    for name in task_file.depends_on:
        if name == task_file.id:
            raise Refused(f"dependency cycle: {name} depends on itself")
        if name not in together and (lacking := obstacle(world, name)):
            raise Refused(f"{task_file.id} was not dispatched: it depends on {lacking}. {lacking.way_on}")


def _require_slots(world: World, ids: list[str]) -> None:
    """Each new task that waits for no other must get a slot, after those that are ahead of it."""
    load, new = Load(world), set(ids)
    for task in world.records.index(TaskQueues).in_turn():
        free = [name for name in pool_of(task) if not team_wait_reason(world, name, load)]
        if free:
            load.slots[free[0]] += 1
        elif task.id in new:
            busy = team_wait_reason(world, task.team, load)
            raise NeedsOption(f"nothing was dispatched: {busy}", "queue", "to wait for a free slot")
