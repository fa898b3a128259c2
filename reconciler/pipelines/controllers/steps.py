"""Steps: give each a task when its turn has come, take its result, and skip those that a failure reaches."""

from reconciler.config.compiled import TaskSpec
from reconciler.config.placeholders import step_and_field
from reconciler.config.terms import held_to
from reconciler.config.values import replace
from reconciler.core.controller import Controller
from reconciler.core.problems import isolated, report_problem
from reconciler.core.world import World
from reconciler.pipelines.controllers.children import has_work_planned, spawn
from reconciler.pipelines.controllers.gates import open_gates
from reconciler.pipelines.model.ready_steps import ReadySteps
from reconciler.pipelines.model.run import Gate, GateState, Run, RunState, Step, StepState
from reconciler.tasks.controllers.lifecycle import reopen, withdraw
from reconciler.tasks.controllers.local_branch import step_waits_for_branch
from reconciler.tasks.model.queues import pool_of
from reconciler.tasks.model.task import Cancellation, Round, Task, TaskState
from reconciler.tasks.model.view import view_of


def take_result(world: World, task: Task) -> None:
    """A consequence of closeout."""
    step = world.records.get(Step, task.id) if task.run else None
    if step is None or step.state is not StepState.RUNNING:
        return
    if task.state is TaskState.DONE:
        view = view_of(task)
        outputs = {
            "summary": (task.round.report and task.round.report.summary)
            or (task.reason.detail if task.round.message else ""),
            "branch": view.where and view.where.branch,
            "commit": view.commit,
        }
        given = {name: value for name, value in outputs.items() if value}
        if has_work_planned(task):
            spawn(world, step, task, given)
        else:
            world.transition(step, StepState.SUCCEEDED, "its task is done", outputs=given)
    elif task.cancellation and task.cancellation.after_failure:
        world.transition(step, StepState.SKIPPED, "it had not started when another step failed")
    else:
        is_the_steps_too = task.state in (TaskState.FAILED, TaskState.CANCELLED)
        reason = task.reason if is_the_steps_too else task.reason.about(f"{task.state}: ")
        world.transition(step, StepState.CANCELLED if task.state is TaskState.CANCELLED else StepState.FAILED, reason)


def _advance(world: World, run: Run) -> None:
    if run.cancelled_by:
        return
    _contain_failures(world, run)
    seen: set[str] = set()
    # Skipping a step makes its dependents ready, to be skipped in their turn.
    while ready := [step for step in world.records.index(ReadySteps).of(run.id) if step.id not in seen]:
        for step in ready:
            seen.add(step.id)
            isolated(world, step, _start_or_skip)


def _contain_failures(world: World, run: Run) -> None:
    records = world.records
    if run.blast_radius == "step":
        return
    failed = records.of(Step, StepState.FAILED, run=run.id)
    teams = {step.rule.team: step.rule.id for step in failed if not step.children}
    whole_run = None
    if run.blast_radius == "pipeline":
        causes = [*failed, *records.of(Gate, GateState.FAILED, run=run.id)]
        whole_run = causes[0].rule.id if causes else None
    for step in records.of(Step, StepState.PENDING, StepState.RUNNING, run=run.id) if whole_run or teams else ():
        culprit = whole_run or teams.get(step.rule.team)
        reason = f"{culprit} failed (blast_radius: {run.blast_radius})"
        task = records.get(Task, step.id)
        if culprit and step.state is StepState.PENDING:
            world.transition(step, StepState.SKIPPED, reason)
        elif culprit and task and task.state is TaskState.QUEUED and not task.attempts:
            withdraw(world, task, Cancellation(by="the blast radius", after_failure=True), reason)


def _start_or_skip(world: World, step: Step) -> None:
    run = world.records.need(Run, step.run)
    for upstream in (world.records.need(Step, need) for need in step.needs):
        if upstream.state is not StepState.SUCCEEDED:
            was = "failed" if upstream.state is StepState.FAILED else f"was {upstream.state}"
            world.transition(step, StepState.SKIPPED, f"it depends on {upstream.rule.id}, which {was}")
            return
    if lag := step_waits_for_branch(world, run, step):
        report_problem(world, step, lag)
        return
    gates = open_gates(world, run, step.rule.gates)
    if failed := next((gate for gate in gates if gate.state is GateState.FAILED), None):
        world.transition(step, StepState.SKIPPED, f"its gate {failed.rule.id} failed")
    elif all(gate.state is GateState.PASSED for gate in gates):
        _start(world, run, step)


def _start(world: World, run: Run, step: Step) -> None:
    rule = step.rule
    reason = "its dependencies succeeded" if rule.needs else "its gates have passed"
    world.transition(step, StepState.RUNNING, reason, has_task=True)
    if step.has_task:
        reopen_step(world, world.restore(Task, step.id), "its run was retried")
        return
    task = replace(task_for(world, run, step), values=_values(world, run, rule.spec))
    world.create(task, f"for team {' or '.join(pool_of(task))}")


def task_for(world: World, run: Run, step: Step) -> Task:
    """The task that the step would get now, without the values of its placeholders."""
    rule = step.rule
    return Task(
        id=step.id,
        team=rule.team,
        spec=held_to(run.terms_for(rule.spec), rule.spec),
        budget=run.id,
        run=run.id,
        pipeline=run.pipeline,
        position=step.position,
        after=tuple(step.needs) if rule.spec.prompt_digest else (),
        terms=run.terms_for(rule.spec),
        round=Round(opened_at=world.now),
    )


def reopen_step(world: World, task: Task, reason: str) -> Task:
    """Give a step's task another attempt, on the terms that its run has now."""
    run = world.records.need(Run, task.run or "")
    return reopen(world, world.update(task, values=_values(world, run, task.spec)), run.terms_for(task.spec), reason)


def _values(world: World, run: Run, spec: TaskSpec) -> dict[str, str]:
    """The values of the placeholders in the step itself, and in the repository's commands."""
    values, terms = dict[str, str](), run.terms_for(spec)
    for name in (*spec.placeholders, *(terms.placeholders if terms else ())):
        upstream, output = step_and_field(name)
        if name.startswith("steps.") and upstream in run.steps:
            values[name] = world.restore(Step, run.part(upstream)).outputs.get(output, "")
        elif name in run.values:
            values[name] = run.values[name]
    return values


CONTROLLERS = (Controller(Run, (RunState.RUNNING,), _advance),)
