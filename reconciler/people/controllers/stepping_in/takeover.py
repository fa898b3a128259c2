"""A person finishes a task: in its clone, with `take` and `submit`, or some other way, with `resolve`."""

from reconciler.config.values import replace
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.request import Actor, Request
from reconciler.people.controllers.stepping_in.handover import hand_over
from reconciler.people.controllers.stepping_in.stopped import named_task, settle_request, stopped_task
from reconciler.people.model.dealings import Handover, Resolution
from reconciler.tasks.controllers.lifecycle import finish, put_change_aside
from reconciler.tasks.controllers.reopening import live_again
from reconciler.tasks.model.task import TaskState
from reconciler.tasks.model.view import TaskView


def _with_files(task: TaskView) -> TaskView:
    if task.spec.scope is None:
        way_on = f"Do the work there, then run `reconcile resolve {task.id}`"
        raise Refused(f"{task.id} has no allowed_resources, so it works in the workspace and has no clone. {way_on}")
    return task


def _has_own_clone(task: TaskView) -> bool:
    return bool(task.round.handover and task.round.handover.own_clone and task.change and task.change.has_clone)


class Take(Request[str], frozen=True):
    id: str

    def apply(self, world: World, by: Actor) -> str:
        found = named_task(world, self.id)
        if found.round.handover and found.round.handover.kind == "take" and not (found.outcome or found.cancellation):
            return f"{found.round.handover.by} has taken {self.id} already."
        found = _with_files(stopped_task(world, self.id))
        settle_request(world, self.id, by.name, "Taken")
        task = live_again(world, found, by.name)
        hand_over(
            world, task, Handover(kind="take", by=by.name, own_clone=_has_own_clone(found)), f"taken by {by.name}"
        )
        return f"{self.id} is yours."


class Submit(Request[str], frozen=True):
    """Send a person's work through the checks, also if they have edited the workdir or the branch without `take`."""

    id: str

    def apply(self, world: World, by: Actor) -> str:
        found = _with_files(stopped_task(world, self.id))
        if not (found.change and found.change.base):
            raise Refused(f"{self.id} has no files yet. `reconcile take {self.id}` makes them")
        settle_request(world, self.id, by.name, "Finished by hand")
        task = live_again(world, found, by.name)
        # They have had the work in their hands, so only the policy, or another person's no, makes it ask again.
        sent_back = task.sent_back if task.sent_back and task.sent_back.by != by.name else None
        task = world.update(task, flag=None, sent_back=sent_back, finished_by=by.name)
        task = world.update(task, round=replace(task.round, opened_at=world.now))
        own_clone = _has_own_clone(found)
        hand_over(world, task, Handover(kind="submit", by=by.name, own_clone=own_clone), f"submitted by {by.name}")
        return f"Submitted {self.id}. It goes through the guard and the checks."


class Resolve(Request[str], frozen=True):
    """Nothing of its own work lands. That stays on its branch."""

    id: str
    commit: str | None = None
    """The door has found it on the target."""

    @property
    def ticks(self) -> bool:
        return True

    def apply(self, world: World, by: Actor) -> str:
        found = stopped_task(world, self.id)
        settle_request(world, self.id, by.name, "Resolved")
        task = put_change_aside(world, live_again(world, found, by.name))
        unreported = replace(task.round, report=None, message=None)
        task = world.update(task, resolution=Resolution(by=by.name, commit=self.commit), round=unreported)
        where = f" in {self.commit[:12]}" if self.commit else ""
        finish(world, task, TaskState.DONE, f"resolved by {by.name}: it was done another way{where}")
        return f"Resolved {self.id}."
