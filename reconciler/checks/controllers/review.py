"""Follows the task in which a second agent judges a change."""

from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.notices import clean
from reconciler.core.reason import Cause, Reason
from reconciler.core.world import World
from reconciler.merge.controllers.route import advance, ask, own_review, review_id, sign_off
from reconciler.merge.controllers.stages import call_off, escalate, is_called_off
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.jobs import ReviewVerdict, ReviewVerdictOf
from reconciler.people.controllers.promises import record_followups
from reconciler.tasks.controllers.lifecycle import finish, requeue, withdraw
from reconciler.tasks.controllers.lookup import task_of
from reconciler.tasks.controllers.teams import is_author, team_for
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.task import Cancellation, Task, TaskState
from reconciler.tasks.model.view import view_of


def _objection(review: Task) -> Failure | None:
    failure = review.attempts[-1].failure if review.attempts else None
    return failure if failure and failure.cause is Cause.REPORTED_FAILURE else None


def _verdict(world: World, review: Task) -> ReviewVerdict | None:
    if objection := _objection(review):
        return ReviewVerdict(verdict="reject", text=objection.detail)
    return world.query(ReviewVerdictOf(key=review.id, review=review)) if review.state is TaskState.DONE else None


def _follow(world: World, change: Change) -> None:
    review = world.find(Task, review_id(change, change.reviews))
    if review and review.state is TaskState.DONE and review.round.report:
        record_followups(world, change.id, review.round.report.followups, f"team {view_of(review).team}")
    if review and not review.final:
        _supervise(world, change, review)
    elif is_called_off(world, change):
        call_off(world, change)
    elif review is None or (found := _verdict(world, review)) is None:
        why = review.reason if review else Reason(cause=Cause.JOB_FAILED, detail="it is gone")
        escalate(world, change, why.about("its review came to no end: "))
    elif found.verdict == "reject":
        _send_back(world, change, review, found.text)
    elif is_author(task_of(world, change), team := review.attempts[-1].team):
        ask(world, change, own_review(team))
    elif found.verdict == "approve":
        advance(world, world.update(change, review=replace(sign_off(change, team), doubts=found.doubts)))
    else:
        ask(world, change, f"{review.id} gave no verdict")


def _supervise(world: World, change: Change, review: Task) -> None:
    task, queued = task_of(world, change), review.state is TaskState.QUEUED
    if is_called_off(world, change):
        withdraw(world, review, task.cancellation or Cancellation(by=task.round.edited_by or "the end of the scope"))
    elif queued and _objection(review):
        # From a reviewer, `status: failed` is an answer, and no reason for another attempt.
        finish(world, review, TaskState.DONE, "it rejected the change")
    elif queued and is_author(task, team := team_for(world, review)):
        # The reviewer is at its usage limit, and its fallback is the author.
        withdraw(world, review, Cancellation(by="the rule against reviewing one's own work"), own_review(team))
        ask(world, change, own_review(team))


def _send_back(world: World, change: Change, review: Task, text: str) -> None:
    task, text = task_of(world, change), text or "It gave no reason."
    rejections = world.update(change, rejections=change.rejections + 1).rejections
    failure = Failure(cause=Cause.REVIEW_REJECTED, detail=one_line(clean(text), 400))
    reason = Reason(cause=Cause.REVIEW_REJECTED, detail=f"{review.id} rejected it: {failure.detail}")
    if task.spec.prompt_digest and task.review and rejections < task.review.rounds:
        feedback = f"A reviewer rejected the change. Your earlier work is in place. The review:\n\n{text}"
        requeue(world, task, failure, reason, feedback)
    else:
        finish(world, task, TaskState.FAILED, reason.noting(f"that was round {rejections}"), failure)


CONTROLLERS = (Controller(Change, (ChangeState.REVIEWING,), _follow),)
