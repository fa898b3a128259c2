"""A labelled issue becomes one task, once, and is followed for as long as that task lives.

An issue gives the task its words and nothing else. They are never read as a task file, so no front matter or block in
them can set a term.
"""

from reconciler.config.compiled import TaskFile, digest
from reconciler.config.guards.text import one_line
from reconciler.config.settings import ForgeSettings
from reconciler.config.values import replace
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.integrations.forge.model import (
    ForgeIssue,
    IssueState,
    IssueToFollow,
    NewIssue,
    Reply,
    Synced,
    fingerprint_of,
    task_id_of,
)
from reconciler.integrations.forge.texts import issue_comment
from reconciler.merge.model.pull_request import FromIssue
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.request import Actor, Role
from reconciler.people.controllers.stepping_in.notes import add_note
from reconciler.people.controllers.stepping_in.questions import AnswerQuestion
from reconciler.people.model.dealings import Verb
from reconciler.people.model.input_request import approval_fingerprint
from reconciler.pipelines.controllers.runs import id_taken
from reconciler.tasks.controllers.admission import unaffordable
from reconciler.tasks.controllers.dependencies import standing_reversal
from reconciler.tasks.controllers.dispatch import Dispatch
from reconciler.tasks.controllers.lifecycle import finish, withdraw
from reconciler.tasks.controllers.lookup import find_view, settings_of
from reconciler.tasks.model.task import Cancellation, Task, TaskFields, TaskState
from reconciler.tasks.model.view import TaskView

_ACTIVE = (IssueState.FOLLOWED, IssueState.WITHDRAWN)


def issue_of(task: TaskFields | None, forge: ForgeSettings) -> FromIssue | None:
    return task.issue if task and task.issue and task.issue.forge == forge.address else None


def _comment(world: World, task: TaskView) -> str:
    reversal = standing_reversal(task, lambda name: world.find(Task, name))
    return issue_comment(task, is_reverted=reversal is not None)


def to_follow(world: World, forge: ForgeSettings) -> list[IssueToFollow]:
    wanted: list[IssueToFollow] = []
    for issue in world.records.of(ForgeIssue, *_ACTIVE):
        task = find_view(world, issue.id)
        if task and (origin := issue_of(task, forge)):
            text, asks = _comment(world, task), task.state == TaskState.AWAITING_INPUT
            question = approval_fingerprint(task) if asks else ""
            is_shown = issue.shown == fingerprint_of(text, question)
            wanted.append(
                IssueToFollow(
                    task=task.id,
                    number=issue.number,
                    label=origin.label,
                    text=text,
                    question=question,
                    is_shown=is_shown,
                    heard=issue.heard,
                )
            )
    return wanted


def follow_retried(world: World, forge: ForgeSettings) -> None:
    """A person who retries a task wants it to run, whatever has become of the label."""
    for task in world.records.of(Task, *Task.machine.open):
        _follow_again(world, task, forge)


def follow_reverted(world: World, revert: Task) -> None:
    """A consequence of closeout: the comment on an issue must not go on saying that it is done."""
    task = revert if revert.state is TaskState.DONE else None
    while task and task.reverts:
        task = world.find(Task, task.reverts.task)
    if task and task is not revert and (forge := settings_of(world, task).forge):
        _follow_again(world, task, forge)


def _follow_again(world: World, task: Task, forge: ForgeSettings) -> None:
    if origin := issue_of(task, forge):
        issue = world.records.get(ForgeIssue, task.id) or world.create(
            ForgeIssue(id=task.id, number=origin.number, repository=task.spec.repository)
        )
        if issue.state not in _ACTIVE:
            world.transition(issue, IssueState.WITHDRAWN, "")


