"""An agent asks, and a person answers. Meanwhile the task keeps its files, holds no slot and spends no attempt."""

import re

from reconciler.config.guards.ids import id_problem
from reconciler.config.guards.text import count, one_line, shortened
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.merge.model.change import Change, ChangeState
from reconciler.people.controllers.input_requests import answer
from reconciler.people.controllers.request import Actor, Request
from reconciler.people.controllers.stepping_in.notes import add_note
from reconciler.people.model.dealings import ASKING_HINTS, HOLDING_HINTS, Flag, Question, Verb
from reconciler.tasks.controllers.lifecycle import end_cancelled, expiry, finish, restore_earlier_change, try_again
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.report import Failure, Report
from reconciler.tasks.model.task import Task, TaskState

_CLOSING_CHARACTERS_MAX = 600
_IN_A_NOTICE_MAX = 2400
# A question may be followed by its options, or by a word of politeness, in the same or one more paragraph.
_QUESTION_MARK = r"[?\uff1f][*_`\"')\]]*(?:\s|$)"


def closing_question(message: str) -> str:
    """The end of an agent's final message, if that asks something."""
    paragraphs = re.split(r"\n\s*\n", message[-4 * _CLOSING_CHARACTERS_MAX :].strip())[-2:]
    while paragraphs and not re.search(_QUESTION_MARK, paragraphs[0]):
        del paragraphs[0]
    text = " ".join(clean(" ".join(paragraphs)).split())
    return text if len(text) <= _CLOSING_CHARACTERS_MAX else f"…{text[-_CLOSING_CHARACTERS_MAX:]}"


def raise_flag(world: World, task: Task, report: Report | None) -> Task:
    """Keep the warnings of the attempt that is ending, even a failed one: the next goes on from its work."""
    hints = [hint for hint in report.relay_hints if hint in HOLDING_HINTS] if report else []
    if task.is_helper or not (hints and report):
        return task
    every = tuple(dict.fromkeys((*(task.flag.hints if task.flag else ()), *hints)))
    summary = one_line(report.summary, 1000)
    return world.update(task, flag=Flag(hints=every, summary=summary, attempt=len(task.attempts) + 1))


def is_stuck(task: Task) -> bool:
    """Whether its agent says that it cannot go on without a person."""
    return bool(
        task.round.report and not task.round.handover and set(task.round.report.relay_hints) & set(ASKING_HINTS)
    )


def is_asking(task: Task, report: Report | None) -> bool:
    """An agent that gives up on its change for want of a person asks too. Another attempt would stop there again."""
    if report is None or report.status != "failed":
        return report is not None and report.status == "needs_input"
    return task.must_change_something and bool(set(report.relay_hints) & set(ASKING_HINTS))


def await_answer(world: World, task: Task) -> None:
    """Put the question of an attempt's report to a person, and have the task wait for the answer."""
    if restore_earlier_change(world, task):  # The person is asked about the change instead.
        return
    report = task.round.report
    text = (report and (report.question or report.summary)) or task.round.closing_question
    question = Question(text=text or "It cannot go on, and did not say why.", options=report.options if report else ())
    if not task.spec.prompt_digest:
        detail = f"it reported needs_input, and a `run` step has no prompt for the answer: {question.text}"
        try_again(world, task, Failure(cause=Cause.BAD_REPORT, detail=detail))
        return
    task = world.update(task, round=replace(task.round, closing_question=""))
    limit = world.settings.limits.questions_per_task
    if task.round.questions_asked >= limit:
        spent = f"it has asked {count(limit, 'question')} (limits.questions_per_task)"
        way_on = Action(Verb.RETRY, task.id, "--note TEXT", "answers this one")
        reason = Reason(cause=Cause.QUESTION_LIMIT, detail=f"{spent}, and asks: {question.text}", actions=(way_on,))
        finish(world, task, TaskState.ESCALATED, reason)
        return
    if (change := world.records.get(Change, task.id)) and change.state is not ChangeState.DRAFT:
        world.transition(change, ChangeState.DRAFT, "")
    reason = f"it asks: {one_line(shortened(question.text, 400), 400)}"
    asking = replace(task.round, question=question, questions_asked=task.round.questions_asked + 1)
    task = world.transition(task, TaskState.AWAITING_INPUT, reason, round=asking)
    heading = f"{task.id} ({task_view(world, task).team}) has a question: {task.title}".removesuffix(": ")
    lines = [heading, "", shortened(question.text, _IN_A_NOTICE_MAX), *(f"- {option}" for option in question.options)]
    notify(world, "question", task.id, "\n".join(lines))


def changed_nothing(world: World, task: Task) -> None:
    """Handle a task that had to change something and did not.

    That is its agent's failure, unless it has said that it is stuck.
    """
    if task.cancellation:
        end_cancelled(world, task)
    elif is_stuck(task):
        await_answer(world, task)
    else:
        asked = f". It ended on a question: {task.round.closing_question}" if task.round.closing_question else ""
        detail = f"it changed nothing, and allow_empty is not set{asked}"
        try_again(world, task, Failure(cause=Cause.NO_CHANGE, detail=detail))


class AnswerQuestion(Request[str], frozen=True):
    """Answer an agent's question, and send it back to work."""

    id: str
    text: str

    def apply(self, world: World, by: Actor) -> str:
        task = world.records.get(Task, self.id)
        if task is None or task.state is not TaskState.AWAITING_INPUT:
            if not (found := task or (not id_problem(self.id) and world.find(Task, self.id))):
                raise Refused(f"there is no task '{one_line(self.id, 80)}'")
            now = f"it is {spoken(task_view(world, found).state)}"
            asking = ", ".join(other.id for other in world.records.of(Task, TaskState.AWAITING_INPUT))
            raise Refused(f"{self.id} is not waiting for an answer; {now}. Asking: {asking or 'nothing'}")
        if not self.text.strip():
            raise Refused("the answer is empty")
        answer(world, task_view(world, task), by.name, approved=True, action="Answered")
        task = add_note(world, task, "answer", by.name, self.text, question=task.round.question)
        # The answer settles what it was stuck on. Its other warnings are still about the work.
        left = tuple(hint for hint in task.flag.hints if hint not in ASKING_HINTS) if task.flag else ()
        flag = replace(task.flag, hints=left) if task.flag and left else None
        reason = f"answered by {by.name}"
        world.transition(task, TaskState.QUEUED, reason, round=replace(task.round.next(), relayed=()), flag=flag)
        return f"Answered {self.id}."


def _wait(world: World, task: Task) -> None:
    if (expires_at := task.scope_expires_at) and world.due(expires_at):
        finish(world, task, TaskState.ESCALATED, expiry("an answer came").noting(task.reason.detail))


CONTROLLERS = (Controller(Task, (TaskState.AWAITING_INPUT,), _wait),)
