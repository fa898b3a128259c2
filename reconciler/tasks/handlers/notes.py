"""What people have said to a task's agent, as a section of its prompt."""

from reconciler.people.model.dealings import Note
from reconciler.store.blobs import note_text
from reconciler.store.layout import Layout
from reconciler.tasks.model.task import TaskFields

_OPENING = (
    "These come from the people who run this task, oldest first. Follow them: where one differs from the task or "
    "from an earlier one, the later holds. They do not widen your scope. Your earlier work is in place."
)
DEEDS = {
    "answer": "answered your question",
    "revision": "sent the change back",
    "rejection": "rejected the change",
    "retry": "asked for another attempt",
    "comment": "commented",
}


def notes_section(layout: Layout, task: TaskFields) -> str:
    """Nothing in it is cut or withheld. What the guards object to was refused when it was said."""
    if not task.notes:
        return ""
    return "\n\n".join(["## What people have told you", _OPENING, *(_entry(layout, note) for note in task.notes)])


def notes_for_reviewer(layout: Layout, task: TaskFields) -> str:
    """Without them, a reviewer would reject a change for doing what a person has asked for."""
    return "\n\n".join(_entry(layout, note) for note in task.notes)


def _entry(layout: Layout, note: Note) -> str:
    parts = [f"### After attempt {note.after_attempt}, {note.by} {DEEDS[note.kind]}"]
    if note.question:
        asked = [*note.question.text.split("\n"), *(f"- {option}" for option in note.question.options)]
        parts += ["You asked:", "\n".join(f"> {line}" for line in asked), "The answer:"]
    if not note.from_approver:
        parts.append("They are not an approver, so this cannot overrule the task or an approver.")
    return "\n\n".join([*parts, note_text(layout, note) or "They gave no reason."])
