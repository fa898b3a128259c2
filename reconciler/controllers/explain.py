"""Finds what a person means by an id, and says what it waits for."""

from reconciler.controllers.task.admission import Load, run_wait_reason, wait_reason
from reconciler.controllers.task.attempts import sighting
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.guards.ids import id_problem
from reconciler.model.pipeline import Gate, Run, Step
from reconciler.model.task import Task
from reconciler.model.workspace import Problem
from reconciler.spec.compiled import digest

Subject = Run | Task | Step | Gate


def subject(world: World, name: str) -> Subject:
    """A step that has a task is spoken for by that task."""
    step = world.records.get(Step, name)
    if step and step.state == "pending":
        return step
    for kind in () if id_problem(name) else (Run, Task, Step, Gate):
        if found := world.find(kind, name):
            return found
    raise Refused(f"there is no run, task or gate '{name}'; `reconcile status --all` lists them")


def approval_fingerprint(asking: Gate | Task) -> str:
    """A short name for exactly what is being asked: this gate at this time, or this tree."""
    return digest(asking.key + str(asking.patch and asking.patch.tree if isinstance(asking, Task) else ""))[:16]


def explain(world: World, found: Subject, load: Load) -> str:
    """Why it waits, or how it ended."""
    if problem := world.records.get(Problem, f"{found.kind}/{found.key}"):
        return problem.reason
    if isinstance(found, Task) and found.state == "queued":
        return wait_reason(world, found, load) or "starts with the next tick"
    if isinstance(found, Task) and found.state in ("running", "stopping", "killing"):
        return sighting(world, found).waiting or found.reason
    if isinstance(found, Step) and found.state == "pending":
        return _explain_step(world, found)
    if isinstance(found, Run) and found.state == "pending":
        return run_wait_reason(world) or "starts with the next tick"
    if isinstance(found, Run) and found.state == "running":
        gates = world.records.of(Gate, "checking", "waiting", "awaiting_approval", run=found.id)
        done = world.records.count(Step, "succeeded", run=found.id)
        return "; ".join([f"{done} of {len(found.steps)} steps done", *map(_explain_gate, gates)])
    return found.reason


def _explain_gate(gate: Gate) -> str:
    return f"gate {gate.rule.id}: {gate.reason or gate.state}"


def _explain_step(world: World, step: Step) -> str:
    needs = [upstream.rule.id for need in step.needs if not (upstream := world.records.need(Step, need)).final]
    if needs:
        return f"waits for {', '.join(needs[:5])}" + (f" and {len(needs) - 5} more" if len(needs) > 5 else "")
    gates = [world.records.need(Gate, f"{step.run}.{name}") for name in step.rule.gates]
    waiting = [_explain_gate(gate) for gate in gates if gate.state not in ("pending", "passed")]
    return "; ".join(waiting) or _explain_start(world, step)


def _explain_start(world: World, step: Step) -> str:
    pending = world.records.need(Run, step.run).state == "pending"
    return (run_wait_reason(world) if pending else None) or "starts with the next tick"
