"""A clone's beginning and end. It is on record before it exists, so that every ending removes it."""

from collections.abc import Sequence
from itertools import islice, product

from reconciler.controllers.base import Controller
from reconciler.controllers.merge.stages import amend_patch
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.world import World
from reconciler.guards.globs import may_overlap
from reconciler.guards.text import one_line
from reconciler.model.change_jobs import CopyScope, EmptyTrash, InTrash, Progress, Shelve, Uncopied, patch_of
from reconciler.model.change_machine import UNMERGED
from reconciler.model.task import Task
from reconciler.model.task_machine import IN_ATTEMPT
from reconciler.model.workspace import Workspace

_OVERLAPS_NAMED = 3
_SHELVINGS_REPEATED = 3


def overlap_warning(world: World, task: Task, beside: Sequence[Task] = ()) -> str | None:
    """Names some tasks, at work or beside it, that may change the same files."""
    own = task.spec.scope.paths if task.spec.scope else ()
    tasks = {other.id: other for other in (*world.records.of(Task, *IN_ATTEMPT, *UNMERGED), *beside)} if own else {}
    others = (
        other.id
        for other in tasks.values()
        if other.id not in (task.id, *task.after)
        and other.spec.scope
        and any(may_overlap(*pair) for pair in product(own, other.spec.scope.paths))
    )
    names = ", ".join(islice(others, _OVERLAPS_NAMED))
    return f"its scope overlaps that of {names}, so their changes may conflict" if names else None


def _name_clone(world: World, task: Task) -> None:
    if task.spec.scope and not patch_of(task).workdir:
        task = amend_patch(world, task, workdir=f"state/clones/{task.id}")
        if warning := overlap_warning(world, task):
            world.transition(task, "again", warning)


def _effects_of_copies(world: World, _: Workspace) -> list[CopyScope]:
    """A task that starts at once gets its copy with its clone."""
    tasks = world.query(Uncopied()) if world.records.queued_with_scope else ()
    return [CopyScope(key=f"{task.key}/scope", task=task) for task in tasks]


def _effects_of_shelving(world: World, task: Task) -> list[Shelve]:
    return [Shelve(key=task.key, task=task)]


def _shelve(world: World, task: Task) -> None:
    receipt = world.receipt(task.key)
    if receipt is None:
        return
    if receipt.lost:
        world.transition(task, "again", "putting its clone away was interrupted")
        return
    failed = patch_of(task).failed_shelvings
    if receipt.error and failed < _SHELVINGS_REPEATED:
        if world.due(task.since + 2**failed, "hold"):
            task = amend_patch(world, task, failed_shelvings=failed + 1)
            world.transition(task, "again", one_line(clean(f"putting its clone away failed: {receipt.error}")))
        return
    progress = receipt.read(Progress) if receipt.value else Progress(patch=patch_of(task), refusal=receipt.error)
    patch, verdict = progress.patch, task.verdict
    if progress.refusal:
        notify(world, "problem", task.id, f"The clone of {task.id} stays at {patch.workdir}: {progress.refusal}")
    if task.outcome != "done" and patch.branch and not patch.commit:
        verdict += f"; its work is on the branch {patch.branch}"
    world.transition(task, "end", verdict, patch=patch, verdict=verdict)


def _effects_of_emptying(world: World, _: Workspace) -> list[EmptyTrash]:
    hour = int(world.now // 3600)  # What a killed job has left is taken up by a later one.
    return [EmptyTrash(key=f"trash@{name}-{hour}", name=name) for name in world.query(InTrash())]


NAMING = (
    Controller(Task, ("starting",), _name_clone),
    Controller(Workspace, Workspace.machine.open, effects=_effects_of_copies),
)
SHELVING = (
    Controller(Task, ("shelving",), _shelve, _effects_of_shelving),
    Controller(Workspace, Workspace.machine.open, effects=_effects_of_emptying),
)
