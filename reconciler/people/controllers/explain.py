"""Finds what a person means by an id, and says what it waits for."""

from collections import defaultdict

from reconciler.config.guards.ids import id_problem
from reconciler.core.reason import Reason, as_reason
from reconciler.core.workspace import Problem
from reconciler.core.world import World
from reconciler.errors import Refused, describe_error
from reconciler.merge.controllers.waits import waits_in_queue
from reconciler.pipelines.controllers.children import children_of
from reconciler.pipelines.model.run import Gate, GateState, Run, RunState, Step, StepState
from reconciler.tasks.controllers.admission import run_wait_reason, wait_reason
from reconciler.tasks.controllers.attempts import status_of
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.controllers.teams import Load
from reconciler.tasks.model.attempt import AttemptState
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import TaskView

Subject = Run | TaskView | Step | Gate


def subject(world: World, name: str) -> Subject:
    """A step that has a task is spoken for by that task."""
    step = world.records.get(Step, name)
    if step and step.state is StepState.PENDING:
        return step
    for kind in () if id_problem(name) else (Run, Task, Step, Gate):
        if found := world.find(kind, name):
            return task_view(world, found) if isinstance(found, Task) else found
    raise Refused(f"there is no run, task or gate '{name}'; `reconcile status --all` lists them")


def dependants_of(world: World, name: str) -> list[str]:
    """The tasks and steps that wait for this one, directly or not, and that end if it ends badly."""
    records, waiting = world.records, defaultdict[str, list[str]](list)
    if step := records.get(Step, name):
        pairs = ((need, each.id) for each in records.of(Step, StepState.PENDING, run=step.run) for need in each.needs)
    else:
        pairs = ((need, task.id) for task in records.of(Task, *Task.machine.open) for need in task.after)
    for need, dependant in pairs:
        waiting[need].append(dependant)
    found = [name]
    for each in found:
        found += waiting.pop(each, ())
    return list(dict.fromkeys(found))[1:]


def explain(world: World, found: Subject, load: Load) -> Reason:
    """Why it waits, or how it ended. It never raises, since one bad record must not take `status` with it."""
    if problem := world.records.get(Problem, f"{found.kind}/{found.key}"):
        return problem.reason
    try:
        return as_reason(_waits_for(world, found, load) or found.reason)
    except Exception as error:
        return Reason(detail=f"it cannot go on: {describe_error(error)}")


def _waits_for(world: World, found: Subject, load: Load) -> Reason | str | None:
    if isinstance(found, TaskView):
        return _explain_task(world, found, load)
    if isinstance(found, Step) and found.state is StepState.PENDING:
        return _explain_step(world, found)
    if isinstance(found, Step) and found.state is StepState.AWAITING_CHILDREN:
        done = sum(child.state is StepState.SUCCEEDED for child in children_of(world, found))
        return f"{done} of the {len(found.children)} tasks that it planned are done"
    if isinstance(found, Run) and found.state is RunState.PENDING:
        return run_wait_reason(world) or "starts with the next tick"
    if isinstance(found, Run) and found.state is RunState.RUNNING:
        gates = world.records.of(Gate, GateState.CHECKING, GateState.WAITING, GateState.AWAITING_APPROVAL, run=found.id)
        done = world.records.count(Step, StepState.SUCCEEDED, run=found.id)
        return "; ".join([f"{done} of {len(found.steps)} steps done", *map(_explain_gate, gates)])
    return None


def _explain_task(world: World, task: TaskView, load: Load) -> Reason | str | None:
    if task.state == TaskState.QUEUED:
        return wait_reason(world, world.records.need(Task, task.id), load) or "starts with the next tick"
    if task.attempts and task.last_attempt.state in (AttemptState.RUNNING, AttemptState.STOPPING, AttemptState.KILLING):
        return status_of(world, task.last_attempt).waiting
    return waits_in_queue(world, task.change) if task.change else None


def _explain_gate(gate: Gate) -> str:
    return f"gate {gate.rule.id}: {gate.reason or gate.state}"


def _explain_step(world: World, step: Step) -> Reason | str:
    needs = [upstream.rule.id for need in step.needs if not (upstream := world.records.need(Step, need)).final]
    if needs:
        return f"waits for {', '.join(needs[:5])}" + (f" and {len(needs) - 5} more" if len(needs) > 5 else "")
    gates = [world.records.need(Gate, f"{step.run}.{name}") for name in step.rule.gates]
    waiting = [_explain_gate(gate) for gate in gates if gate.state not in (GateState.PENDING, GateState.PASSED)]
    return "; ".join(waiting) or _explain_start(world, step)


def _explain_start(world: World, step: Step) -> Reason | str:
    pending = world.records.need(Run, step.run).state is RunState.PENDING
    return (run_wait_reason(world) if pending else None) or "starts with the next tick"
