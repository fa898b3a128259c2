"""A person sends a waiting change back to its agent."""

from reconciler.controllers.base import Request
from reconciler.controllers.people.notes import add_note
from reconciler.controllers.people.stopped import WAITING_CHANGES, named_task, settle_request, stopped_task
from reconciler.controllers.task.lifecycle import put_change_aside
from reconciler.controllers.task.plans import revise_plan
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.model.change import ChangeState
from reconciler.model.people import SentBack
from reconciler.model.task import Task, TaskState, TaskView, change_of
from reconciler.model.wording import spoken


class Revise(Request[str], frozen=True):
    """It spends no attempt, and the rework gets the whole number of attempts again."""

    id: str
    by: str
    note: str
    fingerprint: str | None = None
    from_approver: bool = True

    def apply(self, world: World) -> str:
        found = named_task(world, self.id, self.fingerprint)
        if (task := world.records.get(Task, self.id)) and task.state is TaskState.AWAITING_APPROVAL:
            return revise_plan(world, task, self.by, self.note, from_approver=self.from_approver)
        if found.state not in WAITING_CHANGES:
            raise Refused(f"{self.id} has no change that waits; it is {spoken(found.state)}{_way_on(found)}")
        if not found.spec.prompt_digest:
            raise Refused(f"{self.id} has no agent to read a note. `reconcile take {self.id}` gives you its files")
        if not self.note.strip():
            raise Refused("a revision needs a note that says what should be different")
        stopped_task(world, self.id)
        settle_request(world, self.id, self.by, "Sent back")
        task = world.records.need(Task, self.id)
        add_note(world, task, "revision", self.by, self.note, from_approver=self.from_approver)
        seen = send_to_agent(world, self.id, self.by, f"sent back by {self.by}")
        then = (
            f"It will ask again, and `reconcile diff {self.id} --since-seen` shows what is new"
            if seen.needs_approval
            else "Its pull request will be updated"
        )
        return f"Sent {self.id} back to its agent. {then}."


def send_to_agent(world: World, task_id: str, by: str, reason: str, feedback: str = "") -> SentBack:
    """For a change that waits. What people have said is among the task's notes already."""
    task = world.records.need(Task, task_id)
    change = change_of(world.view(task))
    asks = change.state is not ChangeState.AWAITING_MERGE
    seen = SentBack(by=by, commit=change.saved and change.saved.commit, needs_approval=asks)
    world.transition(
        put_change_aside(world, task),
        TaskState.QUEUED,
        reason,
        sent_back=seen,
        failures=0,
        report=None,
        handover=None,
        feedback=world.store_blob(feedback) if feedback else None,
        flag=None,
        relayed=(),
        opened_at=world.now,
    )
    return seen


def _way_on(task: TaskView) -> str:
    if task.state == TaskState.AWAITING_INPUT:
        return f". `reconcile answer {task.id} TEXT` answers it"
    if task.state == TaskState.TAKEN or (task.final and task.state != TaskState.DONE):
        return f". `reconcile retry {task.id} --note TEXT` gives it to its agent again"
    return ""
