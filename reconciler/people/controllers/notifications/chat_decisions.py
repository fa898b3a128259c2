"""What an approver's press, reply or typed command means. Each becomes the request that the command line would make."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from reconciler.core.wording import standing
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.decisions import Cancel, Decide, Dismiss
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.explain import subject
from reconciler.people.controllers.input_requests import awaiting_approval, waiting_for_person
from reconciler.people.controllers.notifications.channels import queue_chat_message, remember_post
from reconciler.people.controllers.notifications.drafts import offered_draft
from reconciler.people.controllers.notifications.summaries import status_text
from reconciler.people.controllers.request import Actor, Request, Role
from reconciler.people.controllers.stepping_in.questions import AnswerQuestion
from reconciler.people.controllers.stepping_in.revision import Revise
from reconciler.people.controllers.stepping_in.widening import Widen, paths_to_allow
from reconciler.people.model.channels import AskedDigest, DraftTicket
from reconciler.people.model.input_request import InputRequest, Posted, RequestKind, approval_fingerprint
from reconciler.people.model.messaging import Message, RepliedTo, Update
from reconciler.pipelines.model.run import Gate
from reconciler.tasks.controllers.dispatch import dispatch_of_typed
from reconciler.tasks.controllers.retry import Retry
from reconciler.tasks.model.view import TaskView

T = TypeVar("T")

_STALE = "That has been decided already, or has changed since. /status shows what waits."
_NOT_ASKING = "That message asks nothing now, so nothing was done. /status shows what waits."
_SECRET = "That held a secret, so nothing was done. Delete the message, and say it again without the secret."


def _submit(world: World, update: Update, request: Request[T], *, sent_at: float | None = None) -> T:
    approver = Actor(f"{update.user_name or 'an approver'} (Telegram user {update.user_id})", Role.APPROVER)
    return Submission(approver, request, sent_at=sent_at).apply(world)


def _unless_refused(take: Callable[[World, Update], str]) -> Callable[[World, Update], str]:
    """Makes a refusal the answer, and takes back whatever was decided before it."""

    def answer(world: World, update: Update) -> str:
        kept = len(world.mutations)
        try:
            return take(world, update)
        except Refused as refusal:
            world.undo(kept)
            return str(refusal)

    return answer


def _still_asking(world: World, ask: InputRequest | None) -> Gate | TaskView | None:
    asking = ask and waiting_for_person(world, ask.subject)
    return asking if ask and asking and approval_fingerprint(asking) == ask.id else None


@_unless_refused
def take_press(world: World, update: Update) -> str:
    verb, fingerprint, number = [*update.text.split(":", 2), "", ""][:3]
    if verb in ("start", "discard"):
        return _take_press_on_draft(world, update, offered_draft(world, fingerprint), start=verb == "start")
    ask = world.records.get(InputRequest, fingerprint)
    asking = _still_asking(world, ask)
    if not (ask and asking and (request := _pressed(asking, verb, number))):
        return _STALE
    if update.chat and update.message_id:
        # We do not know of this message if the answer to its sending was lost.
        remember_post(world, ask, Posted(chat=update.chat, message_id=update.message_id))
    return _submit(world, update, request)


def _take_press_on_draft(world: World, update: Update, draft: DraftTicket | None, *, start: bool) -> str:
    if draft is None:
        return "That ticket has been started or discarded already, or is over a day old."
    said = _decide_draft(world, update, draft, start=start)
    if update.chat and update.message_id:
        queue_chat_message(world, Message(text=said, chat=update.chat, replaces=update.message_id))
    return said


def _decide_draft(world: World, update: Update, draft: DraftTicket, *, start: bool) -> str:
    world.archive(draft)
    if not (start and draft.task_file):
        return "Discarded the ticket."
    [name] = _submit(world, update, dispatch_of_typed(world, draft.task_file))
    return f"Dispatched {name}: {draft.task_file.spec.title}"


def _pressed(asking: Gate | TaskView, verb: str, number: str) -> Request[str] | None:
    if verb in ("approve", "reject"):
        return Decide(asking.id, approved=verb == "approve")
    if isinstance(asking, Gate):
        return None
    if verb == "allow" and (paths := paths_to_allow(asking)):
        return Widen(asking.id, paths, literal=True)
    options = {
        str(index): text for index, text in enumerate(asking.round.question.options if asking.round.question else ())
    }
    return AnswerQuestion(asking.id, options[number]) if verb == "option" and number in options else None


class _Typed(NamedTuple):
    """A typed command, as its function gets it."""

    world: World
    update: Update
    name: str
    """The word after the command."""
    words: str
    """All that follows that."""

    def submit(self, request: Request[str]) -> str:
        return _submit(self.world, self.update, request, sent_at=self.update.at)

    @property
    def record_id(self) -> str:
        return f"{self.world.seq}-{len(self.world.mutations)}"


def _decide(typed: _Typed, *, approved: bool) -> str:
    if not waiting_for_person(typed.world, typed.name) and (draft := offered_draft(typed.world, typed.name)):
        return _decide_draft(typed.world, typed.update, draft, start=approved)
    return typed.submit(Decide(typed.name, approved=approved, note=typed.words))


def _diff(typed: _Typed) -> str:
    """A tap on `/diff` in a message sends no id, and then means the one change that waits."""
    world, update = typed.world, typed.update
    waiting = [each.id for each in awaiting_approval(world) if isinstance(each, TaskView) and each.change]
    if not typed.name and len(waiting) != 1:
        return "Type: /diff ID" + (f". These wait for approval: {', '.join(waiting)}" if waiting else "")
    found = subject(world, typed.name or waiting[0])
    if not (isinstance(found, TaskView) and found.spec.scope):
        return f"{found.id} has no diff, since it is not a task with a scope."
    heading = f"{found.id} ({standing(found)}): {found.title}".removesuffix(": ")
    queue_chat_message(world, Message(text=heading, chat=update.chat or "", thread=update.thread, diff_of=found.id))
    return ""


def _digest(typed: _Typed) -> str:
    typed.world.create(AskedDigest(id=typed.record_id, chat=typed.update.chat or "", thread=typed.update.thread))
    return ""


def _new(typed: _Typed) -> str:
    update, text = typed.update, typed.update.text.split(maxsplit=1)[1]
    typed.world.create(DraftTicket(id=typed.record_id, chat=update.chat or "", thread=update.thread, text=text))
    return ""


_COMMANDS: dict[str, tuple[str, Callable[[_Typed], str]]] = {
    "/status": ("", lambda typed: status_text(typed.world)),
    "/digest": ("", _digest),
    "/diff": ("[ID]", _diff),
    "/approve": ("ID", lambda typed: _decide(typed, approved=True)),
    "/reject": ("ID [reason]", lambda typed: _decide(typed, approved=False)),
    "/answer": ("ID TEXT", lambda typed: typed.submit(AnswerQuestion(typed.name, typed.words))),
    "/revise": ("ID TEXT", lambda typed: typed.submit(Revise(typed.name, typed.words))),
    "/retry": ("ID [note]", lambda typed: typed.submit(Retry(typed.name, typed.words))),
    "/cancel": ("ID", lambda typed: typed.submit(Cancel(typed.name))),
    "/dismiss": ("ID", lambda typed: typed.submit(Dismiss(typed.name))),
    "/new": ("TEXT", _new),
}
"""What follows each command, and the function that gives what to say back at once."""
_USAGE = "Commands: " + ", ".join(f"{command} {takes}".strip() for command, (takes, _) in _COMMANDS.items())


@_unless_refused
def take_message(world: World, update: Update) -> str:
    """Gives what to say back, if anything."""
    word, name, words = [*update.text.split(maxsplit=2), "", "", ""][:3]
    if (command := _COMMANDS.get(word.partition("@")[0].lower())) is None:
        # A reply may begin with a path.
        return _take_reply(world, update, update.reply_to) if update.reply_to else _USAGE
    takes, run = command
    if (not name and takes.startswith(("ID", "TEXT"))) or (words and takes == "ID"):
        return _USAGE
    if update.held_a_secret and "TEXT" in takes:
        return _SECRET
    return run(_Typed(world, update, name, words))


def _take_reply(world: World, update: Update, to: RepliedTo) -> str:
    post = Posted(chat=update.chat or "", message_id=to.message_id)
    known = (ask for ask in world.records.of(InputRequest) if post in ask.posts or ask.id == to.ask)
    ask = next(known, None)
    if ask is None:  # In a group, people reply to each other too.
        return _NOT_ASKING if to.ours else ""
    if not _still_asking(world, ask):
        return _STALE
    if update.held_a_secret:
        return _SECRET
    if not update.text.strip():
        return "Only text can be passed on, so nothing was done."
    if ask.asks_for is RequestKind.QUESTION:
        return _submit(world, update, AnswerQuestion(ask.subject, update.text))
    return _submit(world, update, Revise(ask.subject, update.text))
