"""A ticket from the chat. It is validated and shown with its terms, and spends nothing until an approver starts it."""

from reconciler.config.compiled import TaskFile
from reconciler.config.guards.text import one_line
from reconciler.config.repositories import label_of
from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.world import World
from reconciler.people.controllers.notifications.channels import answer_in_chat
from reconciler.people.model.channels import DraftState, DraftTicket
from reconciler.people.model.messaging import Button, NewTicket, ReadTicket

_LIFE_S = 86400


def offered_draft(world: World, name: str) -> DraftTicket | None:
    """The draft with this id, or else the latest one whose task would have it."""
    offered = reversed(world.records.of(DraftTicket, DraftState.OFFERED))
    return next((draft for draft in offered if draft.task_file and name in (draft.id, draft.task_file.id)), None)


def _reading(world: World, draft: DraftTicket) -> ReadTicket:
    return ReadTicket(key=f"notify@ticket-{draft.id}-{draft.entered_seq}", text=draft.text)


def _offer(world: World, draft: DraftTicket, read: NewTicket) -> None:
    if (task_file := read.task_file) is None:
        _refuse(world, draft, "; ".join(read.remarks))
        return
    world.transition(draft, DraftState.OFFERED, "", task_file=task_file)
    lines = [
        f"Start this ticket? {task_file.spec.title}",
        *(one_line(line, 600) for line in _terms(world, task_file)),
        *(f"Warning: {one_line(remark, 300)}" for remark in read.remarks[:3]),
        f"\nNothing is spent until you press Start, or type: /approve {task_file.id}",
    ]
    keyboard = tuple(Button(label=verb.title(), data=f"{verb}:{draft.id}") for verb in ("start", "discard"))
    answer_in_chat(world, draft, "\n".join(lines), keyboard)


def _terms(world: World, task_file: TaskFile) -> list[str]:
    spec, budget = task_file.spec, task_file.token_budget or world.settings.limits.task_tokens
    lines = [f"Team: {' or '.join(spec.pool or (task_file.team,))}", f"Budget: {budget:,} tokens"]
    if label := label_of(world.settings, spec.repository):
        lines += [f"Repository: {label}"]
    if scope := spec.scope:
        lines += [f"May change: {', '.join(scope.paths) or 'nothing'}"]
        lines += [f"But not: {', '.join(scope.forbidden_paths)}"] if scope.forbidden_paths else []
        lines += [f"Merge policy: {scope.merge_policy}"]
    return lines


def _refuse(world: World, draft: DraftTicket, why: str) -> None:
    world.archive(draft)
    answer_in_chat(world, draft, f"No ticket was made: {one_line(why, 1500)}")


def _not_read(world: World, draft: DraftTicket, error: JobError) -> None:
    _refuse(world, draft, error.text)


def _lapse(world: World, draft: DraftTicket) -> None:
    if world.due(draft.since + _LIFE_S):
        world.archive(draft)


CONTROLLERS = (
    job_controller(DraftTicket, DraftState.READING, _reading, _offer, _not_read),
    Controller(DraftTicket, (DraftState.OFFERED,), _lapse),
)