def take_in(world: World, repository: str, forge: ForgeSettings, new: NewIssue) -> None:
    name, intake = task_id_of(repository, new.number), forge.intake
    issue = world.records.get(ForgeIssue, name) or world.create(
        ForgeIssue(id=name, number=new.number, repository=repository)
    )
    if intake is None or issue.state is not IssueState.IGNORED:
        return
    budget = intake.token_budget or world.settings.limits.task_tokens
    if id_taken(world, name):
        task = world.find(Task, name)
        if not issue_of(task, forge):
            _tell_once(world, issue, new, f"the id {name} has been used, and an issue becomes a task only once")
        world.transition(world.records.need(ForgeIssue, name), IssueState.ENDED, "")
    elif not new.is_trusted:
        _tell_once(world, issue, new, f"its label was put on by {new.labeller or 'nobody we know'}, who is not trusted")
    elif new.blockers:
        _tell_once(world, issue, new, f"it is blocked by {', '.join(new.blockers)}, and starts once that is closed")
    elif problem := unaffordable(world, budget):
        _tell_once(world, issue, new, f"{problem}. Lower forge.intake.token_budget")
    else:
        text = f"# {new.title}\n\n{new.text}".strip() + f"\n\nThis task is issue #{new.number} of {forge.repository}."
        spec = replace(intake.spec, repository=repository, title=new.title, prompt_digest=digest(text))
        task_file = TaskFile(id=name, spec=spec, text=text, token_budget=budget)
        Dispatch((task_file,), intake.team, queue=True).apply(world, Actor(f"{new.labeller}, who labelled {new.url}"))
        origin = FromIssue(forge=forge.address, number=new.number, url=new.url, label=intake.label)
        task = world.update(world.records.need(Task, name), issue=origin)
        world.transition(issue, IssueState.FOLLOWED, "", heard=new.heard)
        if new.doubt:
            read = f"Read what the agent would get in state/texts/{spec.prompt_digest}"
            reason = Reason(cause=Cause.REFUSED, detail=f"it has not started: {new.doubt}. {read}")
            finish(world, task, TaskState.ESCALATED, reason.offering(Action(Verb.RETRY, name, purpose="starts it")))


def _tell_once(world: World, issue: ForgeIssue, new: NewIssue, why: str) -> None:
    reason = one_line(clean(why), 400)
    if issue.reason.detail != reason:
        world.update(issue, reason=Reason(detail=reason))
        notify(world, "warning", issue.id, f"{new.url} is not taken as a task: {reason}")


def take_news(world: World, forge: ForgeSettings, issue: ForgeIssue, found: Synced) -> None:
    issue = world.update(issue, shown=found.shown.get(issue.id, issue.shown))
    is_listed = found.labelled is not None and issue.number in found.labelled
    if issue.state not in _ACTIVE:
        if found.labelled is not None and not is_listed:
            world.archive(issue)
        return
    issue = _take_talk(world, issue, found)
    task, trouble = find_view(world, issue.id), found.troubles.get(issue.id)
    if task is None or not issue_of(task, forge):
        world.archive(issue)
    elif task.final:
        is_said = issue.shown == fingerprint_of(_comment(world, task), "")
        if is_said or (trouble and trouble.is_refusal):
            world.transition(issue, IssueState.ENDED, "")
    elif issue.state is IssueState.WITHDRAWN and is_listed:
        world.transition(issue, IssueState.FOLLOWED, "")
    elif issue.state is IssueState.FOLLOWED and (deed := found.withdrawn.get(issue.id)):
        # A merge closes the issue, so the task stays until we have seen that its pull request is still open.
        known, news = task.pull_request, found.pulls.get(issue.id)
        if known is None or known.on_forge is None or known.state == "closed" or (news and news.state == "open"):
            world.transition(issue, IssueState.WITHDRAWN, "")
            withdraw(world, world.records.need(Task, issue.id), Cancellation(by=deed))


def _take_talk(world: World, issue: ForgeIssue, found: Synced) -> ForgeIssue:
    """A trusted comment answers the agent's question, or else becomes a note for its next attempt."""
    reply, talk = found.replies.get(issue.id), found.talk.get(issue.id)
    answers = reply.keys if reply and take_reply(world, issue.id, reply) else ()
    for remark in talk.remarks if talk else ():
        if remark.key not in answers and (task := world.records.get(Task, issue.id)):
            add_note(world, task, "comment", one_line(remark.by), remark.text)
            said = f"{remark.by} commented on issue #{issue.number}: {one_line(remark.text, 200)}"
            notify(
                world, "pull_request", task.id, f"{task.id}: {said}\nThat joins its agent's next attempt, if it has one"
            )
    return world.update(issue, heard=talk.heard) if talk else issue


def take_reply(world: World, task_id: str, reply: Reply) -> bool:
    """Returns False if the question has been answered in another place meanwhile."""
    task = find_view(world, task_id)
    if not (task and task.state == TaskState.AWAITING_INPUT and approval_fingerprint(task) == reply.question):
        return False
    Submission(Actor(reply.by, Role.APPROVER), AnswerQuestion(task_id, reply.text), reply.question).apply(world)
    return True
