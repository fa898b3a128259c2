"""Work that goes on with no agent: in a person's hands, or straight through the guard and the checks.

Every such way begins with `gathering`, whose job finds the work wherever it is by now: in the clone, on the task's
branch, or in what a person has added to either. It ends with the work in a clone. After `take` that is a person's.
Otherwise the change goes to `checking`, exactly as after an agent's report, so there is no second way to the target.
"""

from reconciler.checks.model.evidence import SignOff
from reconciler.config.guards.globs import as_name
from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.controllers.snapshots import conflict
from reconciler.merge.model.change import Change
from reconciler.people.model.dealings import Handover, Verb
from reconciler.tasks.controllers.access import with_present_access
from reconciler.tasks.controllers.admission import open_change
from reconciler.tasks.controllers.attempts import begin_draft
from reconciler.tasks.controllers.lifecycle import end_cancelled, finish, put_change_aside, send_to_checks
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.controllers.preparation import clone_spec
from reconciler.tasks.model.preparation import Gather, Gathered
from reconciler.tasks.model.task import Task, TaskState, handover_of, scope_of

_PAUSE_MAX_S = 300


def hand_over(world: World, task: Task, handover: Handover, reason: str) -> Task:
    """Send on the work of a live task that stands still, with no agent."""
    if task.spec.spawns and not (task.plan and task.plan.cleared):
        raise Refused(f"{task.id} has no approved plan, and only its agent writes one. Revise or retry it")
    task = put_change_aside(world, task)
    open_change(world, task)
    return world.transition(
        task,
        TaskState.GATHERING,
        reason,
        round=replace(task.round, handover=handover, question=None, closing_question="", earlier_change=None),
        change=None,
        checks_as=with_present_access(world, task),
    )


def _gathering(world: World, task: Task) -> Gather:
    return Gather(
        key=task.key,
        timeout_s=max(600, task.spec.timeout_s),
        clone=clone_spec(task_view(world, task)),
        handover=handover_of(task),
        reverts=task.reverts,
    )


def _gathered(world: World, task: Task, found: Gathered) -> None:
    change = begin_draft(world, world.records.need(Change, task.id), found.prepared)
    task = world.update(task, reason=replace(task.reason, remarks=()))  # Any wait for the remote is over.
    if task.cancellation:
        end_cancelled(world, task)
    elif handover_of(task).kind == "take":
        _give_to_person(world, task, found)
    elif found.prepared.conflicts:  # The checks would miss one that leaves no markers, as in a file that was deleted.
        world.transition(task, TaskState.MERGING, "")
        conflict(world, change, found.prepared.conflicts, "conflicts with newer commits in")
    else:
        if task.reverts and found.reverted_tree:  # The command was the approval, of this tree and no other.
            world.update(change, approval=SignOff(tree=found.reverted_tree, by=task.reverts.by))
            scope = replace(scope_of(task), paths=(*scope_of(task).paths, *map(as_name, found.beyond_scope)))
            task = world.update(task, spec=replace(task.spec, scope=scope))
        send_to_checks(world, task, task.reason)


def _give_to_person(world: World, task: Task, found: Gathered) -> None:
    handover, conflicts = handover_of(task), found.prepared.conflicts
    remarks = (
        f"resolve the conflicts in {', '.join(conflicts[:5])}" if conflicts else "",
        found.prepared.kept,
        found.setup_failure and f"its setup failed: {found.setup_failure}",
    )
    reason = Reason(
        detail=f"{handover.by} has it",
        remarks=tuple(one_line(clean(remark), 400) for remark in remarks if remark),
        actions=(Action(Verb.SUBMIT, task.id, purpose="sends it through the checks"),),
    )
    in_their_hands = replace(task.round, handover=replace(handover, own_clone=True))
    world.transition(task, TaskState.TAKEN, reason, round=in_their_hands)


def _not_gathered(world: World, task: Task, error: JobError) -> None:
    if error.no_remote:
        _wait_for_remote(world, task, error)
        return
    detail = f"{task.reason}, and its work could not be put into a clone: {error.text}"
    finish(world, task, TaskState.ESCALATED, Reason(cause=Cause.JOB_FAILED, detail=detail))


def _wait_for_remote(world: World, task: Task, error: JobError) -> None:
    waits = f"it waits for the repository's remote, and goes on by itself: {one_line(clean(error.text), 400)}"
    if not task.reason.remarks:
        notify(world, "problem", task.id, f"{task.id}: {waits}")
    task = world.update(task, reason=replace(task.reason, remarks=(waits,)))
    if task.cancellation:
        end_cancelled(world, task)
    elif world.due(task.since + min(_PAUSE_MAX_S, 2 ** min(task.restarts + 1, 10))):
        world.restart(task, task.reason)


CONTROLLERS = (job_controller(Task, TaskState.GATHERING, _gathering, _gathered, _not_gathered),)
