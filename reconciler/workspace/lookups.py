"""Answers the planner's simple questions."""

import fcntl
import os

from reconciler.files import Unreadable, open_regular
from reconciler.model.base import Record
from reconciler.model.change_jobs import InTrash
from reconciler.model.pipeline import Run, Step
from reconciler.model.queries import Archived, IdInUse, TeamLocked
from reconciler.model.task import Task
from reconciler.store.kinds import KINDS
from reconciler.workspace.context import Site

_EVENT_SUFFIXES = (".done", ".done.notified", ".result.json", ".collector_result.json", ".escalate")


def archived(site: Site, question: Archived) -> Record | None:
    return site.store.archived(KINDS[question.kind], question.id)


def id_in_use(site: Site, question: IdInUse) -> bool:
    stem = f"{site.layout.events}/{question.key}"
    return any(site.store.was_archived(kind, question.key) for kind in (Task, Step, Run)) or any(
        os.path.lexists(stem + suffix) for suffix in _EVENT_SUFFIXES
    )


def team_locked(site: Site, question: TeamLocked) -> bool:
    try:
        descriptor = open_regular(f"{site.layout.locks}/{question.key}.lock", follow_links=True)
    except (FileNotFoundError, Unreadable):
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def in_trash(site: Site, _: InTrash) -> tuple[str, ...]:
    return tuple(os.listdir(site.layout.trash)) if os.access(site.layout.trash, os.F_OK) else ()
