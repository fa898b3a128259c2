"""What the core controllers need to know about the outside."""

from reconciler.model.attempt import AttemptStatus
from reconciler.model.base import Record
from reconciler.model.effects import EffectResult, Query
from reconciler.model.task import Task
from reconciler.spec.compiled import Value


class ResultOf(Query[EffectResult | None], frozen=True, kw_only=True):
    """The answer of the effect or job with this key, if it has one yet."""

    handler = "workspace.jobs:result_of"


class Archived(Query[Record | None], frozen=True, kw_only=True):
    handler = "workspace.lookups:archived"
    kind: str
    id: str


class IdInUse(Query[bool], frozen=True, kw_only=True):
    """Whether finished work, or anybody's file among the events, has this id."""

    handler = "workspace.lookups:id_in_use"


class TeamLocked(Query[bool], frozen=True, kw_only=True):
    handler = "workspace.lookups:team_locked"


class SignedApproval(Value, frozen=True, kw_only=True):
    by: str
    at: float
    problem: str | None = None


class ApprovalFile(Query[SignedApproval | None], frozen=True, kw_only=True):
    handler = "workspace.approvers:approval_file"


class StatusOf(Query[AttemptStatus], frozen=True, kw_only=True):
    handler = "engine.executors:observe"
    task: Task


class FilesChanged(Query[float | None], frozen=True, kw_only=True):
    """The time of some change to the task's files after `since`, if there is one. It may walk the whole tree."""

    handler = "executors.activity:files_changed"
    task: Task
    since: float
