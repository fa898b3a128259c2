"""Takes over an ending that the world has and the ledger has lost, as it does when `state/` is restored from a backup.

There are two kinds of evidence. A collector result says how any task ended, and is looked for before an attempt is
admitted and for as long as the task is under way. A commit on the target with the task's trailers says that it has
landed, and is looked for by the jobs that make its clone and its merge (`git/earlier_landing.py`). The first of
them also looks on the task's branch, for work that was finished and had not landed.

A task that was dispatched after the backup is not in the ledger at all. It comes back when it is dispatched again.
"""

from collections.abc import Callable

from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.workspace import AtWork
from reconciler.core.world import World
from reconciler.merge.model.change import Change, ChangeState, OnBranch
from reconciler.merge.model.landing import Landing
from reconciler.people.model.dealings import Verb
from reconciler.pipelines.model.run import Step
from reconciler.tasks.controllers.lifecycle import finish, put_change_aside
from reconciler.tasks.model.attempt import AttemptState
from reconciler.tasks.model.effects import Closeout, LastCloseout, RemainsOf, dispatch_id
from reconciler.tasks.model.task import Cancellation, Task, TaskState, current_attempt, terms_of
from reconciler.tasks.model.usage import Budget

_WHY = "It was not run again. The ledger did not know this, as happens when state/ is restored from a backup"


def dispatch_of(world: World, task: Task) -> str | None:
    """A budget is made with its task or run. A step's task is made later, and made anew after a restore."""
    budget = world.find(Budget, task.budget)
    return budget and dispatch_id(task.id, budget.created_at)


def lost_closeout(world: World, task: Task) -> Closeout | None:
    found = world.query(LastCloseout(key=task.id))
    if found is None or found.number <= task.closeouts or task.is_helper:
        return None
    # A worker that has had the task could have written the file, so it must then be of this very dispatch.
    never_started = task.state is TaskState.QUEUED and not task.attempts
    return found if found.dispatch == dispatch_of(world, task) or (never_started and not found.dispatch) else None


def closeout_of_lost_task(world: World, name: str) -> Closeout | None:
    """How the task with this id ended, if it was one of ours, and the ledger neither has it nor has pruned it."""
    found = world.query(LastCloseout(key=name))
    if not (found and found.dispatch) or world.find(Task, name) or world.query(RemainsOf(key=name)).pruned:
        return None
    return None if world.find(Step, name) else found


def adopt_closeout(world: World, task: Task) -> bool:
    """Returns whether there was one."""
    if (found := lost_closeout(world, task)) is None:
        return False
    attempt = current_attempt(task, world.records)
    if attempt and AttemptState.ENDED not in attempt.machine.rows[attempt.state]:
        return False
    if world.query(AtWork(key=task.id)) is not None:
        return False
    adopt(world, task, found)
    return True


def adopt(world: World, task: Task, found: Closeout) -> None:
    """End a task as its collector result says, with the work that it saved."""
    if landing := world.records.get(Landing, task.id):
        world.archive(landing)
    task = put_change_aside(world, task)
    if task.spec.spawns and found.state is TaskState.DONE:
        lost = "it had written its plan already, and the tasks of that plan were lost when state/ was restored"
        task = world.update(task, closeouts=found.number)
        finish(
            world,
            task,
            TaskState.ESCALATED,
            Reason(
                cause=Cause.LEDGER_RESTORED, detail=lost, actions=(Action(Verb.RETRY, task.id, purpose="plans again"),)
            ),
        )
        return
    change = task.change
    if task.spec.scope and (found.delivered or found.saved):
        change = change or Change(id=task.id, state=ChangeState.CLOSED)
        change = replace(change, delivered=found.delivered, saved=found.saved, merge_sha=found.merge_sha)
    message = world.store_blob(clean(found.message)) if found.message else task.round.message
    task = world.update(task, closeouts=found.number - 1, change=change, round=replace(task.round, message=message))
    if found.state is TaskState.CANCELLED and task.after and not task.run and not _may_be_cut_off(world, task):
        # Without this it would pass for a dependant that was cut off, and be brought back.
        task = world.update(task, cancellation=task.cancellation or Cancellation(by="somebody, before the restore"))
    task = finish(world, task, found.state, found.reason)
    world.update(task, outcome=task.outcome and replace(task.outcome, at=found.at, adopted=True))
    notify(world, "warning", task.id, f"{task.id} had ended already ({found.state}: {found.reason}). {_WHY}")


def _may_be_cut_off(world: World, task: Task) -> bool:
    upstream = (world.query(LastCloseout(key=name)) for name in task.after)
    return any(closeout and closeout.state is not TaskState.DONE for closeout in upstream)


def adopt_landing(world: World, task: Task, commit: str) -> None:
    branch = terms_of(task).target.branch
    world.update(world.records.need(Change, task.id), delivered=OnBranch(branch=branch, commit=commit))
    finish(world, task, TaskState.DONE, f"it had landed on {branch} already, as {commit[:12]}. {_WHY}")


def unless_adopted(consequence: Callable[[World, Task], object]) -> Callable[[World, Task], object]:
    """Skip a consequence of closeout for an adopted task. One that reaches beyond the ledger has happened already."""
    return lambda world, task: None if task.outcome and task.outcome.adopted else consequence(world, task)


_ELSEWHERE = (TaskState.QUEUED, TaskState.SHELVING, TaskState.LEDGERED)
"""A queue may be long, so admission asks for each task in its turn. The others are closing out by themselves."""
_UNDER_WAY = tuple(state for state in Task.machine.open if state not in _ELSEWHERE)
CONTROLLERS = (Controller(Task, _UNDER_WAY, adopt_closeout),)
