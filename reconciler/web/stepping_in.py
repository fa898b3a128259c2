"""The ways in which a person can step into a task from its page."""

from reconciler.agents.notes import DEEDS
from reconciler.api.views import Json, Views
from reconciler.controllers.people.reverts import has_own_commit
from reconciler.controllers.people.stopped import WAITING_CHANGES, stopped_task
from reconciler.controllers.people.widening import paths_to_allow
from reconciler.errors import Refused
from reconciler.model.change import ChangeState
from reconciler.model.task import TaskState, TaskView
from reconciler.store.blobs import note_text

_ALLOWED_AT_ONCE_MAX = 100


def stepping_in(views: Views, task: TaskView) -> Json:
    layout, paths = views.context.layout, paths_to_allow(task)
    in_hand = task.handover and task.handover.own_clone and task.state in (TaskState.TAKEN, TaskState.ESCALATED)
    return {
        "offers": _offers(views, task) | ({"submit"} if in_hand else set[str]()),
        "allowable": paths if len(paths) <= _ALLOWED_AT_ONCE_MAX else (),
        "own_folder": str(layout.workdir(task)) if in_hand else None,
        "notes": [(note, DEEDS[note.kind], note_text(layout, note)) for note in task.notes],
        "team_names": list(views.world.settings.teams),
    }


def _offers(views: Views, task: TaskView) -> set[str]:
    """The buttons that are worth showing. Each request still judges for itself when it is made."""
    if task.state == TaskState.DONE:
        return {"revert"} if has_own_commit(task) and not task.reverted else set()
    try:
        stopped_task(views.world, task.id)
    except Refused:
        return set()
    has_work = bool(task.change and task.change.saved)
    # Only its agent writes a plan, so there is nothing to finish by hand or to check again until one is approved.
    planning = task.spec.spawns and not (task.plan and task.plan.cleared)
    offered = {
        "revise": task.state in WAITING_CHANGES and task.spec.prompt_digest,
        "retry": task.final or task.state == TaskState.TAKEN,
        "recheck": has_work and not planning and (task.final or task.state == ChangeState.BLOCKED),
        "take": task.spec.scope and not planning and task.state != TaskState.TAKEN,
        "resolve": True,
    }
    return {verb for verb, applies in offered.items() if applies}
