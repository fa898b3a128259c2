"""merge_policy pr: push the branch, and have a pull request opened for it once."""

from typing import Any

from reconciler.config.placeholders import fill
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError, follow, job_controller
from reconciler.core.notices import notify
from reconciler.core.reason import Cause, Reason
from reconciler.core.world import World
from reconciler.merge.controllers.stages import call_off, cancellable, escalate, job_failed, stop_for
from reconciler.merge.model.change import Change, ChangeState
from reconciler.merge.model.jobs import Propose, Publish, Published
from reconciler.merge.model.pull_request import (
    CiState,
    OnForge,
    PullRequest,
    PullRequestInfo,
    PullRequestState,
    RoundReport,
    unheard_in_words,
)
from reconciler.merge.model.work import work_of
from reconciler.people.controllers.stepping_in.handover import hand_over
from reconciler.people.model.dealings import Handover
from reconciler.tasks.controllers.lookup import settings_of, task_of, task_view
from reconciler.tasks.model.task import Task, TaskFields, pull_request_of, terms_of

_SAID_CHARACTERS_MAX = 8000


def update_pull_request(world: World, task: Task, **fields: Any) -> Task:
    return world.update(task, pull_request=replace(pull_request_of(task), **fields))


def _published(world: World, change: Change, found: Published) -> None:
    change, task = world.update(change, saved=found.saved, blocker=None), task_of(world, change)
    earlier = task.pull_request
    if found.head and found.found == "ours":
        revised = found.head != found.saved.commit
        known = earlier or PullRequestInfo(branch=found.branch, pushed=found.head)
        summary = "\n\n".join(task_view(world, task).summaries)[:_SAID_CHARACTERS_MAX]
        known = replace(known, pushed=found.head, revised=revised, summary=summary)
        # What CI and the merge queue have said was about the commit before.
        task = world.update(task, pull_request=replace(known, ci=known.ci and CiState(), is_dropped=False))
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
        _end_round(world, task, found)
        wait_for_merge(world, change, _NEWS[found.found])
    else:
        _open(world, world.update(change, is_pushed=True), found.branch)


def _end_round(world: World, task: Task, found: Published) -> None:
    """Note what is to be said on the pull request."""
    known, handover = pull_request_of(task), task.round.handover
    # Work that went on with no agent may still carry the words of an earlier round.
    said = task_view(world, task).last_words if handover is None or known.in_round else ""
    pushed, is_late = found.head if found.found == "ours" else None, found.found in ("gone", "merged")
    if not pushed and len(task.accounts) > 1 and task.accounts[-1].summary == said:
        task = world.update(task, accounts=task.accounts[:-1])  # It is an answer, and describes no work.
    report = RoundReport(key=f"round{world.seq}", said=said[:_SAID_CHARACTERS_MAX], commit=pushed, paths=found.changed)
    is_owed = known.on_forge and not is_late and (pushed or known.in_round or said)
    reports = (*known.reports, report) if is_owed else known.reports
    if handover and handover.kind == "submit":  # A person has answered what was waiting for an agent.
        task = world.update(task, pull_request=known.sent_to_agent())
    update_pull_request(world, task, in_round=False, reports=reports, lacks_revision=is_late)


def _open(world: World, change: Change, branch: str) -> None:
    pull_request = world.create(PullRequest(id=change.id, repository=task_of(world, change).spec.repository))
    if terms_of(task_of(world, change)).pr_command or not settings_of(world, task_of(world, change)).forge:
        world.transition(pull_request, PullRequestState.PROPOSING, f"{branch} is pushed; run pr_command")
    else:
        reason = f"{branch} is pushed; the forge is asked for a pull request"
        world.transition(pull_request, PullRequestState.OPENING, reason)


_NEWS = {
    "ours": "its pull request is brought up to date",
    "complete": "the revision changed nothing, so its pull request stays as it was",
    "gone": "the branch of its pull request has gone, so the revision was not pushed",
    "merged": "its pull request has been merged, so the revision was not pushed",
}


