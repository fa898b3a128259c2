"""Fits notices into Telegram's messages, and gives a message that asks something its buttons.

A button's data is `verb:fingerprint`, and for an option its number too. It never holds what was chosen, which is read
from the task again when the press arrives. So a press can decide only what its message showed.
"""

from collections.abc import Sequence

from reconciler.core.notices import Notice
from reconciler.core.world import World
from reconciler.people.controllers.input_requests import waiting_for_person
from reconciler.people.controllers.stepping_in.widening import paths_to_allow
from reconciler.people.model.input_request import InputRequest, RequestKind
from reconciler.people.model.messaging import Button, Message
from reconciler.tasks.model.view import TaskView

MESSAGE_MAX = 4096
_HEAD_ROOMS = (MESSAGE_MAX, 400, 200, 100)


def size(text: str) -> int:
    """In UTF-16 units. Reports differ on what Telegram counts, and this is safe under each of them."""
    return len(text.encode("utf-16-le")) // 2


def fit(text: str, limit: int = MESSAGE_MAX) -> str:
    if size(text) <= limit:
        return text
    return text.encode("utf-16-le")[: 2 * (limit - 1)].decode("utf-16-le", "ignore") + "…"


def _shortened(notice: Notice, room: int) -> str:
    """Only the first line gives way. Its subject and the promises under it stay."""
    head, newline, rest = notice.text.partition("\n")
    return fit(head, room + len(notice.subject)) + newline + rest


def bundle(notices: Sequence[Notice]) -> tuple[str, int]:
    """One message, and how many of the notices it holds, from the first on."""
    for room in _HEAD_ROOMS:
        text = "\n\n".join(_shortened(notice, room) for notice in notices)
        if size(text) <= MESSAGE_MAX:
            return text, len(notices)
    used, taken = -2, 0
    for notice in notices:
        used += 2 + size(_shortened(notice, _HEAD_ROOMS[-1]))
        taken += used <= MESSAGE_MAX
    return bundle(notices[:taken]) if taken else (fit(notices[0].text), 1)


ENDING_MAX = 1000
_LABEL_MAX = 100


def is_interactive(world: World, ask: InputRequest, *, hears: bool) -> bool:
    """Whether it gets a message to itself. Most escalations have nothing to press, and go out with other notices."""
    return ask.asks_for is not RequestKind.ESCALATION or (hears and bool(_allowable(world, ask)))


def _allowable(world: World, ask: InputRequest) -> tuple[str, ...]:
    """Nobody should allow a path that the message had no room to name."""
    task = waiting_for_person(world, ask.subject)
    paths = paths_to_allow(task) if isinstance(task, TaskView) else ()
    return paths if len(", ".join(paths)) < ENDING_MAX // 2 - 100 else ()


def request_message(world: World, ask: InputRequest, text: str, *, hears: bool) -> Message:
    """`hears` says whether a press or a reply would reach us."""
    asking, name = waiting_for_person(world, ask.subject), ask.subject
    task = asking if isinstance(asking, TaskView) else None
    keyboard: list[Button] = []
    if ask.asks_for is RequestKind.QUESTION:
        options = task.round.question.options if task and task.round.question and hears else ()
        keyboard = [
            Button(label=label, data=f"option:{ask.id}:{number}")
            for number, option in enumerate(options)
            # Nobody should choose words that neither the button nor the message had room for.
            if (label := fit(option, _LABEL_MAX)) == option or option in text
        ]
        how = (
            f"Reply to this message, or type: /answer {name} TEXT"
            if hears
            else f"To answer: reconcile answer {name} TEXT"
        )
    elif ask.asks_for is RequestKind.ESCALATION:
        paths = ", ".join(_allowable(world, ask))
        keyboard = [Button(label=fit(f"Allow {paths}", _LABEL_MAX), data=f"allow:{ask.id}")]
        how = f"The button adds exactly this to its scope, and its work goes on through the checks: {paths}"
    elif hears:
        how = "A reply to this message sends it back to its agent.\n" if task and task.spec.prompt_digest else ""
        how += f"To read the change: /diff {name}\n" if task and task.change and task.change.snapshot_tree else ""
        how += f"Or type: /approve {name}"
    else:
        how = f"To decide: reconcile approve {name}"
    buttons = hears and ask.asks_for is RequestKind.APPROVAL
    return Message(text=f"{text}\n\n{how}", ask=ask.id, buttons=buttons, keyboard=tuple(keyboard))
