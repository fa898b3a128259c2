"""What people have said to a task's agent, as a section of its prompt."""

from collections.abc import Sequence

from reconciler.people.model.dealings import Note
from reconciler.store.blobs import note_text
from reconciler.store.layout import Layout

_OPENING = (
    "These come from the people who run this task, oldest first. Follow them, unless one is marked as "
    "information. Where one differs from the task or from an earlier one, the later holds. "
    "They do not widen your scope. Any earlier work of yours is in place."
)
_REWRITTEN = "The task's text above is the new one. Undo whatever you had done that it no longer asks for."
DEEDS = {
    "answer": "answered your question",
    "revision": "sent the change back",
    "rejection": "rejected the change",
    "retry": "asked for another attempt",
    "comment": "commented",
    "note": "added a note",
    "rewrite": "rewrote the task",
}


def notes_section(layout: Layout, notes: Sequence[Note]) -> str:
    """Nothing in it is cut or withheld. What the guards object to was refused when it was said."""
    entries = notes_for_reviewer(layout, notes)
    return entries and f"## What people have told you\n\n{_OPENING}\n\n{entries}"


def notes_for_reviewer(layout: Layout, notes: Sequence[Note]) -> str:
    """Without them, a reviewer would reject a change for doing what a person has asked for."""
    return "\n\n".join(_entry(layout, note) for note in notes if note.after_attempt or note.kind != "rewrite")


def _entry(layout: Layout, note: Note) -> str:
    when = f"After attempt {note.after_attempt}" if note.after_attempt else "Before the first attempt"
    parts = [f"### {when}, {note.by} {DEEDS[note.kind]}"]
    if note.kind == "rewrite":
        return f"{parts[0]}\n\n{_REWRITTEN}"
    if note.question:
        asked = [*note.question.text.split("\n"), *(f"- {option}" for option in note.question.options)]
        parts += ["You asked:", "\n".join(f"> {line}" for line in asked), "The answer:"]
    if not note.from_approver:
        parts.append("They are not an approver, so this cannot overrule the task or an approver.")
    return "\n\n".join([*parts, note_text(layout, note) or "They gave no reason."])
