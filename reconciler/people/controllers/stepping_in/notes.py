"""Keeps a person's words whole, or tells them at once why it cannot."""

from reconciler.config.guards.secrets import find_secrets, redact
from reconciler.config.guards.text import printable
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.model.dealings import Note, NoteKind, Question
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.task import Task

NOTE_CHARACTERS_MAX = 100_000


def add_note(
    world: World,
    task: Task,
    kind: NoteKind,
    by: str,
    text: str,
    *,
    question: Question | None = None,
    from_approver: bool = True,
) -> Task:
    text = _checked(text, kind, from_approver=from_approver)
    note = Note(
        kind=kind,
        by=by,
        at=world.now,
        after_attempt=task_view(world, task).attempt,  # One that is under way has had its prompt.
        text_digest=world.store_blob(text) if text else None,
        question=question,
        from_approver=from_approver,
    )
    return world.update(task, notes=(*task.notes, note))


def redaction_warning(text: str) -> str:
    """What the reply to a rejection or a retry adds if its note held a secret."""
    return "The note held a secret, which was left out of it." if redact(text) != text else ""


def _checked(text: str, kind: NoteKind, *, from_approver: bool) -> str:
    if len(text) > NOTE_CHARACTERS_MAX:
        raise Refused(f"the text has {len(text):,} characters, and the limit is {NOTE_CHARACTERS_MAX:,}")
    text = printable(text).strip()
    # A rejection or a retry means something without its note, so it goes through. These are nothing but their words.
    for secret in find_secrets(text) if kind in ("answer", "revision", "note") else ():
        raise Refused(
            f"line {secret.line} of the text holds a secret ({secret.kind}), so nothing was done. Take it out, and "
            "give the agent a secret through its team's `env`"
        )
    if not from_approver:
        from reconciler.config.guards.injection import find_injections  # Its rules are slow to compile for every tick.

        for found in find_injections(text):
            if found.blocks:
                raise Refused(
                    f"line {found.line} of the text reads like an injection ({found.rule}), so nothing was done. "
                    "Reword it, or have an approver say it"
                )
    return redact(text)
