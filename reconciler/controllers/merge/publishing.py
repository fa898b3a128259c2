"""merge_policy pr: push the branch, and have a pull request opened for it once."""

from reconciler.controllers.jobs import JobError
from reconciler.controllers.merge.stages import call_off, escalate, job_failed, stage, target_branch
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.people.handover import hand_over
from reconciler.controllers.world import World
from reconciler.model.change import Change, ChangeState
from reconciler.model.change_jobs import Propose, Publish, Published
from reconciler.model.people import Handover
from reconciler.model.pull_request import OnForge, PullRequestInfo
from reconciler.model.reason import Cause, Reason
from reconciler.model.task import pull_request_of, terms_of
from reconciler.spec.values import replace


def _published(world: World, change: Change, found: Published) -> None:
    change, task = world.update(change, saved=found.saved, blocker=None), world.task_of(change)
    earlier = task.pull_request
    if found.head and found.found == "ours":
        revised = found.head != found.saved.commit
        known = earlier or PullRequestInfo(branch=found.branch, pushed=found.head)
        task = world.update(task, pull_request=replace(known, pushed=found.head, revised=revised))
        change = world.update(change, published=found.head)
    if task.cancellation:
        call_off(world, change)
    elif found.found == "theirs" and earlier is None:
        detail = f"{found.branch} on {terms_of(task).target.remote} holds somebody else's commits"
        escalate(world, change, Reason(cause=Cause.PULL_REQUEST, detail=detail))
    elif found.found == "theirs":
        reason = f"people have pushed to {found.branch} meanwhile, so it is checked again with their commits"
        hand_over(world, task, Handover(kind="catch_up", by="its pull request"), reason)
    elif earlier and earlier.state == "open":
        wait_for_merge(world, change, _NEWS[found.found])
    elif terms_of(task).pr_command or not world.settings.forge:
        world.transition(change, ChangeState.PROPOSING, f"{found.branch} is pushed; run pr_command")
    else:
        world.transition(
            change, ChangeState.OPENING, f"{found.branch} is pushed; the forge is asked for a pull request"
        )


_NEWS = {
    "ours": "its pull request is brought up to date",
    "complete": "the revision changed nothing, so its pull request stays as it was",
    "gone": "the branch of its pull request has gone, so the revision was not pushed",
}


def _proposed(world: World, change: Change, url: str | None) -> None:
    opened(world, change, url)
    if world.settings.forge:
        world.transition(change, ChangeState.OPENING, "pr_command has run; the forge is asked for its pull request")
    else:
        wait_for_merge(world, change, "its pull request is open")


def _not_proposed(world: World, change: Change, error: JobError) -> None:
    if not error.interrupted:
        job_failed(world, change, error)
    elif world.settings.forge:
        world.transition(change, ChangeState.OPENING, "pr_command was interrupted; look for its pull request")
    else:
        opened(world, change, None)
        news = "pr_command was interrupted and is not run twice, so see whether its pull request exists"
        wait_for_merge(world, change, news)


def opened(world: World, change: Change, url: str | None, on_forge: OnForge | None = None) -> None:
    task = world.task_of(change)
    world.update(task, pull_request=replace(pull_request_of(task), state="open", url=url, on_forge=on_forge))


def wait_for_merge(world: World, change: Change, news: str) -> None:
    task = world.view(change)
    known = pull_request_of(task)
    reason = f"{news}; waits for {known.branch} to reach {target_branch(world, change)}"
    reason += f": {known.url}" if known.url else ""
    world.transition(change, ChangeState.AWAITING_MERGE, reason)
    notify(world, "pull_request", change.id, f"{change.id} ({task.team}): {reason}")


CONTROLLERS = (
    stage(ChangeState.PUBLISHING, lambda task: Publish(key=task.key, task=task), _published),
    stage(
        ChangeState.PROPOSING, lambda task: Propose(key=task.key, task=task), _proposed, _not_proposed, repeatable=False
    ),
)
