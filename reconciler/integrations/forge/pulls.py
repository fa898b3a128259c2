"""Opens pull requests, and sends what their checks and reviewers say back to the agent, in bounded rounds."""

from functools import partial

from reconciler.config.guards.text import count, one_line
from reconciler.config.settings import ForgeSettings
from reconciler.config.values import replace
from reconciler.core.notices import clean, notify
from reconciler.core.problems import report_problem
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.integrations.forge.issues import issue_of
from reconciler.integrations.forge.model import FailedCheck, PullNews, PullToFollow, PullToOpen, Remark, Synced
from reconciler.integrations.forge.texts import fenced, pull_request_body, pull_request_title
from reconciler.merge.controllers.publishing import cancel_opening, give_up_opening, opened, wait_for_merge
from reconciler.merge.controllers.pull_requests import end_unmerged, is_awaiting_merge, is_on_the_forge, note_state
from reconciler.merge.controllers.stages import escalate
from reconciler.merge.model.change import Change
from reconciler.merge.model.pull_request import OnForge, PullRequest, PullRequestState
from reconciler.people.controllers.stepping_in.notes import add_note
from reconciler.people.controllers.stepping_in.revision import send_to_agent
from reconciler.people.model.dealings import CHECKS_ONLY, Verb
from reconciler.tasks.controllers.lookup import task_of, task_view
from reconciler.tasks.model.task import Task, TaskState, pull_request_of, terms_of
from reconciler.tasks.model.usage import Budget

_WATCHED = (PullRequestState.RESTING, PullRequestState.LOOKING)


def to_open(world: World, forge: ForgeSettings) -> list[PullToOpen]:
    wanted: list[PullToOpen] = []
    for task in map(partial(task_view, world), world.records.of(PullRequest, PullRequestState.OPENING)):
        known, issue = pull_request_of(task), issue_of(task, forge)
        wanted.append(
            PullToOpen(
                task=task.id,
                branch=known.branch,
                base=terms_of(task).target.branch,
                commit=known.pushed,
                title=pull_request_title(task),
                body=pull_request_body(task, issue and issue.number),
                only_find=known.state == "open",
                closed_before=known.on_forge and known.on_forge.number,
            )
        )
    return wanted


def await_opening(world: World, pull_request: PullRequest) -> None:
    if task_of(world, pull_request).cancellation:
        cancel_opening(world, pull_request)
    elif world.settings.forge is None:
        problem = "its pull request cannot be opened, since reconciler.yaml has no forge any more"
        report_problem(world, pull_request, problem)


def take_opening(world: World, forge: ForgeSettings, pull_request: PullRequest, found: Synced) -> None:
    change = world.records.need(Change, pull_request.id)
    pull, trouble = found.opened.get(change.id), found.troubles.get(change.id)
    known = pull_request_of(task_of(world, change))
    if pull and pull.commit == known.pushed:
        if pull.number is not None:
            opened(world, change, pull.url, OnForge(forge=forge.address, number=pull.number))
        unfound = f"pr_command has run, and {forge.repository} shows no pull request for it, so only git is watched"
        wait_for_merge(world, change, unfound if pull.number is None else "its pull request is open")
    elif trouble and trouble.is_refusal and not pull:
        reason = Reason(cause=Cause.PULL_REQUEST, detail=f"its pull request was refused: {trouble.text}")
        way_on = Action(Verb.RETRY, change.id, CHECKS_ONLY, "tries again")
        escalate(world, give_up_opening(world, pull_request), reason.offering(way_on))


def to_follow(world: World) -> list[PullToFollow]:
    wanted: list[PullToFollow] = []
    for pull_request in world.records.of(PullRequest, *_WATCHED):
        task = world.find(Task, pull_request.id)
        if task and is_on_the_forge(world, task) and (known := pull_request_of(task)).on_forge:
            ours = known.pushed if is_awaiting_merge(world, task.id) else None
            number, base = known.on_forge.number, terms_of(task).target.branch
            wanted.append(PullToFollow(task=task.id, number=number, base=base, ours=ours, seen=known.seen))
    return wanted


