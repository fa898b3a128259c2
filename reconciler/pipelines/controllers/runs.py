"""Runs: how one comes to be, and how it ends."""

from collections.abc import Mapping

from reconciler.config.compiled import CompiledPipeline
from reconciler.config.guards.secrets import redact
from reconciler.config.guards.text import count
from reconciler.config.placeholders import fill
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.effects import IdInUse
from reconciler.core.notices import announce_waivers, notify
from reconciler.core.reason import Cause
from reconciler.core.world import World
from reconciler.errors import Refused
from reconciler.pipelines.controllers.gates import drop_gate
from reconciler.pipelines.model.run import Gate, GateState, Run, RunState, Step, StepState
from reconciler.tasks.controllers.admission import unaffordable
from reconciler.tasks.controllers.budgets import open_day, today
from reconciler.tasks.controllers.lookup import frozen_terms
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.usage import Budget


def create_run(
    world: World, compiled: CompiledPipeline, cause: str, *, params: Mapping[str, str] = {}, event: str = ""
) -> Run:
    """Freeze a pipeline and the terms of its changes into a pending run. Raises Refused if it may not start."""
    _check_start(world, compiled, params)
    number = world.workspace.last_run.get(compiled.id, 0) + 1
    while _collides(world, f"{compiled.id}-{number}", compiled):
        number += 1
    run_id = f"{compiled.id}-{number}"
    world.update(world.workspace, last_run=world.workspace.last_run | {compiled.id: number})
    day = open_day(world)
    world.update(day, starts=day.starts + 1)
    world.texts |= compiled.texts

    values = {f"params.{name}": value for name, value in (compiled.params | dict(params)).items()}
    specs = [step.spec for step in compiled.steps]
    names = {
        *(spec.repository for spec in specs if spec.scope),
        *(spec.spawns.repository for spec in specs if spec.spawns),
    }
    terms = {name: frozen_terms(world, name) for name in sorted(names)}
    run = Run(
        id=run_id,
        pipeline=compiled.id,
        version=compiled.version,
        blast_radius=compiled.blast_radius,
        allowed_teams=compiled.allowed_teams,
        steps=tuple(step.id for step in compiled.steps),
        gates=tuple(gate.id for gate in compiled.gates),
        values=values | {"run.id": run_id, "event.task": event},
        cause=cause,
        description=compiled.description,
        terms=terms.pop("", None),
        further_terms=terms,
    )
    run = world.create(run, f"{cause}; {count(len(run.steps), 'step')}")
    world.create(Budget(id=run_id, limit=compiled.token_budget))
    for gate in compiled.gates:
        rule = replace(gate, description=redact(fill(gate.description, run.values)))
        world.create(Gate(id=run.part(gate.id), run=run_id, rule=rule))
    for position, step in enumerate(compiled.steps):
        world.create(Step(id=run.part(step.id), run=run_id, position=position, rule=step))
    waivers = {f"{name} in {step.id}": why for step in compiled.steps for name, why in step.spec.waivers.items()}
    announce_waivers(world, run_id, f"The pipeline {compiled.id}", waivers)
    return run


def _check_start(world: World, compiled: CompiledPipeline, params: Mapping[str, str]) -> None:
    for name in params.keys() - compiled.params.keys():
        raise Refused(f"{compiled.id} has no param '{name}'. Its params: {', '.join(compiled.params) or 'none'}")
    limit = world.settings.limits.pipeline_starts_per_day
    if today(world).starts >= limit:
        raise Refused(
            f"{compiled.id} was not started: today has had its {count(limit, 'pipeline start')}. "
            "Wait for tomorrow, or raise limits.pipeline_starts_per_day"
        )
    for step in compiled.steps:
        if problem := unaffordable(world, min(step.spec.token_estimate, compiled.token_budget)):
            raise Refused(f"{compiled.id} was not started: step {step.id}: {problem}. Lower its token_estimate")


def id_taken(world: World, name: str) -> bool:
    return any(world.records.get(kind, name) for kind in (Task, Step, Gate, Run)) or world.query(IdInUse(key=name))


def _collides(world: World, run_id: str, compiled: CompiledPipeline) -> bool:
    return id_taken(world, run_id) or any(id_taken(world, f"{run_id}.{step.id}") for step in compiled.steps)


def _end(world: World, run: Run) -> None:
    records = world.records
    if records.count(Step, *Step.machine.open, run=run.id):
        return
    for gate in records.of(Gate, *Gate.machine.open, run=run.id):
        drop_gate(world, gate)
    if records.count(Gate, *Gate.machine.open, run=run.id):
        return
    steps = [step for step in records.of(Step, StepState.FAILED, run=run.id) if not step.children]
    failed = [*records.of(Gate, GateState.FAILED, run=run.id), *steps]
    cancelled = records.of(Step, StepState.CANCELLED, run=run.id)
    if run.cancelled_by:
        world.transition(run, RunState.CANCELLED, f"cancelled by {run.cancelled_by}")
    elif run.state is RunState.PENDING:
        return
    elif failed:
        # A run counts as rejected only if that is all that is wrong with it, so a real failure speaks first.
        first = min(failed, key=lambda part: part.reason.cause is Cause.REJECTED)
        more = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
        reason = first.reason.about(f"{first.kind} {first.rule.id}{more}: ")
        world.transition(run, RunState.FAILED, reason)
        if reason.cause is Cause.REJECTED:
            notify(world, "log", run.id, f"Run {run.id} ended at {reason.plain}")
        else:
            notify(world, "failure", run.id, f"Run {run.id} failed at {reason.plain}")
    elif cancelled:
        world.transition(run, RunState.CANCELLED, f"step {cancelled[0].rule.id} was cancelled")
    else:
        world.transition(run, RunState.SUCCEEDED, f"{count(len(run.steps), 'step')} succeeded")


CONTROLLERS = (Controller(Run, Run.machine.open, _end),)
