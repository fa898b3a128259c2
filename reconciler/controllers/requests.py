"""Requests in which a person decides about existing work. Each answers with a sentence."""

from reconciler.controllers.base import Request
from reconciler.controllers.explain import subject
from reconciler.controllers.fingerprints import refuse_if_stale
from reconciler.controllers.input_requests import answer, awaiting_approval, waiting_for_person
from reconciler.controllers.merge.route import decide_change
from reconciler.controllers.notifications.backoff import listen_again
from reconciler.controllers.people.notes import add_note, redaction_warning
from reconciler.controllers.pipeline.children import cancel_children
from reconciler.controllers.pipeline.gates import decide_gate
from reconciler.controllers.retry import Retry
from reconciler.controllers.task.lifecycle import withdraw
from reconciler.controllers.task.outages import end_rests
from reconciler.controllers.task.plans import decide_plan
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.model.input_request import approval_fingerprint
from reconciler.model.pipeline import Gate, Run, Step, StepState
from reconciler.model.task import Cancellation, Task, TaskState, TaskView, change_of
from reconciler.model.wording import spoken
from reconciler.model.workspace import WorkspaceState

__all__ = ["Cancel", "Decide", "Pause", "Retry"]


class Decide(Request[str], frozen=True):
    """Approve or reject. The caller has made sure that `by` may."""

    id: str
    by: str
    approved: bool
    note: str = ""
    fingerprint: str | None = None
    """Of what the person was shown. The decision is refused if something else is being asked by now."""

    @property
    def needs_settings(self) -> bool:
        return self.approved

    def apply(self, world: World) -> str:
        found, asking = subject(world, self.id), waiting_for_person(world, self.id)
        # An escalation that has been dismissed asks nobody, and could still be given a note.
        decided = asking or (world.find_view(self.id) if found.state == TaskState.ESCALATED else None)
        if decided and self.fingerprint not in (None, approval_fingerprint(decided)):
            raise Refused(f"{self.id} has changed since you were asked; look at it again")
        if found.state == TaskState.ESCALATED and not self.approved:
            if self.note.strip():
                if (task := world.records.get(Task, self.id)) is None:
                    raise Refused(f"{self.id} has been dismissed already. `reconcile retry` takes a --note for it")
                add_note(world, task, "rejection", self.by, self.note)
            return f"{_dismiss(world, self.id, self.by)} {redaction_warning(self.note)}".strip()
        if found.state == TaskState.AWAITING_INPUT:
            way_on = f"`reconcile answer {self.id} TEXT` answers it, and `reconcile cancel {self.id}` ends it"
            raise Refused(f"{self.id} asks a question, and has nothing to approve or reject. {way_on}")
        if asking is None or asking.final:
            others = ", ".join(record.id for record in awaiting_approval(world)) or "nothing"
            raise Refused(f"{self.id} is not waiting for approval; it is {spoken(found.state)}. Waiting: {others}")
        if isinstance(asking, Gate):
            decide_gate(world, asking, self.by, approved=self.approved, note=self.note)
        elif (task := world.records.need(Task, self.id)).state is TaskState.AWAITING_APPROVAL:
            decide_plan(world, task, self.by, approved=self.approved, note=self.note)
        else:
            decide_change(world, change_of(asking), self.by, approved=self.approved, note=self.note)
        return f"{'Approved' if self.approved else 'Rejected'} {self.id}. {redaction_warning(self.note)}".strip()


def _dismiss(world: World, name: str, by: str) -> str:
    if asking := waiting_for_person(world, name):  # One that is in the archive needs nobody any more.
        answer(world, asking, by, approved=False)
    return f"Dismissed the escalation of {name}."


class Cancel(Request[str], frozen=True):
    id: str
    by: str
    fingerprint: str | None = None
    """Of what the person was shown. Steady progress since then does not count as a change."""

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World) -> str:
        refuse_if_stale(world, self.id, self.fingerprint)
        found = subject(world, self.id)
        if found.state == TaskState.ESCALATED:
            return _dismiss(world, self.id, self.by)
        if isinstance(found, Gate):
            raise Refused(f"{self.id} is a gate; reject it, or cancel its run {found.run}")
        if (step := world.records.get(Step, self.id)) and step.state is StepState.AWAITING_CHILDREN:
            cancel_children(world, step, self.by)
            return f"Cancelling the tasks that {self.id} has planned."
        if found.state == TaskState.CANCELLED:
            return f"{self.id} is cancelled already."
        if found.final or (isinstance(found, TaskView) and found.outcome):
            raise Refused(f"{self.id} has ended already ({spoken(found.state)}), so there is nothing to cancel")
        if isinstance(found, Run):
            world.update(found, cancelled_by=self.by)
        for part in world.records.of(Step, *Step.machine.open, run=found.id) if isinstance(found, Run) else [found]:
            if isinstance(part, Step) and part.state is StepState.PENDING:
                world.transition(part, StepState.CANCELLED, f"cancelled by {self.by}")
            elif task := world.records.get(Task, part.id):
                withdraw(world, task, Cancellation(by=self.by))
        return f"Cancelling {self.id}."


class Pause(Request[str], frozen=True):
    by: str
    paused: bool = True
    fingerprint: str | None = None
    """The key of the pause that the person was shown. A later pause has reasons of its own, and is not lifted."""

    @property
    def needs_settings(self) -> bool:
        return False

    def apply(self, world: World) -> str:
        if world.paused and self.fingerprint not in (None, world.workspace.key):
            raise Refused(f"it has been {world.workspace.reason} again since you looked, so it was not resumed")
        if world.paused != self.paused:
            state, verb = (WorkspaceState.PAUSED, "paused") if self.paused else (WorkspaceState.ACTIVE, "resumed")
            world.transition(world.workspace, state, f"{verb} by {self.by}")
        if not self.paused:
            listen_again(world)
            end_rests(world)
        return "Paused: what is running goes on, and nothing new starts." if self.paused else "Resumed."
