"""Opens pull requests, follows them, and says on their pages what each round has come to."""

from functools import partial

from reconciler.config.compiled import digest
from reconciler.config.repositories import about
from reconciler.config.settings import ForgeSettings
from reconciler.config.values import replace
from reconciler.core.problems import report_problem
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.integrations.forge.issues import issue_of, take_reply
from reconciler.integrations.forge.model import Post, PullToFollow, PullToOpen, PullToTell, Synced
from reconciler.integrations.forge.rounds import take_feedback, why_no_round
from reconciler.integrations.forge.texts import pull_request_body, pull_request_title, question_comment, round_comment
from reconciler.merge.controllers.publishing import (
    cancel_opening,
    give_up_opening,
    opened,
    update_pull_request,
    wait_for_merge,
)
from reconciler.merge.controllers.pull_requests import end_unmerged, is_awaiting_merge, is_on_the_forge, note_state
from reconciler.merge.controllers.stages import escalate
from reconciler.merge.model.change import Change
from reconciler.merge.model.pull_request import OnForge, PullRequest, PullRequestState, RoundReport
from reconciler.people.model.dealings import CHECKS_ONLY, Verb
from reconciler.people.model.input_request import approval_fingerprint
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.model.task import Task, TaskState, pull_request_of, terms_of
from reconciler.tasks.model.view import TaskView

_WATCHED = (PullRequestState.RESTING, PullRequestState.LOOKING)
OPENED = (*_WATCHED, PullRequestState.MERGED)


def of(world: World, repository: str, *states: PullRequestState) -> list[PullRequest]:
    return [each for each in world.records.of(PullRequest, *states) if each.repository == repository]


def _description(task: TaskView, forge: ForgeSettings) -> str:
    issue = issue_of(task, forge)
    return pull_request_body(task, issue and issue.number)


def to_open(world: World, repository: str, forge: ForgeSettings) -> list[PullToOpen]:
    wanted: list[PullToOpen] = []
    for task in map(partial(task_view, world), of(world, repository, PullRequestState.OPENING)):
        known = pull_request_of(task)
        wanted.append(
            PullToOpen(
                task=task.id,
                branch=known.branch,
                base=terms_of(task).target.branch,
                commit=known.pushed,
                title=pull_request_title(task),
                body=_description(task, forge),
                only_find=known.state == "open",
                closed_before=known.on_forge and known.on_forge.number,
            )
        )
    return wanted


def await_opening(world: World, pull_request: PullRequest) -> None:
    if task_of(world, pull_request).cancellation:
        cancel_opening(world, pull_request)
    elif about(world.settings, pull_request.repository).forge is None:
        problem = "its pull request cannot be opened, since reconciler.yaml has no forge any more"
        report_problem(world, pull_request, problem)


def take_opening(world: World, forge: ForgeSettings, pull_request: PullRequest, found: Synced) -> None:
    change = world.records.need(Change, pull_request.id)
    pull, trouble = found.opened.get(change.id), found.troubles.get(change.id)
    known = pull_request_of(task_of(world, change))
    if pull and pull.commit == known.pushed:
        if pull.number is not None:
            opened(world, change, pull.url, OnForge(forge=forge.address, number=pull.number))
            update_pull_request(world, task_of(world, change), described=pull.described)
        unfound = f"pr_command has run, and {forge.repository} shows no pull request for it, so only git is watched"
        wait_for_merge(world, change, unfound if pull.number is None else "its pull request is open")
    elif trouble and trouble.is_refusal and not pull:
        reason = Reason(cause=Cause.PULL_REQUEST, detail=f"its pull request was refused: {trouble.text}")
        way_on = Action(Verb.RETRY, change.id, CHECKS_ONLY, "tries again")
        escalate(world, give_up_opening(world, pull_request), reason.offering(way_on))


