"""What `show` says of a task's dealings with people, and what each of its attempts was really told."""

from typing import Any

from msgspec.structs import asdict

from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import printable
from reconciler.errors import Refused
from reconciler.files import read_regular
from reconciler.people.controllers.explain import Subject
from reconciler.store.blobs import note_text
from reconciler.store.layout import Layout
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.view import TaskView

_PROMPT_BYTES_MAX = 64 * 1024 * 1024


def dealings_json(layout: Layout, task: TaskView) -> dict[str, Any]:
    notes = [
        {
            "kind": note.kind,
            "by": note.by,
            "after_attempt": note.after_attempt,
            "question": note.question and note.question.text,
            "text": note_text(layout, note),
        }
        for note in task.notes
    ]
    return {
        "question": task.round.question and asdict(task.round.question),
        "notes": notes,
        "flags": task.flag.hints if task.flag else (),
        "widened": [{"by": widening.by, "paths": widening.paths} for widening in task.widenings],
        "finished_by": task.finished_by,
        "resolved_by": task.resolution and task.resolution.by,
        "reverts": task.reverts and asdict(task.reverts),
    }


def prompt_path(layout: Layout, attempt: Attempt) -> str | None:
    """A plain command has none, and nor has an attempt that was never prepared."""
    path = layout.prompt(attempt.id)
    return str(path) if path.exists() else None


def attempt_prompt(layout: Layout, task: Subject, number: int) -> str:
    attempts = task.attempts if isinstance(task, TaskView) else ()
    if not 0 < number <= len(attempts):
        raise Refused(f"{task.id} has no attempt {number}; it has had {len(attempts)}")
    try:
        data = read_regular(layout.prompt(attempts[number - 1].id), _PROMPT_BYTES_MAX)
    except FileNotFoundError:
        raise Refused(f"attempt {number} of {task.id} had no prompt, or it has been pruned") from None
    return printable(redact(data.decode(errors="replace")))
