"""Follows the task in which a second agent judges a change."""

from reconciler.controllers.base import Controller
from reconciler.controllers.merge.route import advance, ask, review_id
from reconciler.controllers.merge.stages import amend_patch, call_off, is_called_off
from reconciler.controllers.notifications.notices import clean
from reconciler.controllers.task.lifecycle import end_attempt, finish, requeue, withdraw
from reconciler.controllers.world import World
from reconciler.guards.text import count, one_line
from reconciler.model.attempt import Failure
from reconciler.model.change_jobs import ReviewVerdict, ReviewVerdictOf, patch_of
from reconciler.model.task import Task


def _objection(review: Task) -> Failure | None:
    failure = review.attempts[-1].failure if review.attempts else None
    return failure if failure and failure.cause == "reported_failure" else None


def _judgement(world: World, review: Task) -> ReviewVerdict | None:
    if objection := _objection(review):
        return ReviewVerdict(verdict="reject", text=objection.detail)
    return world.query(ReviewVerdictOf(key=review.id, review=review)) if review.state == "done" else None


def _follow(world: World, task: Task) -> None:
    patch = patch_of(task)
    review = world.find(Task, review_id(task, patch.reviews))
    if review and not review.final:
        if is_called_off(world, task):
            withdraw(world, review, task.cancelled_by or "the end of the scope")
        elif review.state == "queued" and _objection(review):
            # From a reviewer, `status: failed` is an answer, and no reason for another attempt.
            finish(world, review, "done", "it rejected the change")
    elif is_called_off(world, task):
        call_off(world, task)
    elif review is None or (judgement := _judgement(world, review)) is None:
        finish(world, task, "escalated", f"its review came to no end: {review.verdict if review else 'it is gone'}")
    elif judgement.verdict == "reject":
        _send_back(world, task, review, judgement.text)
    elif judgement.verdict == "approve":
        checks = (*patch.checks, f"review by {review.team}")
        advance(world, amend_patch(world, task, reviewed=patch.tree, checks=checks))
    else:
        ask(world, amend_patch(world, task, rule=f"{review.id} gave no verdict"))


def _send_back(world: World, task: Task, review: Task, text: str) -> None:
    rejections, text = patch_of(task).rejections + 1, text or "It gave no reason."
    task = amend_patch(world, task, rejections=rejections)
    failure = Failure(cause="review_rejected", detail=one_line(clean(text), 400))
    reason = f"{review.id} rejected it: {failure.detail}"
    if task.spec.prompt_digest and task.spec.review and rejections < task.spec.review.rounds:
        feedback = f"A reviewer rejected the change. Your earlier work is in place. The review:\n\n{text}"
        requeue(world, task, failure, reason, feedback)
    else:
        finish(world, end_attempt(world, task, failure), "failed", f"{reason} (after {count(rejections, 'round')})")


CONTROLLERS = (Controller(Task, ("reviewing",), _follow),)
