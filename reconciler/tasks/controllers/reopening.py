"""Brings finished work back to life, with all that hangs on it: its budget, its run, and its dependants."""

from collections.abc import Callable

from reconciler.config.guards.text import one_line
from reconciler.config.terms import Terms, differences
from reconciler.config.values import replace
from reconciler.core.notices import clean
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.explain import Subject
from reconciler.pipelines.controllers.steps import reopen_step
from reconciler.pipelines.model.run import Gate, GateState, Run, RunState, Step, StepState
from reconciler.tasks.controllers.dependants import bring_back_dependants
from reconciler.tasks.controllers.lifecycle import reopen
from reconciler.tasks.controllers.lookup import frozen_terms
from reconciler.tasks.model.task import Task, TaskFields, TaskRole, terms_of
from reconciler.tasks.model.usage import Budget
from reconciler.tasks.model.view import TaskView


class Reopening:
    """One person's reopening of a task, a step or a run."""

    def __init__(self, world: World, reason: str, *, new_terms: bool) -> None:
        self._world, self._reason, self._new_terms = world, reason, new_terms
        self.tasks: list[str] = []
        """Those that are queued again, or will be when their skipped steps get their turn."""
        self.dependants: list[str] = []
        """Those that had been cancelled for one of them, and wait for it again."""
        self.changed_terms: list[str] = []

    def reopen(self, found: Subject, prepare: Callable[[Task], Task] | None = None) -> None:
        """`prepare` may change a task first."""
        world, owner = self._world, found.id if isinstance(found, Run) else found.run or found.id
        try:
            world.restore(Budget, owner)
            if isinstance(found, TaskView) and not found.run:
                self._reopen_task(found.id, prepare)
            else:
                self._reopen_run(world.restore(Run, owner), found, prepare)
        except LookupError as error:
            raise Refused(f"{found.id} cannot be retried: {error}") from None

    def _reopen_task(self, task_id: str, prepare: Callable[[Task], Task] | None) -> None:
        world = self._world
        before = world.restore(Task, task_id)
        task = prepare(before) if prepare else before
        terms = renewed_terms(world, task) if self._new_terms else task.terms
        changed = differences(task.terms, terms) if task.terms and terms else []
        if task.team != before.team:
            changed.append(f"its team was {before.team}, and is now {task.team}")
        reason = one_line(clean("; ".join([self._reason, *changed])), 600)
        if task.run:
            reopen_step(world, task, reason)
        else:
            reopen(world, task, terms, reason)
        self.tasks.append(task_id)
        self.changed_terms += changed
        self.dependants += bring_back_dependants(world, task_id)

    def _reopen_run(self, run: Run, found: Subject, prepare: Callable[[Task], Task] | None) -> None:
        world, reason, everything = self._world, self._reason, isinstance(found, Run) or bool(run.cancelled_by)
        if run.state is RunState.SUCCEEDED:
            raise Refused(f"{run.id} has succeeded, so there is nothing to retry")
        if run.cancelled_by and not run.final:
            raise Refused(f"{run.id} is still being cancelled; retry when it has ended")
        for name, old in run.all_terms.items() if self._new_terms else ():
            self.changed_terms += differences(old, terms := frozen_terms(world, name))
            run = give_terms(world, run, terms)
        if run.final:
            world.transition(run, RunState.PENDING, reason, cancelled_by=None)
        for gate in [world.restore(Gate, run.part(name)) for name in run.gates]:
            if gate.state in (GateState.FAILED, GateState.DROPPED):
                world.transition(gate, GateState.PENDING, reason, checks=0, decided_by=None)
        for step in [world.restore(Step, run.part(name)) for name in run.steps]:
            named = found.id in (step.id, step.parent and run.part(step.parent))
            chosen = (everything or named) and step.state in (StepState.FAILED, StepState.CANCELLED)
            if step.children:  # Its plan stands, and it ends as they do.
                if step.final and step.state is not StepState.SUCCEEDED:
                    world.transition(step, StepState.AWAITING_CHILDREN, reason)
            elif step.state is StepState.SKIPPED or (chosen and not step.has_task):
                world.transition(step, StepState.PENDING, reason)
                if prepare and step.has_task and (everything or named):
                    self.tasks.append(prepare(world.restore(Task, step.id)).id)
            elif chosen:
                world.transition(step, StepState.RUNNING, reason)
                self._reopen_task(step.id, prepare)


def give_terms(world: World, run: Run, terms: Terms) -> Run:
    """Replace the run's terms for the repository that these are about."""
    if name := terms.target.name:
        return world.update(run, further_terms=run.further_terms | {name: terms})
    return world.update(run, terms=terms)


def renewed_terms(world: World, task: TaskFields) -> Terms:
    """A revert stays with the branch that the change landed on."""
    terms = frozen_terms(world, task.spec.repository)
    return replace(terms, target=terms_of(task).target) if task.role is TaskRole.REVERT else terms


def with_old_report(world: World, ended: TaskView) -> Task:
    """Give a reopened task its old report back. No agent reports again, and the commit's message needs one."""
    task = world.records.get(Task, ended.id)
    if task is None or task.final:
        raise Refused(f"{ended.id} was skipped, and its run must get to it first: `reconcile retry {ended.run}`")
    # Its hints and follow-ups were passed on at its closeout.
    report = ended.round.report and replace(ended.round.report, status=None, relay_hints=(), followups=())
    return world.update(task, round=replace(task.round, report=report, message=ended.round.message))


def live_again(world: World, found: TaskView, by: str) -> Task:
    """The task as a live record, on the terms that it had."""
    if not found.final:
        return world.records.need(Task, found.id)
    Reopening(world, f"taken up again by {by}", new_terms=False).reopen(found)
    return with_old_report(world, found)
