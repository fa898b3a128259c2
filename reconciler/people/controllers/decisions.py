"""Requests in which a person decides about existing work. Each answers with a sentence."""

from reconciler.config.guards.text import one_line
from reconciler.core.wording import spoken, standing
from reconciler.core.workspace import WorkspaceState
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.controllers.route import decide_change
from reconciler.people.controllers.actions import suggestion
from reconciler.people.controllers.attention import open_failures
from reconciler.people.controllers.explain import Subject, dependants_of, subject
from reconciler.people.controllers.held_tickets import dismiss_ticket
from reconciler.people.controllers.input_requests import all_waiting, answer, awaiting_approval, waiting_for_person
from reconciler.people.controllers.notifications.backoff import listen_again
from reconciler.people.controllers.request import Actor, Permission, Request, Role
from reconciler.people.controllers.stepping_in.notes import redaction_warning
from reconciler.people.model.dealings import Verb
from reconciler.pipelines.controllers.children import cancel_children
from reconciler.pipelines.controllers.gates import decide_gate
from reconciler.pipelines.controllers.plans import decide_plan
from reconciler.pipelines.model.run import Gate, Run, Step, StepState
from reconciler.tasks.controllers.lifecycle import withdraw
from reconciler.tasks.controllers.outages import end_rests
from reconciler.tasks.model.task import Cancellation, Task, TaskState
from reconciler.tasks.model.view import TaskView, change_of


class Decide(Request[str], frozen=True):
    """Approve or reject a gate, a plan or a change."""

    id: str
    approved: bool
    note: str = ""
    without_edits: bool = False
    """Land what was checked, although it has been edited by hand since."""

    @property
    def ticks(self) -> bool:
        return not self.approved  # It brings the work to its end, so that `retry` can follow at once.

    @property
    def needs_settings(self) -> bool:
        return self.approved

    def apply(self, world: World, by: Actor) -> str:
        found, asking = subject(world, self.id), waiting_for_person(world, self.id)
        if asking is None or asking.state != TaskState.AWAITING_APPROVAL:
            instead = suggestion(world, found, Verb.ANSWER, Verb.RETRY if self.approved else Verb.DISMISS)
            waiting = ", ".join(record.id for record in awaiting_approval(world))
            others = f". These wait for approval: {waiting}" if waiting else ""
            problem = f"{self.id} is not waiting for approval; it is {spoken(found.state)}"
            raise Refused(f"{problem}{instead}{others}")
        lost = "" if self.approved else _taken_along(world, self.id)
        if isinstance(asking, Gate):
            decide_gate(world, asking, by.name, approved=self.approved, note=self.note)
        elif (task := world.records.need(Task, self.id)).state is TaskState.AWAITING_APPROVAL:
            decide_plan(world, task, by.name, approved=self.approved, note=self.note)
        else:
            decide_change(world, change_of(asking), by.name, approved=self.approved, note=self.note)
        return f"{'Approved' if self.approved else 'Rejected'} {self.id}.{lost} {redaction_warning(self.note)}".strip()


def _taken_along(world: World, name: str) -> str:
    """The sentence that an answer gains if other work ends with this."""
    others = dependants_of(world, name)
    return f" That cancels what comes after it: {one_line(', '.join(others), 300)}." if others else ""


class Cancel(Request[str], frozen=True):
    id: str

    @property
    def permission(self) -> Permission:
        return Permission.ANYBODY

    @property
    def ticks(self) -> bool:
        return True

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World, by: Actor) -> str:
        found = subject(world, self.id)
        if by.role is Role.COORDINATOR:
            _require_own_task(found, by)
        if isinstance(found, Gate):
            raise Refused(f"{self.id} is a gate; reject it, or cancel its run {found.run}")
        if (step := world.records.get(Step, self.id)) and step.state is StepState.AWAITING_CHILDREN:
            cancel_children(world, step, by.name)
            return f"Cancelling the tasks that {self.id} has planned."
        if found.state == TaskState.CANCELLED:
            return f"{self.id} is cancelled already."
        if found.final or (isinstance(found, TaskView) and found.outcome):
            ending, instead = spoken(found.state), suggestion(world, found, Verb.DISMISS)
            raise Refused(f"{self.id} has ended already ({ending}), so there is nothing to cancel{instead}")
        if isinstance(found, Run):
            world.update(found, cancelled_by=by.name)
        for part in world.records.of(Step, *Step.machine.open, run=found.id) if isinstance(found, Run) else [found]:
            if isinstance(part, Step) and part.state is StepState.PENDING:
                world.transition(part, StepState.CANCELLED, f"cancelled by {by.name}")
            elif task := world.records.get(Task, part.id):
                withdraw(world, task, Cancellation(by=by.name))
        return f"Cancelling {self.id}.{_taken_along(world, self.id)}"


def _require_own_task(found: Subject, coordinator: Actor) -> None:
    if not (isinstance(found, TaskView) and found.dispatched_by == coordinator.name):
        raise Refused(f"{found.id} is not a task that you have dispatched, so only a person can cancel it")
    if found.state == TaskState.ESCALATED:
        raise Refused(f"{found.id} has stopped already, and waits for a person: {found.reason}")
    if found.round.handover and not found.outcome:
        raise Refused(f"{found.round.handover.by} has stepped into {found.id}, so only a person can cancel it")


class Pause(Request[str], frozen=True):
    paused: bool = True

    @property
    def permission(self) -> Permission:
        return Permission.ANYBODY

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World, by: Actor) -> str:
        if world.paused != self.paused:
            state, verb = (WorkspaceState.PAUSED, "paused") if self.paused else (WorkspaceState.ACTIVE, "resumed")
            world.transition(world.workspace, state, f"{verb} by {by.name}")
        if not self.paused:
            listen_again(world)
            end_rests(world)
            world.update(world.workspace, unpriced=())
        return "Paused: what is running goes on, and nothing new starts." if self.paused else "Resumed."


class Dismiss(Request[str], frozen=True):
    """Take an ending off the list, and stop nothing. A run's id stands for all of its steps and gates."""

    id: str

    @property
    def permission(self) -> Permission:
        return Permission.PERSON

    @property
    def ticks(self) -> bool:
        return True

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World, by: Actor) -> str:
        failures = [failure for failure in open_failures(world) if self.id in (failure.id, failure.run)]
        escalated = [task for task in all_waiting(world) if task.final and self.id in (task.id, task.run)]
        if not (failures or escalated or dismiss_ticket(world, self.id)):
            return self._with_nothing_listed(world)
        for failure in failures:
            world.archive(failure)
        for task in escalated:
            answer(world, task, by.name, approved=False)
        return f"Dismissed {self.id}."

    def _with_nothing_listed(self, world: World) -> str:
        found = subject(world, self.id)
        if not found.final:
            raise Refused(f"{self.id} has not ended: it is {standing(found)}. Nothing was dismissed or stopped")
        return f"{self.id} needs nobody; it has ended as {standing(found)}."
