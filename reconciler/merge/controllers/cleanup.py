"""Puts a finished task's clone away. Unmerged work is never deleted."""

from reconciler.checks.model.jobs import DropSetupCopies
from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.controller import Controller, each_pass
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import clean, notify
from reconciler.core.world import World
from reconciler.merge.controllers.footing import WAITS_FOR_A_PERSON
from reconciler.merge.model.change import Change, ChangeState, OnBranch
from reconciler.merge.model.jobs import EmptyTrash, InTrash, Shelve, Shelved, Trim
from reconciler.merge.model.work import work_of
from reconciler.tasks.controllers.closeout import outcome_of
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.model.task import Task, TaskState, terms_of
from reconciler.tasks.model.view import change_of, view_of

_REPEATS_AFTER_ERROR = 3
_IN_THE_QUEUE = (ChangeState.IN_LINE, ChangeState.STACKED)
_WAITING = (ChangeState.DRAFT, *WAITS_FOR_A_PERSON, ChangeState.BLOCKED)


def _shelving(world: World, task: Task) -> Shelve:
    view = view_of(task)
    job, change = Shelve(key=task.key, work=work_of(view)), change_of(view)
    done = outcome_of(task).state is TaskState.DONE and not task.resolution
    if not (done or change.snapshot_tree or task.is_helper):
        return replace(job, salvage=True)
    if done and change.delivered and change.delivered.branch == terms_of(task).target.branch:
        return replace(job, drop_branch=True)
    kept = change.delivered if done and change.delivered else change.saved
    return replace(job, keep=kept and kept.commit)


def _shelved(world: World, task: Task, found: Shelved) -> None:
    unsaved = found.unsaved and f"no branch can hold all of its work: {found.unsaved.meaning}"
    edits = f"it was edited by hand after its checks, and those edits are only on the branch {found.edits}"
    if kept := clean("; ".join(filter(None, (found.edits and edits, found.kept)))):
        notify(world, "warning", task.id, f"{task.id}: {kept}")
        outcome = outcome_of(task)
        task = world.update(task, outcome=replace(outcome, reason=outcome.reason.noting(kept)))
    _close(world, task, found.saved, unsaved)


def _not_shelved(world: World, task: Task, error: JobError) -> None:
    if task.restarts >= _REPEATS_AFTER_ERROR:
        _close(world, task, None, error.text)
    elif world.due(task.since + 2**task.restarts, "hold"):
        world.restart(task, one_line(clean(f"putting its clone away failed: {error.text}")))


def _close(world: World, task: Task, saved: OnBranch | None, why_clone_stays: str | None) -> None:
    change, outcome = change_of(view_of(task)), outcome_of(task)
    change = replace(change, saved=saved or change.saved, has_clone=bool(why_clone_stays))
    if why_clone_stays:
        notify(world, "problem", task.id, f"The clone of {task.id} stays at state/clones/{task.id}: {why_clone_stays}")
    if saved and change.delivered and change.delivered.commit == saved.commit:
        change = replace(change, delivered=saved)  # Somebody may have taken the branch's first name meanwhile.
    if (outcome.state is not TaskState.DONE or task.resolution) and change.saved and not change.delivered:
        outcome = replace(outcome, reason=outcome.reason.noting(f"its work is on the branch {change.saved.branch}"))
    world.transition(task, TaskState.LEDGERED, outcome.reason, change=change, outcome=outcome)


def _trimming(world: World, change: Change) -> list[Trim]:
    """The job that frees the clone of a waiting change of its dependencies."""
    task, key = task_of(world, change), change.key
    if change.state is ChangeState.DRAFT:
        # Its next attempt would set the clone up again, which is worth it only if the disk needs the room.
        is_idle = task.state in (TaskState.QUEUED, TaskState.AWAITING_INPUT)
        wanted, key = is_idle and world.workspace.crowding is not None, task.key
    elif change.state is ChangeState.BLOCKED:
        wanted = change.snapshot_tree is not None  # Before that, the obstacle may be in the clone.
    elif change.state is ChangeState.STACKED and not change.entry.run_begun:
        wanted = False  # Its run is about to begin.
    else:
        wanted = bool(terms_of(task).setup or terms_of(task).include_ignored) or change.state not in _IN_THE_QUEUE
    return [Trim(key=f"{key}-trim", work=work_of(task_view(world, change)))] if wanted else []


def _emptying(world: World) -> list[EmptyTrash]:
    hour = int(world.now // 3600)  # What a killed job has left is taken up by a later one.
    return [EmptyTrash(key=f"trash@{name}-{hour}", name=name) for name in world.query(InTrash())]


def _making_room(world: World) -> list[DropSetupCopies]:
    if "disk" not in world.workspace.holds:
        return []
    crowding = world.workspace.crowding
    return [DropSetupCopies(key=f"setups@drop-{int(crowding.since if crowding else world.now // 3600)}")]


CONTROLLERS = (
    job_controller(Task, TaskState.SHELVING, _shelving, _shelved, _not_shelved),
    Controller(Change, (*_IN_THE_QUEUE, *_WAITING), None, _trimming),
    each_pass(effects=_emptying),
    each_pass(effects=_making_room),
)
