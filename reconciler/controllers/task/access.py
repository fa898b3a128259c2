"""Checks run in the sandbox of the task's last attempt, which has its own copy of the team's settings.

A check that the sandbox has stopped names the setting to change. So that changing it is enough, a task whose checks
are run again takes these few settings anew. The kind of sandbox is among its terms, which only `retry` renews.
"""

from reconciler.controllers.world import World
from reconciler.model.attempt import Attempt
from reconciler.model.task import Task, terms_of
from reconciler.spec.settings import ACCESS_SETTINGS
from reconciler.spec.values import replace


def attempts_with_present_access(world: World, task: Task) -> tuple[Attempt, ...]:
    if not task.attempts or (team := world.settings.teams.get((last := task.attempts[-1]).team)) is None:
        return task.attempts
    settings = replace(last.settings, **{name: getattr(team, name) for name in ACCESS_SETTINGS})
    settings = replace(settings, sandbox=terms_of(task).sandbox_for(last.team, team))
    return (*task.attempts[:-1], replace(last, settings=settings))
