"""Says which sandbox a task gets, and what it may reach from there, when the settings have changed since its dispatch.

A check that the sandbox has stopped names the setting to change. So that changing it is enough, a task whose checks
are run again takes those few settings anew. The kind of sandbox is among its terms, which only `retry` renews.
"""

from reconciler.config.compiled import ACCESS_SETTINGS
from reconciler.config.settings import TeamSettings
from reconciler.config.values import replace
from reconciler.core.reason import Action, Cause, Reason
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.people.model.dealings import Verb
from reconciler.tasks.model.attempt import ExecutorKind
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


def next_settings(world: World, task: Task, name: str) -> TeamSettings:
    """The settings of that team, as the task's next attempt would get them."""
    team = world.settings.teams[name]
    if task.spec.scope is None:  # See `lacks_a_sandbox` for the work that does not get this far.
        return replace(team, sandbox="auto") if team.sandbox_is_default else team
    if _takes_a_late_choice(world, task, name):
        return team
    return replace(team, sandbox=terms_of(task).sandbox_for(name, team))


def kept_sandbox(world: World, task: Task) -> Reason | None:
    """Why a queued task waits for a sandbox that its team has since opted out of, if it does."""
    failure = task.attempts[-1].failure if task.attempts else None
    if not (task.terms and failure and failure.cause is Cause.NO_SANDBOX):
        return None
    team = world.settings.teams.get(name := task.attempts[-1].team)
    if team is None or _takes_a_late_choice(world, task, name):
        return None
    if (kept := task.terms.sandbox_for(name, team)) == team.sandbox:
        return None
    return Reason(
        detail=f"it was dispatched with `sandbox: {kept}`, which cannot be had here",
        actions=(Action(Verb.RETRY, task.owner, purpose=f"gives it `sandbox: {team.sandbox}`"),),
    )


def lacks_a_sandbox(world: World, task: Task, name: str) -> str | None:
    """A prompt with no scope works in the workspace itself, which no sandbox can allow. The operator must say so."""
    team = world.settings.teams[name]
    if not (task.spec.needs_named_sandbox and team.sandbox_is_default):
        return None
    if not ExecutorKind.of(team, team.agent).starts_process:
        return None
    return (
        f"it has no scope, so its agent would work in the workspace as you, and team {name} has the strict sandbox by "
        "default. To allow that, give the team `sandbox: auto`; or cancel the task, and give it allowed_resources"
    )


def _takes_a_late_choice(world: World, task: Task, name: str) -> bool:
    """Whether the task has never run in its default sandbox, and its operator has named one since."""
    is_waiting = all(attempt.failure and attempt.failure.cause is Cause.NO_SANDBOX for attempt in task.attempts)
    return is_waiting and name in terms_of(task).default_sandboxes and not world.settings.teams[name].sandbox_is_default


def with_a_late_choice_of_sandbox(world: World, task: Task, name: str) -> Task:
    terms, team = terms_of(task), world.settings.teams[name]
    if not _takes_a_late_choice(world, task, name):
        return task
    others = tuple(other for other in terms.default_sandboxes if other != name)
    sandboxes = dict(terms.sandboxes)
    sandboxes[name] = team.sandbox
    return world.update(task, terms=replace(terms, sandboxes=sandboxes, default_sandboxes=others))
