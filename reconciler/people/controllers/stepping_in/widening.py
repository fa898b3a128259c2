"""An approver widens a task's scope.

An agent that oversteps is escalated, and `Widen` lets that work go on as it is. One that keeps to its scope stops and
says what it lacks, and `with_wider_scope` adds that to whatever sends it back to work.
"""

import shlex
from collections.abc import Sequence

from reconciler.checks.model.evidence import describe_violations
from reconciler.config.guards.globs import as_name, first_match
from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.notices import notify
from reconciler.core.wording import spoken
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.controllers.actions import suggestion
from reconciler.people.controllers.request import Actor, Request
from reconciler.people.controllers.stepping_in.handover import hand_over
from reconciler.people.controllers.stepping_in.stopped import named_task, settle_request
from reconciler.people.model.dealings import Handover, Verb, Widening
from reconciler.tasks.controllers.reopening import live_again
from reconciler.tasks.model.task import Task, TaskRole, TaskState, scope_of
from reconciler.tasks.model.view import TaskView

_PATHS_MAX = 100


def paths_to_allow(task: TaskView) -> tuple[str, ...]:
    """The files for which it was escalated, if a wider scope is all that it lacks."""
    violations = task.change.violations if task.change and task.state == TaskState.ESCALATED else ()
    return tuple(found.path for found in violations) if all(found.rule == "paths" for found in violations) else ()


class Widen(Request[str], frozen=True):
    """Widen the scope of an escalated task.

    This does not approve the change: its merge policy still decides whether to ask.
    """

    id: str
    paths: tuple[str, ...]
    literal: bool = False
    """The paths are names of files, which an agent has chosen. A file called `**` must not allow everything."""

    def apply(self, world: World, by: Actor) -> str:
        found = named_task(world, self.id)
        violations = found.change.violations if found.change and found.state == TaskState.ESCALATED else ()
        # `status` offers the files' names for --allow, so a name is never taken for a pattern.
        names = {violation.path for violation in violations}
        paths = _checked([as_name(path) if self.literal or path in names else path for path in self.paths])
        if not violations:
            instead = suggestion(world, found, Verb.ANSWER, Verb.REVISE, Verb.RETRY, options="--allow GLOB")
            raise Refused(f"{self.id} was not escalated for its scope; it is {spoken(found.state)}{instead}")
        if others := [violation for violation in violations if violation.rule != "paths"]:
            way_on = f"`reconcile retry {self.id}` drops those edits, and `reconcile take {self.id}` gives you them"
            raise Refused(f"a wider scope would not help with this {describe_violations(others)}. {way_on}")
        if left := [violation for violation in violations if not first_match(paths, violation.path)]:
            raise Refused(f"that would still leave a {describe_violations(left)}. Pass --allow for each")
        settle_request(world, self.id, by.name, "Scope widened")
        task, listed = _widen(world, live_again(world, found, by.name), by.name, paths)
        # What a person has submitted goes back to them if it fails, and never to the agent.
        submitted = found.round.handover if found.round.handover and found.round.handover.kind == "submit" else None
        handover = submitted or Handover(kind="checks" if task.role is TaskRole.REVERT else "widen", by=by.name)
        hand_over(world, task, handover, f"{by.name} widened its scope by {listed}")
        return f"Widened the scope of {self.id} by {listed}. Its work goes on through the checks."


class _WithWiderScope(Request[str], frozen=True):
    request: Request[str]
    id: str
    paths: tuple[str, ...]

    def apply(self, world: World, by: Actor) -> str:
        paths = _checked(self.paths)
        if named_task(world, self.id).spec.scope is None:
            raise Refused(f"{self.id} has no allowed_resources, so it has no scope to widen")
        reply, task = self.request.apply(world, by), world.records.get(Task, self.id)
        if task is None or task.state not in (TaskState.QUEUED, TaskState.GATHERING):
            raise Refused(f"that would not start {self.id} again, so its scope cannot be widened with it")
        return f"{reply} Its scope now also has {_widen(world, task, by.name, paths)[1]}."


def with_wider_scope(request: Request[str], name: str, paths: Sequence[str]) -> Request[str]:
    """An answer, a revision or a retry, which with any paths also widens the scope. Either both happen, or neither."""
    return _WithWiderScope(request, name, tuple(paths)) if paths else request


def _widen(world: World, task: Task, by: str, paths: tuple[str, ...]) -> tuple[Task, str]:
    """Gives the paths in words too."""
    scope, listed = scope_of(task), one_line(shlex.join(paths), 400)
    ceiling = None if scope.ceiling is None else (*scope.ceiling, *paths)  # It binds planners, and not people.
    notify(world, "log", task.id, f"{by} widened the scope of {task.id} by {listed}")
    spec = replace(task.spec, scope=replace(scope, paths=(*scope.paths, *paths), ceiling=ceiling))
    widenings = (*task.widenings, Widening(by=by, at=world.now, paths=paths))
    return world.update(task, spec=spec, widenings=widenings), listed


def _checked(paths: Sequence[str]) -> tuple[str, ...]:
    from reconciler.config.work_keys import checked_glob  # It brings pydantic, which no tick should load.

    if not 0 < len(paths) <= _PATHS_MAX:
        raise Refused(f"name from 1 to {_PATHS_MAX} globs to allow")
    try:
        return tuple(dict.fromkeys(map(checked_glob, paths)))
    except ValueError as problem:
        raise Refused(f"--allow: {one_line(str(problem), 400)}") from None
