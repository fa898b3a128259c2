"""A person sends a waiting change back to its agent."""

from reconciler.config.values import replace
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.model.change import Change, ChangeState
from reconciler.people.controllers.actions import suggestion
from reconciler.people.controllers.request import Actor, Request
from reconciler.people.controllers.stepping_in.notes import add_note
from reconciler.people.controllers.stepping_in.stopped import WAITING_CHANGES, named_task, settle_request, stopped_task
from reconciler.people.model.dealings import SentBack, Verb
from reconciler.pipelines.controllers.plans import revise_plan
from reconciler.tasks.controllers.lifecycle import put_change_aside
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.task import Round, Task, TaskState
from reconciler.tasks.model.view import change_of


class Revise(Request[str], frozen=True):
    """Send a waiting change back to its agent.

    This spends no attempt, and the rework gets the whole number of attempts again.
    """

    id: str
    note: str

    def apply(self, world: World, by: Actor) -> str:
        found = named_task(world, self.id)
        if (task := world.records.get(Task, self.id)) and task.state is TaskState.AWAITING_APPROVAL:
            return revise_plan(world, task, by.name, self.note, from_approver=by.is_approver)
        if found.state not in WAITING_CHANGES:
            instead = suggestion(world, found, Verb.ANSWER, Verb.RETRY)
            raise Refused(f"{self.id} has no change that waits; it is {spoken(found.state)}{instead}")
        if not found.spec.prompt_digest:
            raise Refused(f"{self.id} has no agent to read a note. `reconcile take {self.id}` gives you its files")
        if not self.note.strip():
            raise Refused("a revision needs a note that says what should be different")
        stopped_task(world, self.id)
        settle_request(world, self.id, by.name, "Sent back")
        task = world.records.need(Task, self.id)
        task = add_note(world, task, "revision", by.name, self.note, from_approver=by.is_approver)
        failure = _disclose_exam(world, task, change_of(found)) if by.is_approver else ""
        seen = send_to_agent(world, self.id, by.name, f"sent back by {by.name}", failure)
        then = (
            f"It will ask again, and `reconcile diff {self.id} --since-seen` shows what is new"
            if seen.needs_approval
            else "Its pull request will be updated"
        )
        return f"Sent {self.id} back to its agent{', with the test that it fails' if failure else ''}. {then}."


def _disclose_exam(world: World, task: Task, change: Change) -> str:
    """Let the author see its examiner's tests, if one fails. Returns what the author is told of the failure."""
    result = change.exam_result
    if not (task.exam and result and result.verdict == "failed"):
        return ""
    world.update(task, exam=replace(task.exam, is_disclosed=True))
    return "\n".join(["Your change fails a test of its examiner's.", "", *result.names, *result.failure])


def send_to_agent(world: World, task_id: str, by: str, reason: str, feedback: str = "") -> SentBack:
    """Queue the task of a waiting change again. What people have said is among the task's notes already."""
    task = world.records.need(Task, task_id)
    change = change_of(task_view(world, task))
    asks = change.state is not ChangeState.AWAITING_MERGE and change.saved is not None
    seen = SentBack(by=by, commit=change.saved and change.saved.commit, needs_approval=asks)
    held = task.pull_request and task.pull_request.held
    told = world.store_blob(feedback) if feedback else held and held.feedback
    fresh = Round(opened_at=world.now, feedback=told, errand=told)
    task = world.update(task, pull_request=task.pull_request and task.pull_request.sent_to_agent())
    world.transition(put_change_aside(world, task), TaskState.QUEUED, reason, round=fresh, sent_back=seen, flag=None)
    return seen
