"""The team that a task's checks run as, when they run with no new attempt.

A check that the sandbox has stopped names the setting to change. So that changing it is enough, a task whose checks
are run again takes these few settings anew. The kind of sandbox is among its terms, which only `retry` renews.
"""

from reconciler.config.compiled import ACCESS_SETTINGS
from reconciler.config.values import replace
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.tasks.model.task import RunsAs, Task, terms_of


def with_present_access(world: World, task: Task) -> RunsAs:
    known = task.runs_as if task.attempts or task.checks_as else None
    name = known.team if known else task.team
    if (team := world.settings.teams.get(name)) is None:
        if known is None:
            raise Refused(f"team {name} is no longer in reconciler.yaml, and the checks run as that team")
        return known
    settings = replace(known.settings if known else team, **{key: getattr(team, key) for key in ACCESS_SETTINGS})
    return RunsAs(team=name, settings=replace(settings, sandbox=terms_of(task).sandbox_for(name, team)))
