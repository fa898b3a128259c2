"""Answers the planner's simple questions."""

import fcntl
import os

from reconciler.core.effects import Archived, IdInUse
from reconciler.core.record import Record
from reconciler.core.workspace import AtWork
from reconciler.errors import Refused
from reconciler.files import Unreadable, open_regular, signature
from reconciler.merge.model.jobs import BlockerChanged, InTrash
from reconciler.pipelines.model.run import Run, Step
from reconciler.process import presence
from reconciler.store.context import Context
from reconciler.store.kinds import KINDS
from reconciler.store.tombstones import ending_of, has_tombstone
from reconciler.tasks.model.effects import FolderMissing, Remains, RemainsOf, TeamLocked
from reconciler.tasks.model.task import Task

_EVENT_SUFFIXES = (".done", ".done.notified", ".result.json", ".collector_result.json", ".escalate")


def archived(context: Context, query: Archived) -> Record | None:
    return context.store.archived(KINDS[query.kind], query.id)


def id_in_use(context: Context, query: IdInUse) -> bool:
    stem = f"{context.layout.events}/{query.key}"
    return any(context.store.was_archived(kind, query.key) for kind in (Task, Step, Run)) or any(
        os.path.lexists(stem + suffix) for suffix in _EVENT_SUFFIXES
    )


def remains_of(context: Context, query: RemainsOf) -> Remains:
    layout = context.layout
    return Remains(
        pruned=has_tombstone(layout, Task, query.key),
        ending=ending_of(layout, query.key),
        has_marker=any(os.path.isfile(f"{layout.events}/{query.key}{end}") for end in (".done", ".done.notified")),
    )


def team_locked(context: Context, query: TeamLocked) -> bool:
    try:
        descriptor = open_regular(f"{context.layout.locks}/{query.key}.lock", follow_links=True)
    except FileNotFoundError:
        return False
    except Unreadable as problem:
        raise Refused(f"the lock file of team {query.key} {problem}, so the team may be busy") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def at_work(context: Context, query: AtWork) -> int | None:
    return presence.supervisor_at_work(context.layout.root, query.key)


def in_trash(context: Context, _: InTrash) -> tuple[str, ...]:
    return tuple(os.listdir(context.layout.trash)) if os.access(context.layout.trash, os.F_OK) else ()


def blocker_changed(context: Context, query: BlockerChanged) -> bool:
    return any(signature(path) != was for path, was in query.blocker.files.items())


def folder_missing(context: Context, query: FolderMissing) -> bool:
    return not context.layout.resolve(query.key).is_dir()
