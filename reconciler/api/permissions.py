"""Says what really holds a task: its scope, and the sandbox and the hook of each team that runs it or may come to.

The answers come from the functions that admission uses, and from the copy of its team's settings that an attempt keeps.
So a setting that was edited after a dispatch shows here only where it takes effect.
"""

from collections.abc import Iterator
from graphlib import TopologicalSorter

from msgspec import Struct
from msgspec.structs import replace

from reconciler.config.compiled import Ceiling, Scope
from reconciler.config.settings import TeamSettings
from reconciler.config.team_rules import why_unenforced
from reconciler.core.world import World
from reconciler.people.controllers.explain import Subject
from reconciler.pipelines.controllers.steps import task_for
from reconciler.pipelines.model.run import Gate, GateState, Run, Step, StepState
from reconciler.tasks.controllers.access import next_settings
from reconciler.tasks.controllers.lookup import repository_label
from reconciler.tasks.model.attempt import ExecutorKind
from reconciler.tasks.model.queues import pool_of
from reconciler.tasks.model.task import Task, TaskState
from reconciler.tasks.model.view import view_of


class Confinement(Struct, frozen=True):
    """How one team holds one task."""

    team: str
    sandbox: str | None
    """None where the agent is none that we start."""
    writable: tuple[str, ...]
    enforces_commands: bool


class Grant(Struct, frozen=True):
    """What a task, or a step that has none yet, may do."""

    subject: Subject
    repository: str | None
    scope: Scope | None
    expires_at: float | None
    spawns: Ceiling | None
    confinements: tuple[Confinement, ...]
    """One for the team that has run it, or else one for each team that may."""
    gates: tuple[str, ...] = ()
    """The ids of the gates that have yet to let it through."""

    @property
    def enforces_commands(self) -> bool:
        """Whether its `commands` are more than words in a prompt, whichever team it gets."""
        return bool(self.confinements) and all(each.enforces_commands for each in self.confinements)


def grant_of(world: World, task: Task) -> Grant:
    view, spec = view_of(task, world.records), task.spec
    if view.attempts and task.state is not TaskState.QUEUED:
        confinements = (_confinement(task, view.runs_as.team, view.runs_as.settings),)
    else:
        confinements = _possible_confinements(world, task)
    return Grant(view, repository_label(world, task), spec.scope, task.scope_expires_at, spec.spawns, confinements)


def grants(world: World) -> Iterator[Grant]:
    """The grant of each open task, those under way first, and then of each step that is still to start."""
    for task in sorted(world.records.of(Task, *Task.machine.open), key=lambda task: task.state is TaskState.QUEUED):
        yield grant_of(world, task)
    closed: dict[str, tuple[str, ...]] = {}
    waiting = {step.id: step for step in world.records.of(Step, StepState.PENDING)}
    order = TopologicalSorter({name: step.needs for name, step in waiting.items()}).static_order()
    for step in (waiting[name] for name in order if name in waiting):
        run = world.records.need(Run, step.run)
        gates = (world.records.need(Gate, run.part(name)) for name in step.rule.gates)
        own = (gate.id for gate in gates if gate.state is not GateState.PASSED)
        closed[step.id] = tuple(dict.fromkeys((*(name for need in step.needs for name in closed.get(need, ())), *own)))
        task = task_for(world, run, step)
        yield replace(grant_of(world, task), subject=step, expires_at=None, gates=closed[step.id])


def _possible_confinements(world: World, task: Task) -> tuple[Confinement, ...]:
    """A prompt may go to any team of its pool, and to the fallback and the stronger team of each."""
    teams = world.settings.teams
    own = [name for name in pool_of(task) if name in teams]
    run = world.records.get(Run, task.run or "")
    others = (
        other for name in own if task.spec.prompt_digest for other in (teams[name].fallback, teams[name].stronger)
    )
    names = dict.fromkeys([*own, *(name for name in others if name and name in (run.allowed_teams if run else teams))])
    return tuple(_confinement(task, name, next_settings(world, task, name)) for name in names if name in teams)


def _confinement(task: Task, name: str, team: TeamSettings) -> Confinement:
    """A `run` step is a plain command on any team, and no agent's hook sees what it starts."""
    has_agent = bool(task.spec.prompt_digest)
    is_ours = ExecutorKind.of(team, team.agent if has_agent else "command").starts_process
    enforces = has_agent and why_unenforced(team) is None
    return Confinement(name, team.sandbox if is_ours else None, team.writable, enforces)