def to_follow(world: World, repository: str, forge: ForgeSettings) -> list[PullToFollow]:
    wanted: list[PullToFollow] = []
    for pull_request in of(world, repository, *_WATCHED):
        task = world.find(Task, pull_request.id)
        if task and is_on_the_forge(world, task) and (known := pull_request_of(task)).on_forge:
            ours = known.pushed if is_awaiting_merge(world, task.id) else None
            number, base = known.on_forge.number, terms_of(task).target.branch
            # The log of a check that waits for a round is kept already, and is not fetched with each poll.
            held = known.held.keys if known.held and ours and why_no_round(world, forge, task) else ()
            wanted.append(PullToFollow(task=task.id, number=number, base=base, ours=ours, seen=known.seen, held=held))
    return wanted


def to_tell(world: World, repository: str, forge: ForgeSettings, *, polls: bool) -> list[PullToTell]:
    """The comments that are owed. A poll also takes a question that is posted already, to read its replies."""
    wanted: list[PullToTell] = []
    for pull_request in of(world, repository, *OPENED):
        task = world.find(Task, pull_request.id) if polls else world.records.get(Task, pull_request.id)
        if not (task and is_on_the_forge(world, task) and (known := pull_request_of(task)).on_forge):
            continue
        posts, description = [Post(key=each.key, text=round_comment(each)) for each in known.reports], None
        # What `pr_command` wrote is the operator's own.
        if (posts or polls) and is_awaiting_merge(world, task.id) and not terms_of(task).pr_command:
            body = _description(task_view(world, task), forge)
            description = None if digest(body) == known.described else body
        if task.state is TaskState.AWAITING_INPUT and task.round.question:
            key = approval_fingerprint(task_view(world, task))
            if polls or known.asked != key:
                posts.append(Post(key=key, text=f"The agent {question_comment(task.round.question)}", is_question=True))
        if posts or description:
            number = known.on_forge.number
            wanted.append(PullToTell(task=task.id, number=number, posts=tuple(posts), description=description))
    return wanted


def _take_posts(world: World, task: Task, found: Synced) -> None:
    """Strike off the comments that are posted. A round that has ended its task gets one too."""
    known, posted = pull_request_of(task), found.posted.get(task.id, ())
    known = replace(known, reports=tuple(report for report in known.reports if report.key not in posted))
    known = replace(known, described=found.described.get(task.id, known.described))
    if task.final and known.in_round:
        ending = RoundReport(key=f"round{world.seq}", ending=task.state)
        known = replace(known, in_round=False, reports=(*known.reports, ending))
    if task.state is TaskState.AWAITING_INPUT and (asked := approval_fingerprint(task_view(world, task))) in posted:
        known = replace(known, asked=asked)
    if known != task.pull_request:
        world.amend(Task, task.id, lambda task: replace(task, pull_request=known))
    if (reply := found.pull_replies.get(task.id)) and take_reply(world, task.id, reply):
        update_pull_request(world, world.records.need(Task, task.id), seen=(*known.seen, *reply.keys))


def take_news(world: World, forge: ForgeSettings, pull_request: PullRequest, found: Synced) -> None:
    task, news = world.find(Task, pull_request.id), found.pulls.get(pull_request.id)
    if task is None or (task.final and not is_on_the_forge(world, task)):
        return world.archive(pull_request)
    _take_posts(world, task, found)
    known = pull_request_of(task)
    if (
        pull_request.state is PullRequestState.MERGED
        or news is None
        or known.on_forge != OnForge(forge=forge.address, number=news.number)
    ):
        return None
    if news.state == "closed":
        reason = f"its pull request was closed without a merge: {known.url}"
        return end_unmerged(world, pull_request, TaskState.FAILED, Reason(cause=Cause.PULL_REQUEST, detail=reason))
    if news.state == "merged":
        note_state(world, task.id, "merged")
        pull_request = world.update(pull_request, merged_as=news.merge_commit or news.head)
    has_moved = (news.head, news.tip) != (pull_request.head, pull_request.tip)
    if pull_request.state is PullRequestState.RESTING and (news.state == "merged" or (has_moved and not task.final)):
        world.transition(pull_request, PullRequestState.LOOKING, "")
    if (
        news.state == "open"
        and news.ours == known.pushed
        and is_awaiting_merge(world, task.id)
        and not task.cancellation
    ):
        take_feedback(world, forge, task_of(world, pull_request), news, None if has_moved else pull_request.conflicts)
    return None