def _proposed(world: World, pull_request: PullRequest, url: str | None) -> None:
    change = world.records.need(Change, pull_request.id)
    opened(world, change, url)
    if settings_of(world, task_of(world, change)).forge:
        reason = "pr_command has run; the forge is asked for its pull request"
        world.transition(pull_request, PullRequestState.OPENING, reason)
    else:
        wait_for_merge(world, change, "its pull request is open")


def _not_proposed(world: World, pull_request: PullRequest, error: JobError) -> None:
    change = world.records.need(Change, pull_request.id)
    if not error.interrupted:
        stop_for(world, give_up_opening(world, pull_request), pull_request.state, error, may_wait=False)
    elif settings_of(world, task_of(world, change)).forge:
        world.transition(
            pull_request, PullRequestState.OPENING, "pr_command was interrupted; look for its pull request"
        )
    else:
        opened(world, change, None)
        news = "pr_command was interrupted and is not run twice, so see whether its pull request exists"
        wait_for_merge(world, change, news)


def give_up_opening(world: World, pull_request: PullRequest) -> Change:
    """End a `PullRequest` that was never opened, and give its change, which has the say again."""
    world.archive(pull_request)
    return world.records.need(Change, pull_request.id)


def cancel_opening(world: World, pull_request: PullRequest) -> None:
    call_off(world, give_up_opening(world, pull_request))


def opened(world: World, change: Change, url: str | None, on_forge: OnForge | None = None) -> None:
    """What was owed to an earlier pull request of the task, or known of its page, does not hold for this one."""
    task = task_of(world, change)
    old = pull_request_of(task)
    kept = PullRequestInfo(branch=old.branch, pushed=old.pushed, revised=old.revised, seen=old.seen)
    world.update(task, pull_request=replace(kept, summary=old.summary, state="open", url=url, on_forge=on_forge))


def reason_to_wait(task: TaskFields) -> Reason:
    """Where its open pull request stands, with what speaks against a merge first."""
    known, target = pull_request_of(task), terms_of(task).target.branch
    facts = (
        known.ci and known.ci.in_words(target),
        known.is_dropped and "the merge queue has dropped it",
        known.held and f"it waits for a person: {known.held.why}",
        known.news,
        f"waits for {known.branch} to reach {target}" + (f": {known.url}" if known.url else ""),
    )
    remarks = (*known.comments, *([unheard_in_words(known.unheard)] if known.unheard else []))
    return Reason(detail="; ".join(fact for fact in facts if fact), remarks=remarks)


def wait_for_merge(world: World, change: Change, news: str) -> None:
    task = task_view(world, update_pull_request(world, task_of(world, change), news=news))
    reason = reason_to_wait(task)
    watch = world.records.get(PullRequest, change.id)
    if watch and (
        change.is_pushed or (watch.state is PullRequestState.RESTING and pull_request_of(task).lacks_revision)
    ):
        world.transition(watch, PullRequestState.LOOKING, "")
    world.transition(change, ChangeState.AWAITING_MERGE, reason)
    notify(world, "pull_request", change.id, f"{change.id} ({task.team}): {reason}")


def _pushing(world: World, change: Change) -> list[Publish]:
    """The job that pushes the branch, until that has handed over to the pull request."""
    return [] if change.is_pushed else [Publish(key=change.key, work=work_of(task_view(world, change)))]


def _follow_push(world: World, change: Change) -> bool:
    """Returns whether no push is under way any more."""
    return all(follow(world, change, job, _published, job_failed) for job in _pushing(world, change))


def _propose(world: World, pull_request: PullRequest) -> Propose:
    task = task_of(world, pull_request)
    # The branch has another name if somebody had taken the task's own.
    terms, values = terms_of(task), task.placeholder_values | {"task.branch": pull_request_of(task).branch}
    command = tuple(fill(word, values) for word in terms.pr_command or ())
    return Propose(key=pull_request.key, task=task.id, target=terms.target, command=command)


CONTROLLERS = (
    cancellable(Controller(Change, (ChangeState.PUBLISHING,), _follow_push, _pushing), call_off),
    cancellable(
        job_controller(PullRequest, PullRequestState.PROPOSING, _propose, _proposed, _not_proposed, repeatable=False),
        cancel_opening,
    ),
)
