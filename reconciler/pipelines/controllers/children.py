"""The tasks that a step has planned. They are steps of its run like any other, and it ends when they have.

So they need no rules of their own for the budget, the blast radius, a cancel or a retry. They are created in the commit
that closes the planner's task out, which happens once.
"""

from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import count
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.reason import Cause
from reconciler.core.world import World
from reconciler.pipelines.model.run import Run, Step, StepState
from reconciler.tasks.controllers.lifecycle import withdraw
from reconciler.tasks.model.task import Cancellation, Task, plan_of


def has_work_planned(task: Task) -> bool:
    """A planner that a person has resolved leaves nothing to start."""
    return bool(task.plan and task.plan.cleared and task.plan.tasks and not task.resolution)


def spawn(world: World, step: Step, task: Task, outputs: dict[str, str]) -> None:
    run, prefix = world.records.need(Run, step.run), f"{step.rule.id}."
    rules = [
        replace(rule, id=prefix + rule.id, needs=tuple(prefix + need for need in rule.needs))
        for rule in plan_of(task).tasks
    ]
    for position, rule in enumerate(rules, len(run.steps)):
        world.create(Step(id=run.part(rule.id), run=run.id, position=position, rule=rule, parent=step.rule.id))
    names = tuple(rule.id for rule in rules)
    world.update(run, steps=(*run.steps, *names))
    reason = f"waits for the {count(len(names), 'task')} that it planned"
    step = world.transition(step, StepState.AWAITING_CHILDREN, reason, children=names, outputs=outputs)
    if by := run.cancelled_by or (task.cancellation and task.cancellation.by):
        cancel_children(world, step, by)


def failed_planner(world: World, name: str) -> Step | None:
    """Its own task is done, so to retry it is to retry those of its children that have ended badly."""
    step = None if id_problem(name) else world.find(Step, name)
    return step if step and step.children and step.final and step.state is not StepState.SUCCEEDED else None


def children_of(world: World, step: Step) -> list[Step]:
    return [world.records.need(Step, f"{step.run}.{name}") for name in step.children]


def cancel_children(world: World, step: Step, by: str) -> None:
    for child in children_of(world, step):
        if child.state is StepState.PENDING:
            world.transition(child, StepState.CANCELLED, f"cancelled by {by}")
        elif task := world.records.get(Task, child.id):
            withdraw(world, task, Cancellation(by=by))


def _end(world: World, step: Step) -> None:
    # The last to start is the likeliest to be open, and this is asked in every pass.
    if not all(world.records.need(Step, f"{step.run}.{name}").final for name in reversed(step.children)):
        return
    children = children_of(world, step)
    for state in (StepState.FAILED, StepState.CANCELLED, StepState.SKIPPED):
        if ended := [child for child in children if child.state is state]:
            more = f" (and {len(ended) - 1} more)" if len(ended) > 1 else ""
            first = min(ended, key=lambda child: child.reason.cause is Cause.REJECTED)
            world.transition(step, state, first.reason.about(f"its task {first.rule.id}{more}: "))
            return
    world.transition(step, StepState.SUCCEEDED, f"its {count(len(children), 'task')} succeeded")


CONTROLLERS = (Controller(Step, (StepState.AWAITING_CHILDREN,), _end),)
