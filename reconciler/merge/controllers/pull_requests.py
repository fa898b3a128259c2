"""Watches an open pull request until it is merged or closed.

Git is asked whether the work has reached the target, in whatever way. Without a forge that is all we can know, so git
is asked from time to time. With one, it is asked when the forge says that the branch or the target has moved.
"""

from typing import Any

from reconciler.config.repositories import every_repository
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.problems import report_problem
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.merge.controllers.route import finish_landed
from reconciler.merge.controllers.stages import call_off
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.jobs import Looked, LookForMerge
from reconciler.merge.model.pull_request import OpenState, PullRequest, PullRequestState, RoundReport
from reconciler.merge.model.work import work_of
from reconciler.people.controllers.request import Actor
from reconciler.people.model.dealings import CHECKS_ONLY, Resolution, Verb
from reconciler.tasks.controllers.lifecycle import finish, withdraw
from reconciler.tasks.controllers.lookup import find_view, settings_of, task_of
from reconciler.tasks.model.task import Cancellation, Task, TaskFields, TaskState, pull_request_of
from reconciler.tasks.model.view import view_of

_LOOK_MAX_S = 60
_LAST_COMMENT_PATIENCE_S = 3600
_NOT_LOOKING = (PullRequestState.RESTING, PullRequestState.MERGED)


def is_on_the_forge(world: World, task: TaskFields) -> bool:
    known, forge = task.pull_request and task.pull_request.on_forge, settings_of(world, task).forge
    return bool(known and forge and known.forge == forge.address)


def note_state(world: World, task_id: str, state: OpenState, **more: Any) -> None:
    def noted(task: Task) -> Task:
        return replace(task, pull_request=replace(pull_request_of(task), state=state, **more))

    world.amend(Task, task_id, noted)


def is_awaiting_merge(world: World, task_id: str) -> bool:
    change = world.records.get(Change, task_id)
    return change is not None and change.state is ChangeState.AWAITING_MERGE


def end_unmerged(world: World, pull_request: PullRequest, outcome: TaskState, reason: Reason) -> None:
    world.archive(pull_request)
    note_state(world, pull_request.id, "closed")
    if (task := world.records.get(Task, pull_request.id)) and is_awaiting_merge(world, task.id):
        finish(world, task, outcome, reason)
    elif task:
        withdraw(world, task, Cancellation(by="the closing of its pull request", failing=reason))


def _await_merge(world: World, change: Change) -> None:
    pull_request = world.records.get(PullRequest, change.id)
    if pull_request is None:
        world.transition(world.create(PullRequest(id=change.id)), PullRequestState.LOOKING, "")
    elif pull_request.state in _NOT_LOOKING and task_of(world, change).cancellation:
        # A look that is under way may find that it has been merged, so a cancel waits for it.
        call_off(world, change)


def _look(world: World, pull_request: PullRequest) -> LookForMerge:
    task = find_view(world, pull_request.id)
    if task is None:
        raise LookupError("its task is no longer in the archive")
    return LookForMerge(
        key=pull_request.key,
        work=work_of(task),
        last_head=pull_request.head,
        merged_as=pull_request.merged_as,
        task_has_ended=task.final,
        timeout_s=120,
    )