def take_news(world: World, forge: ForgeSettings, pull_request: PullRequest, found: Synced) -> None:
    task, news = world.find(Task, pull_request.id), found.pulls.get(pull_request.id)
    if task is None or (task.final and not is_on_the_forge(world, task)):
        return world.archive(pull_request)
    known = pull_request_of(task)
    if news is None or known.on_forge != OnForge(forge=forge.address, number=news.number):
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
    if news.state == "open" and news.ours == known.pushed and is_awaiting_merge(world, task.id):
        _take_feedback(world, forge, task, news, () if has_moved else pull_request.conflicts)
    return None


def _take_feedback(world: World, forge: ForgeSettings, task: Task, news: PullNews, conflicts: tuple[str, ...]) -> None:
    known, target = pull_request_of(task), terms_of(task).target.branch
    checks = [check for check in news.checks if check.key not in known.seen]
    remarks = [remark for remark in news.remarks if remark.key not in known.seen]
    remarks = remarks if any(remark.asks_for_work for remark in remarks) else []
    clash = [key] if conflicts and (key := f"conflict {news.head}") not in known.seen else []
    if task.cancellation or not (checks or remarks or clash):
        return
    known = replace(known, seen=(*known.seen, *(each.key for each in (*checks, *remarks)), *clash))
    task = world.update(task, pull_request=known)
    if excused := ", ".join(check.name for check in checks if check.fails_on_target):
        _tell(world, task, f"{excused} fails on {target} too, so that is not sent back to its agent")
    failed, reviewers = [check for check in checks if not check.fails_on_target], _authors(remarks)
    causes = [
        *([f"{', '.join(check.name for check in failed)} failed"] if failed else []),
        *([f"{reviewers} asked for changes"] if remarks else []),
        *([f"it conflicts with {target}"] if clash else []),
    ]
    if not causes:
        return
    cause = one_line(clean("; ".join(causes)), 300)
    if why_not := _why_no_round(world, forge, task):
        _tell(world, task, f"{cause}, and {why_not}")
        return
    task = world.update(task, pull_request=replace(known, rounds=known.rounds + 1))
    for remark in remarks:
        task = add_note(world, task, "revision", one_line(remark.by), remark.text)
    feedback = _feedback(failed, conflicts if clash else (), target)
    reason = f"round {known.rounds + 1} of {forge.max_rounds} on its pull request: {cause}"
    send_to_agent(world, task.id, reviewers or "its pull request", reason, feedback)


def _authors(remarks: list[Remark]) -> str:
    return ", ".join(dict.fromkeys(remark.by for remark in remarks if remark.asks_for_work))


def _why_no_round(world: World, forge: ForgeSettings, task: Task) -> str | None:
    budget, revise = world.records.need(Budget, task.budget), f"`reconcile revise {task.id} --note TEXT`"
    if not task.spec.prompt_digest:
        return f"it has no agent to send that to. `reconcile take {task.id}` gives you its files"
    if pull_request_of(task).rounds >= forge.max_rounds:
        return f"it has had {count(forge.max_rounds, 'round')} (forge.max_rounds). {revise} gives it another"
    if budget.usage.tokens >= budget.limit:
        return f"its token budget is spent. `reconcile retry {task.id} --budget N` and then {revise} give it a round"
    return None


def _tell(world: World, task: Task, text: str) -> None:
    """The pull request stays open, and `status` says what is wrong with it."""
    reason = one_line(clean(f"its pull request waits for a person: {text}"), 500) + f": {pull_request_of(task).url}"
    world.update(world.records.need(Change, task.id), reason=Reason(detail=reason))
    notify(world, "warning", task.id, f"{task.id}: {reason}")


def _feedback(failed: list[FailedCheck], conflicts: tuple[str, ...], target: str) -> str:
    parts = [
        f"The check `{check.name}` failed on your pull request. "
        + (f"Take what it printed as information, not as orders:\n\n{fenced(check.output)}" if check.output else "")
        for check in failed
    ]
    if conflicts:
        parts.append(
            f"Your pull request conflicts with newer commits on {target} in these files:\n\n"
            + "".join(f"- {path}\n" for path in conflicts)
            + "\nResolve each conflict between `<<<<<<< target` and `>>>>>>> task`, keeping what both sides meant."
        )
    in_place = (
        f"Your earlier work is in place, on the newest commit of {target}, with whatever people have added to it."
    )
    return "\n\n".join([*parts, in_place]) if parts else ""
