"""When to talk to the forge, and what to do when it does not answer. Only the tasks that need it wait for it."""

from reconciler.config.guards.text import one_line
from reconciler.config.repositories import about, every_repository
from reconciler.config.settings import ForgeSettings
from reconciler.core.controller import Controller, each_pass
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import clean, notify
from reconciler.core.problems import isolated, report_problem
from reconciler.core.world import World
from reconciler.integrations.forge import issues, pulls
from reconciler.integrations.forge.model import (
    ForgeIssue,
    ForgeLink,
    IssueState,
    LinkState,
    Sync,
    Synced,
    Trouble,
    link_id,
)
from reconciler.merge.model.pull_request import PullRequest, PullRequestState

_QUIET_FAILURES = 3
_REST_MAX_S = 300
_UNNAMED_LIMIT_S = 60
"""GitHub asks for a minute if it names no time, and for more each time that it refuses again."""
_LIMIT_MAX_S = 3600


def _forge_of(world: World, link: ForgeLink) -> ForgeSettings | None:
    return about(world.settings, link.repository).forge


def _begin(world: World) -> None:
    for repository, settings in every_repository(world.settings).items():
        if settings.forge:
            issues.follow_retried(world, settings.forge)
            if not world.records.get(ForgeLink, link_id(repository)):
                world.create(ForgeLink(id=link_id(repository), repository=repository))


def _rest(world: World, link: ForgeLink) -> None:
    if (forge := _forge_of(world, link)) is None:
        return world.archive(link)
    if link.since <= world.now and not world.due(link.since + link.rest_s):
        return None
    has_reading = forge.intake or world.records.count(PullRequest, *PullRequestState) or link.stuck
    has_reading = has_reading or world.records.count(ForgeIssue, *IssueState)
    # A clock that was set back must not put the next poll off.
    polls = bool(has_reading) and (link.polled_at > world.now or world.due(link.polled_at + forge.poll_seconds))
    if polls:
        world.transition(link, LinkState.SYNCING, "", polls=True, polled_at=world.now)
    elif _has_writes(_order(world, forge, link, polls=False)):
        world.transition(link, LinkState.SYNCING, "", polls=False)
    return None


def _has_writes(job: Sync) -> bool:
    return bool(job.to_open or job.to_tell) or not all(each.is_shown for each in job.issues)


def _order(world: World, forge: ForgeSettings, link: ForgeLink, *, polls: bool) -> Sync:
    resting = () if polls else link.stuck
    known = world.records.of(ForgeIssue, IssueState.FOLLOWED, IssueState.WITHDRAWN, IssueState.ENDED) if polls else ()
    return Sync(
        key=f"{link.id}@sync-{link.entered_seq}",
        repository=link.repository,
        polls=polls,
        taken=tuple(issue.number for issue in known if issue.repository == link.repository),
        issues=tuple(each for each in issues.to_follow(world, forge) if each.task not in resting),
        to_open=tuple(each for each in pulls.to_open(world, link.repository, forge) if each.task not in resting),
        pulls=tuple(pulls.to_follow(world, link.repository, forge)) if polls else (),
        to_tell=tuple(
            each for each in pulls.to_tell(world, link.repository, forge, polls=polls) if each.task not in resting
        ),
    )


def _job(world: World, link: ForgeLink) -> Sync:
    if forge := _forge_of(world, link):
        return _order(world, forge, link, polls=link.polls)
    return Sync(key=f"{link.id}@sync-{link.entered_seq}", repository=link.repository, polls=False)


def _synced(world: World, link: ForgeLink, found: Synced) -> None:
    if (forge := _forge_of(world, link)) is None:
        return world.archive(link)
    # Pull requests come before issues, since a merge outranks the closing of the issue that it causes.
    for pull_request in pulls.of(world, link.repository, PullRequestState.OPENING):
        isolated(world, pull_request, lambda world, each: pulls.take_opening(world, forge, each, found))
    for pull_request in pulls.of(world, link.repository, *pulls.OPENED):
        isolated(world, pull_request, lambda world, each: pulls.take_news(world, forge, each, found))
    for issue in (each for each in world.records.of(ForgeIssue) if each.repository == link.repository):
        isolated(world, issue, lambda world, issue: issues.take_news(world, forge, issue, found))
    for new in found.new_issues:
        isolated(world, world.workspace, lambda world, _, new=new: issues.take_in(world, link.repository, forge, new))
    for task, trouble in found.troubles.items():
        if trouble.is_refusal and task not in link.stuck:
            notify(world, "warning", task, f"The forge has refused a request for {task}: {trouble.text}")
    is_whole = link.polls and found.failure is None
    link = world.update(link, stuck=tuple(sorted({*found.troubles, *(() if is_whole else link.stuck)})))
    if found.failure:
        return _back_off(world, forge, link, found.failure)
    world.transition(link, LinkState.RESTING, "the forge answers again" * link.down, failures=0, rest_s=0, down=False)
    return None


def _failed(world: World, link: ForgeLink, error: JobError) -> None:
    _synced(world, link, Synced(failure=Trouble(text=error.text)))


def _back_off(world: World, forge: ForgeSettings, link: ForgeLink, trouble: Trouble) -> None:
    failures, doubled = link.failures + 1, 2 ** min(link.failures, 10)
    if trouble.rate_limited:
        rest_s = trouble.wait_s or min(_UNNAMED_LIMIT_S * doubled, _LIMIT_MAX_S)
    else:
        rest_s = min(doubled, 5 * forge.poll_seconds, _REST_MAX_S)
    down = link.down or trouble.is_refusal or failures > _QUIET_FAILURES or rest_s > _REST_MAX_S
    # A poll that broke off is made up for as soon as the rest is over.
    polled_at = 0 if link.polls else link.polled_at
    link = world.transition(
        link, LinkState.RESTING, "", failures=failures, rest_s=rest_s, down=down, polled_at=polled_at
    )
    if down:
        text = f"{one_line(clean(trouble.text), 350)}. Its tasks wait, and it is tried again by itself"
        report_problem(world, link, text + ". `reconcile doctor` says what to check" * trouble.is_refusal)


NEWS = (job_controller(ForgeLink, LinkState.SYNCING, _job, _synced, _failed),)
ERRANDS = (
    Controller(PullRequest, (PullRequestState.OPENING,), pulls.await_opening),
    each_pass(_begin),
    Controller(ForgeLink, (LinkState.RESTING,), _rest),
)
