"""What an approver's press, reply or typed command means. Each becomes the request that the command line would make."""

from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.decisions import Decide, Dismiss
from reconciler.people.controllers.door import Submission
from reconciler.people.controllers.input_requests import waiting_for_person
from reconciler.people.controllers.notifications.channels import remember_post
from reconciler.people.controllers.notifications.summaries import status_text
from reconciler.people.controllers.request import Actor, Request, Role
from reconciler.people.controllers.stepping_in.questions import AnswerQuestion
from reconciler.people.controllers.stepping_in.revision import Revise
from reconciler.people.controllers.stepping_in.widening import Widen, paths_to_allow
from reconciler.people.model.input_request import InputRequest, Posted, RequestKind, approval_fingerprint
from reconciler.people.model.messaging import RepliedTo, Update
from reconciler.pipelines.model.run import Gate
from reconciler.tasks.model.task import TaskView

_USAGE = "Commands: /status, /approve ID, /reject ID [reason], /answer ID TEXT, /revise ID TEXT, /dismiss ID"
_STALE = "That has been decided already, or has changed since. /status shows what waits."
_NOT_ASKING = "That message asks nothing now, so nothing was done. /status shows what waits."
_SECRET = "That held a secret, so nothing was done. Delete the message, and say it again without the secret."


def _apply(world: World, update: Update, request: Request[str], *, sent_at: float | None = None) -> str:
    """Gives the answer, or the refusal."""
    approver = Actor(f"{update.user_name or 'an approver'} (Telegram user {update.user_id})", Role.APPROVER)
    kept = len(world.mutations)
    try:
        return Submission(approver, request, sent_at=sent_at).apply(world)
    except Refused as refusal:
        world.undo(kept)
        return str(refusal)


def _still_asking(world: World, ask: InputRequest | None) -> Gate | TaskView | None:
    asking = ask and waiting_for_person(world, ask.subject)
    return asking if ask and asking and approval_fingerprint(asking) == ask.id else None


def take_press(world: World, update: Update) -> str:
    verb, fingerprint, number = [*update.text.split(":", 2), "", ""][:3]
    ask = world.records.get(InputRequest, fingerprint)
    asking = _still_asking(world, ask)
    if not (ask and asking and (request := _pressed(asking, verb, number))):
        return _STALE
    if update.chat and update.message_id:
        # We do not know of this message if the answer to its sending was lost.
        remember_post(world, ask, Posted(chat=update.chat, message_id=update.message_id))
    return _apply(world, update, request)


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


def take_message(world: World, update: Update) -> str:
    """Gives what to say back, if anything."""
    word, name, words = [*update.text.split(maxsplit=2), "", "", ""][:3]
    command = word.partition("@")[0].lower()
    if command == "/status":
        return status_text(world)
    if command not in ("/approve", "/reject", "/answer", "/revise", "/dismiss"):
        # A reply may begin with a path.
        return _take_reply(world, update, update.reply_to) if update.reply_to else _USAGE
    if not name or (words and command in ("/approve", "/dismiss")):
        return _USAGE
    if command == "/dismiss":
        request = Dismiss(name)
    elif command in ("/approve", "/reject"):
        request = Decide(name, approved=command == "/approve", note=words)
    elif update.held_a_secret:
        return _SECRET
    else:
        request = AnswerQuestion(name, words) if command == "/answer" else Revise(name, words)
    return _apply(world, update, request, sent_at=update.at)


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
        return _apply(world, update, AnswerQuestion(ask.subject, update.text))
    return _apply(world, update, Revise(ask.subject, update.text))
