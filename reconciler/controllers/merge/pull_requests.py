"""merge_policy pr: push the branch, run `pr_command` once, and wait for the work to reach the target."""

from reconciler.controllers.base import Controller
from reconciler.controllers.jobs import JobError, job_controller
from reconciler.controllers.merge.route import finish_landed
from reconciler.controllers.merge.stages import call_off, escalate, job_failed, stage, target_branch
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.problems import report_problem
from reconciler.controllers.world import World
from reconciler.model.change import Change, ChangeState
from reconciler.model.change_jobs import LookForMerge, Propose, Publish, Published
from reconciler.model.pull_request import PullRequest, PullRequestState
from reconciler.model.task import Task, terms_of

_LOOK_MAX_S = 60


def _published(world: World, change: Change, found: Published) -> None:
    change, task = world.update(change, saved=found.saved, blocker=None), world.task_of(change)
    if not found.pushed:
        remote = terms_of(task).target.remote
        return escalate(world, change, f"{found.saved.branch} on {remote} holds somebody else's commits")
    change = world.update(change, published=found.saved.commit)
    if task.cancellation:
        call_off(world, change)
    elif change.proposed:
        _wait(world, change, "its pull request is brought up to date")
    else:
        world.transition(change, ChangeState.PROPOSING, f"{found.saved.branch} is pushed; run pr_command")
    return None


def _proposed(world: World, change: Change, _: None) -> None:
    _wait(world, change, "its pull request is open")


def _not_proposed(world: World, change: Change, error: JobError) -> None:
    if error.interrupted:
        _wait(world, change, "pr_command was interrupted and is not run twice, so see whether its pull request exists")
    else:
        job_failed(world, change, error)


def _wait(world: World, change: Change, news: str) -> None:
    reason = f"{news}; waits for {change.saved and change.saved.branch} to reach {target_branch(world, change)}"
    change = world.transition(change, ChangeState.AWAITING_MERGE, reason, proposed=True)
    notify(world, "pull_request", change.id, f"{change.id} ({world.view(change).team}): {reason}")


def _await_merge(world: World, change: Change) -> None:
    pull_request = world.records.get(PullRequest, change.id)
    if pull_request is None:
        world.create(PullRequest(id=change.id))
    elif pull_request.state is PullRequestState.RESTING and world.task_of(change).cancellation:
        # A look that is under way may find that it has been merged, so a cancel waits for it.
        world.archive(pull_request)
        call_off(world, change)


def _look(world: World, pull_request: PullRequest) -> LookForMerge:
    return LookForMerge(key=pull_request.key, task=world.view(world.records.need(Task, pull_request.id)), timeout_s=120)


def _looked(world: World, pull_request: PullRequest, commit: str | None) -> None:
    if commit:
        world.archive(pull_request)
        finish_landed(world, world.records.need(Change, pull_request.id), commit)
    else:
        world.transition(pull_request, PullRequestState.RESTING, "")


def _look_failed(world: World, pull_request: PullRequest, error: JobError) -> None:
    text = f"it waits for its pull request, and one look at it failed: {error.text}"
    report_problem(world, world.records.need(Change, pull_request.id), text)
    world.transition(pull_request, PullRequestState.RESTING, "")


def _rest(world: World, pull_request: PullRequest) -> None:
    """The longer it has been open, the less often we look."""
    if world.due(pull_request.since + min(_LOOK_MAX_S, 0.5 + (pull_request.since - pull_request.created_at) / 20)):
        world.transition(pull_request, PullRequestState.LOOKING, "")


CONTROLLERS = (
    stage(ChangeState.PUBLISHING, lambda task: Publish(key=task.key, task=task), _published),
    stage(
        ChangeState.PROPOSING, lambda task: Propose(key=task.key, task=task), _proposed, _not_proposed, repeatable=False
    ),
    job_controller(PullRequest, PullRequestState.LOOKING, _look, _looked, _look_failed),
    Controller(Change, (ChangeState.AWAITING_MERGE,), _await_merge),
    Controller(PullRequest, (PullRequestState.RESTING,), _rest),
)
