"""Finds the task that a record belongs to, puts it together as people and jobs see it, and finds its terms."""

from reconciler.config.repositories import about, label_of, repository_named, unknown_repository
from reconciler.config.settings import Settings
from reconciler.config.terms import Target, Terms, present_terms
from reconciler.config.values import replace
from reconciler.core.record import Record
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.tasks.model.effects import FolderMissing, TextOnTarget
from reconciler.tasks.model.task import Task, TaskFields
from reconciler.tasks.model.view import TaskView, view_of


def task_of(world: World, part: Record) -> Task:
    """The task of an attempt, a change, a landing or a pull request."""
    return world.records.need(Task, part.subject_id[1])


def task_view(world: World, record: Record) -> TaskView:
    """The view of a task, or of the task that this record is a part of."""
    return view_of(record if isinstance(record, Task) else task_of(world, record), world.records)


def find_view(world: World, task_id: str) -> TaskView | None:
    """The view of a live task, or else of a finished one."""
    task = world.find(Task, task_id)
    return task and task_view(world, task)


def frozen_terms(world: World, repository: str) -> Terms:
    """The terms for work that is dispatched now, with the text of its instructions."""
    if repository_named(world.settings, repository) != repository:
        raise Refused(unknown_repository(world.settings, repository))
    return with_instructions(world, present_terms(world.settings, repository))


def with_instructions(world: World, terms: Terms) -> Terms:
    """The tasks of a further repository that is missing wait for it, and its instructions are read when it is back."""
    if not terms.instructions or terms.instructions_digest or is_missing(world, terms.target):
        return terms
    key = f"{terms.target}:{terms.instructions}"
    text = world.query(TextOnTarget(key=key, target=terms.target, path=terms.instructions))
    return replace(terms, instructions_digest=world.store_blob(text))


def is_missing(world: World, target: Target) -> bool:
    """A further repository may be on a disk that is not mounted just now."""
    return bool(target.name) and world.query(FolderMissing(key=target.repository))


def settings_of(world: World, task: TaskFields) -> Settings:
    """The present settings about the task's repository, for what its terms do not freeze."""
    return about(world.settings, task.spec.repository)


def repository_label(world: World, task: TaskFields) -> str | None:
    """None in a workspace with one repository, and for a task that works in none."""
    return label_of(world.settings, task.spec.repository) if task.spec.scope else None


def is_elsewhere(world: World, old: Terms, new: Terms) -> bool:
    """Whether new terms are for another repository. One whose old folder has gone is taken to have been moved."""
    path = old.target.repository
    return path != new.target.repository and not world.query(FolderMissing(key=path))
