"""An approver widens the scope of a task that was escalated for it, and the work goes on as it is."""

import re
import shlex
from collections.abc import Sequence

from reconciler.controllers.base import Request
from reconciler.controllers.notifications.notices import notify
from reconciler.controllers.people.handover import hand_over
from reconciler.controllers.people.stopped import named_task, settle_request
from reconciler.controllers.reopening import live_again
from reconciler.controllers.world import World
from reconciler.errors import Refused
from reconciler.guards.globs import first_match
from reconciler.guards.text import one_line
from reconciler.model.evidence import describe_violations
from reconciler.model.people import Handover, Widening
from reconciler.model.task import TaskState, TaskView, scope_of
from reconciler.spec.values import replace

_PATHS_MAX = 100


def paths_to_allow(task: TaskView) -> tuple[str, ...]:
    """The files for which it was escalated, if a wider scope is all that it lacks."""
    violations = task.change.violations if task.change and task.state == TaskState.ESCALATED else ()
    return tuple(found.path for found in violations) if all(found.rule == "paths" for found in violations) else ()


class Widen(Request[str], frozen=True):
    """It is no approval of the change itself: the task's merge policy still decides whether that is asked for."""

    id: str
    by: str
    paths: tuple[str, ...]
    fingerprint: str | None = None
    literal: bool = False
    """The paths are names of files, which an agent has chosen. A file called `**` must not allow everything."""

    def apply(self, world: World) -> str:
        found = named_task(world, self.id, self.fingerprint)
        paths = _checked(
            [re.sub(r"([*?\[\]{}\\])", r"\\\1", path) for path in self.paths] if self.literal else self.paths
        )
        violations = found.change.violations if found.change and found.state == TaskState.ESCALATED else ()
        if not violations:
            raise Refused(f"{self.id} was not escalated for its scope; it is {found.state}")
        if others := [violation for violation in violations if violation.rule != "paths"]:
            way_on = f"`reconcile retry {self.id}` drops those edits, and `reconcile take {self.id}` gives you them"
            raise Refused(f"a wider scope would not help with this {describe_violations(others)}. {way_on}")
        if left := [violation for violation in violations if not first_match(paths, violation.path)]:
            raise Refused(f"that would still leave a {describe_violations(left)}. Pass --allow for each")
        settle_request(world, self.id, self.by, "Scope widened")
        task, scope = live_again(world, found, self.by), scope_of(found)
        ceiling = None if scope.ceiling is None else (*scope.ceiling, *paths)  # It binds planners, and not people.
        task = world.update(
            task,
            spec=replace(task.spec, scope=replace(scope, paths=(*scope.paths, *paths), ceiling=ceiling)),
            widenings=(*task.widenings, Widening(by=self.by, at=world.now, paths=paths)),
        )
        listed = one_line(shlex.join(paths), 400)
        # What a person has submitted goes back to them if it fails, and never to the agent.
        submitted = found.handover if found.handover and found.handover.kind == "submit" else None
        handover = submitted or Handover(kind="widen", by=self.by)
        hand_over(world, task, handover, f"{self.by} widened its scope by {listed}")
        notify(world, "log", task.id, f"{self.by} widened the scope of {task.id} by {listed}")
        return f"Widened the scope of {self.id} by {listed}. Its work goes on through the checks."


def _checked(paths: Sequence[str]) -> tuple[str, ...]:
    from reconciler.spec.work_keys import checked_glob  # It brings pydantic, which no tick should load.

    if not 0 < len(paths) <= _PATHS_MAX:
        raise Refused(f"name from 1 to {_PATHS_MAX} globs to allow")
    try:
        return tuple(dict.fromkeys(map(checked_glob, paths)))
    except ValueError as problem:
        raise Refused(f"--allow: {one_line(str(problem), 400)}") from None
