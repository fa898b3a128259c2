"""What a person can do about a run, step, gate or task now.

This is answered here alone. "Needs you", `show`, the dashboard's buttons and the hints in refusals all read it, so they
offer the same things. Each request still judges for itself when it arrives, since the work may have moved by then.
"""

from collections.abc import Iterator

from reconciler.checks.model.evidence import widening
from reconciler.core.reason import Action, Reason
from reconciler.core.world import World
from reconciler.merge.model.change import ChangeState
from reconciler.people.controllers.explain import Subject
from reconciler.people.controllers.input_requests import waiting_for_person
from reconciler.people.controllers.stepping_in.stopped import WAITING_CHANGES, why_not_editable, why_not_stopped
from reconciler.people.model.dealings import CHECKS_ONLY, Verb
from reconciler.people.model.input_request import OpenFailure
from reconciler.pipelines.model.run import Gate, GateState, RunState, StepState
from reconciler.tasks.model.task import TaskState
from reconciler.tasks.model.view import TaskView, has_own_commit


def actions_for(world: World, found: Subject) -> tuple[Action, ...]:
    """The likeliest come first."""
    return tuple(_of_task(world, found) if isinstance(found, TaskView) else _of_other(world, found))


def after_a_failure(name: str, reason: Reason) -> tuple[Action, Action]:
    """A plain retry may fail again at once, as with a spent budget, so it takes the options that the reason names."""
    options = next((action.options for action in reason.actions if action.verb == Verb.RETRY), "")
    return Action(Verb.RETRY, name, options), Action(Verb.DISMISS, name)


def suggestion(world: World, found: Subject, *verbs: Verb, options: str = "") -> str:
    """The end of a refusal: the first of these commands that would work in place of the one that was tried."""
    action = next((action for action in actions_for(world, found) if action.verb in verbs), None)
    return f". Use `{f'{action.command} {options}'.strip()}`" if action else ""


def _of_other(world: World, found: Subject) -> Iterator[Action]:
    if found.state == GateState.AWAITING_APPROVAL:
        yield from (Action(Verb.APPROVE, found.id), Action(Verb.REJECT, found.id))
    elif not (found.final or isinstance(found, Gate)):
        yield Action(Verb.CANCEL, found.id)
    elif found.final and found.state not in (RunState.SUCCEEDED, StepState.SUCCEEDED, GateState.PASSED):
        yield Action(Verb.RETRY, found.id)
    if found.final and any(found.id in (failure.id, failure.run) for failure in world.records.of(OpenFailure)):
        yield Action(Verb.DISMISS, found.id)


def _of_task(world: World, task: TaskView) -> Iterator[Action]:
    name = task.id
    if task.is_helper:
        return
    if task.state == TaskState.DONE:
        yield from [Action(Verb.REVERT, name)] if has_own_commit(task) and not task.reverted else []
        yield from [Action(Verb.RETRY, name)] if task.reverted and task.spec.prompt_digest and not task.run else []
        return
    yield from _answers(task)
    if why_not_stopped(task) is None:
        yield from _ways_to_step_in(task)
    if task.final and (waiting_for_person(world, name) or world.records.get(OpenFailure, name)):
        yield Action(Verb.DISMISS, name)
    if task.spec.prompt_digest and task.state not in WAITING_CHANGES and why_not_editable(task) is None:
        yield Action(Verb.EDIT, name, "--note TEXT")
    if not (task.outcome or task.cancellation):
        yield Action(Verb.CANCEL, name)


def _answers(task: TaskView) -> Iterator[Action]:
    """Those that answer what the task asks."""
    asks_for_approval = task.state == TaskState.AWAITING_APPROVAL
    if task.state == TaskState.AWAITING_INPUT:
        yield Action(Verb.ANSWER, task.id, "TEXT")
    if asks_for_approval:
        yield Action(Verb.APPROVE, task.id)
    if task.state in WAITING_CHANGES and task.spec.prompt_digest:
        yield Action(Verb.REVISE, task.id, "--note TEXT")
    if asks_for_approval:
        yield Action(Verb.REJECT, task.id)
    if task.state == TaskState.ESCALATED and task.change and (allow := widening(task.id, task.change.violations)):
        yield allow


def _ways_to_step_in(task: TaskView) -> Iterator[Action]:
    """The actions that are open to a task which stands still."""
    is_taken = task.state == TaskState.TAKEN
    # Only its agent writes a plan, so there is nothing to finish by hand or to check again until one is approved.
    has_files = task.spec.scope and not (task.spec.spawns and not (task.plan and task.plan.cleared))
    if task.round.handover and task.round.handover.own_clone and (is_taken or task.state == TaskState.ESCALATED):
        yield Action(Verb.SUBMIT, task.id)
    retry = after_a_failure(task.id, task.reason)[0]
    if task.final or is_taken:
        yield Action(Verb.RETRY, task.id) if retry.options == CHECKS_ONLY else retry
    if has_files and task.change and task.change.saved and (task.final or task.state == ChangeState.BLOCKED):
        yield Action(Verb.RETRY, task.id, CHECKS_ONLY)
    if has_files and not is_taken:
        yield Action(Verb.TAKE, task.id)
    yield Action(Verb.RESOLVE, task.id)
