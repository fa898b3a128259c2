"""`spawns` on a step: the ceiling for the tasks that its agent plans."""

from typing import Annotated

from pydantic import Field

from reconciler.config.compiled import Ceiling, MergePolicy
from reconciler.config.fields import Listed, Name, Positive, Text
from reconciler.config.limits import PLANNED_TASKS_MAX
from reconciler.config.parsing import Model
from reconciler.config.work_keys import AllowedResources, WorkKeys, compile_work_keys


class Spawns(Model):
    teams: Listed[Name] = []
    """Those that its tasks may name, and the pool of one that names none. Default: the step's own team."""
    max_tasks: Annotated[Positive, Field(le=PLANNED_TASKS_MAX)] = 20
    allowed_resources: AllowedResources
    """The widest scope and the weakest policy that a task may have, and the scope of one that names none."""
    repository: Text = ""
    """Where its tasks work. Default: the step's."""
    approval: bool = True
    """A person approves the plan before any of it starts."""

    @property
    def as_work_keys(self) -> WorkKeys:
        return WorkKeys.model_construct(allowed_resources=self.allowed_resources)


def compile_spawns(spawns: Spawns, own_team: str, repository: str, default_policy: MergePolicy) -> Ceiling:
    scope = compile_work_keys(spawns.as_work_keys, default_policy).scope
    if scope is None:
        raise ValueError("spawns has no allowed_resources")
    teams = tuple(dict.fromkeys(spawns.teams or [own_team]))
    return Ceiling(
        teams=teams, max_tasks=spawns.max_tasks, scope=scope, approval=spawns.approval, repository=repository
    )
