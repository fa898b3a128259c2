"""Tells whether a run, step, gate or task is still as a person saw it.

What waits for a person, or has ended, has the fingerprint of exactly that request or ending. Work that is under way
changes state too often for that. Its fingerprint stays the same through attempts, checks and the queue, and changes
when the work stops or somebody steps in.
"""

from functools import partial

from reconciler.config.compiled import digest
from reconciler.core.world import World
from reconciler.people.controllers.explain import Subject
from reconciler.people.controllers.stepping_in.stopped import WAITING_CHANGES
from reconciler.people.model.input_request import approval_fingerprint
from reconciler.pipelines.model.run import Gate, GateState, Run, Step, StepState
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import TaskView

_WITH_A_PERSON = (*WAITING_CHANGES, TaskState.AWAITING_INPUT, TaskState.TAKEN, TaskState.ESCALATED)


def fingerprint_of(world: World, found: Subject) -> str:
    if isinstance(found, Run):
        facts = found.key, [] if found.final else sorted(_turns_of_run(world, found))
    elif isinstance(found, Step):
        facts = found.key
    elif isinstance(found, Gate) or found.outcome or found.state in _WITH_A_PERSON:
        return approval_fingerprint(found)
    else:
        facts = found.id, found.created_seq, _interventions(found)
    return digest(repr(facts))[:16]


def _interventions(task: TaskView) -> tuple[object, ...]:
    """The marks that people's decisions leave on a task. All are false until somebody has made one."""
    return (
        task.round.opened_at > task.created_at and task.round.opened_at,
        task.closeouts,
        len(task.notes),
        task.edits,
        task.round.handover and task.round.handover.kind,
        task.change and task.change.approver,
        task.plan and task.plan.approved_by,
    )


def _turns_of_run(world: World, run: Run) -> list[str]:
    """Whatever in a run is more than steady progress: its parts that wait, have failed, or were decided on."""
    records, stopped = world.records, (GateState.AWAITING_APPROVAL, GateState.FAILED)
    gates = [gate for gate in records.of(Gate, run=run.id) if gate.state in stopped or gate.decided_by]
    steps = records.of(Step, StepState.FAILED, StepState.CANCELLED, run=run.id)
    running = (records.get(Task, step.id) for step in records.of(Step, StepState.RUNNING, run=run.id))
    tasks = map(partial(task_view, world), filter(None, running))
    noted = [task for task in tasks if task.state in _WITH_A_PERSON or any(_interventions(task))]
    return [fingerprint_of(world, part) for part in (*gates, *steps, *noted)]