def _looked(world: World, pull_request: PullRequest, found: Looked) -> None:
    task = find_view(world, pull_request.id)
    pushed = task and pull_request_of(task).pushed
    if found.altered and found.altered == pushed and is_awaiting_merge(world, pull_request.id):
        world.update(world.records.need(Change, pull_request.id), is_altered=True)
    if found.merged_as:
        # The summary is that of the revision too, so it no longer says what has landed.
        missed = {"lacks_revision": True, "summary": ""} if found.missed else {}
        note_state(world, pull_request.id, "merged", **missed)
        world.transition(pull_request, PullRequestState.MERGED, "", merged_as=found.merged_as)
    elif pull_request.merged_as:
        world.restart(pull_request, "")  # The forge has told of the merge since this look began.
    elif task and found.head is None and is_awaiting_merge(world, task.id) and not is_on_the_forge(world, task):
        branch = pull_request_of(task).branch
        reason = Reason(
            cause=Cause.PULL_REQUEST,
            detail=f"the branch {branch} has gone, and its work has not reached the target as it was pushed",
            actions=(
                Action(Verb.RESOLVE, task.id, purpose="ends it, if it was merged with changes"),
                Action(Verb.RETRY, task.id, CHECKS_ONLY, "opens a new pull request"),
            ),
        )
        end_unmerged(world, pull_request, TaskState.ESCALATED, reason)
    else:
        head = found.head or pull_request.head
        world.transition(
            pull_request, PullRequestState.RESTING, "", head=head, tip=found.tip, conflicts=found.conflicts
        )


def _look_failed(world: World, pull_request: PullRequest, error: JobError) -> None:
    if is_awaiting_merge(world, pull_request.id):
        text = f"it waits for its pull request, and one look at it failed: {error.text}"
        report_problem(world, world.records.need(Change, pull_request.id), text)
    world.transition(pull_request, PullRequestState.RESTING, "")


def _rest(world: World, pull_request: PullRequest) -> None:
    live = world.records.get(Task, pull_request.id)
    if live is None and any(each.forge for each in every_repository(world.settings).values()):
        return  # The forge's poll reads the archive for it, which no ordinary pass should.
    if live is None or (live.final and not is_on_the_forge(world, live)):
        world.archive(pull_request)
    elif not is_on_the_forge(world, live):
        # The longer it has been open, the less often we look.
        pause_s = min(_LOOK_MAX_S, 0.5 + (pull_request.since - pull_request.created_at) / 20)
        if world.due(pull_request.since + pause_s):
            world.transition(pull_request, PullRequestState.LOOKING, "")


def _merged(world: World, pull_request: PullRequest) -> None:
    """End the task of a merged pull request.

    The merge may come in the middle of a revision, or after the task had given up. The task's change and its evidence
    are then of work that has not landed, so it ends as one that was done another way.
    """
    task, commit, by = world.find(Task, pull_request.id), pull_request.merged_as, "the merge of its pull request"
    if task is None or not task.was_merged:  # It may have been reverted and retried while a comment was owed.
        world.archive(pull_request)
    elif task.state is TaskState.DONE:
        if not task.resolution and view_of(task).commit != commit:  # It had found its work on the target by itself.
            world.amend(Task, task.id, lambda task: replace(task, resolution=Resolution(by=by, commit=commit)))
        owes_comments = is_on_the_forge(world, task) and pull_request_of(task).reports
        if not owes_comments or world.due(pull_request.since + _LAST_COMMENT_PATIENCE_S):
            world.archive(pull_request)
    elif task.final:
        from reconciler.people.controllers.stepping_in.takeover import (
            Resolve,  # An idle tick is quicker without the requests.
        )

        Resolve(task.id, commit).apply(world, Actor(by))
    elif commit and is_awaiting_merge(world, task.id) and not pull_request_of(task).lacks_revision:
        finish_landed(world, world.records.need(Change, task.id), commit)
    elif not (task.outcome or task.resolution):
        known = pull_request_of(task)
        report = RoundReport(key=f"round{world.seq}", is_overtaken=True)
        known = replace(known, in_round=False, reports=(*known.reports, report))
        task = world.update(task, pull_request=known, resolution=Resolution(by=by, commit=commit))
        withdraw(world, task, Cancellation(by=by))


CONTROLLERS = (
    job_controller(PullRequest, PullRequestState.LOOKING, _look, _looked, _look_failed),
    Controller(PullRequest, (PullRequestState.MERGED,), _merged),
    Controller(Change, (ChangeState.AWAITING_MERGE,), _await_merge),
    Controller(PullRequest, (PullRequestState.RESTING,), _rest),
)
