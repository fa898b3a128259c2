"""Steps: give each a task when its turn has come, take its result, and skip those that a failure reaches."""

from reconciler.controllers.base import Controller, on_closed
from reconciler.controllers.pipeline.gates import open_gates
from reconciler.controllers.task.lifecycle import reopen, withdraw
from reconciler.controllers.world import World
from reconciler.model.pipeline import Gate, Run, Step
from reconciler.model.task import Task
from reconciler.spec.placeholders import step_and_field

_BLAST = "the blast radius"


def _take_result(world: World, task: Task) -> None:
    step = world.records.get(Step, task.id) if task.run else None
    if step is None or step.state != "running":
        return
    if task.state == "done":
        patch = task.patch
        outputs = {
            "summary": (task.report and task.report.summary) or (task.verdict if task.message else ""),
            "branch": patch and patch.branch,
            "commit": patch and patch.commit,
        }
        world.transition(
            step, "succeed", "its task is done", outputs={key: value for key, value in outputs.items() if value}
        )
    elif task.cancelled_by == _BLAST:
        world.transition(step, "skip", "it had not started when another step failed")
    else:
        reason = task.verdict if task.verdict.startswith(task.state) else f"{task.state}: {task.verdict}"
        world.transition(step, "cancel" if task.state == "cancelled" else "fail", reason)


def _advance(world: World, run: Run) -> None:
    if run.cancelled_by:
        return
    _contain_failures(world, run)
    seen: set[str] = set()
    # Skipping a step makes its dependents ready, to be skipped in their turn.
    while ready := [step for step in world.records.ready_steps(run.id) if step.id not in seen]:
        for step in ready:
            seen.add(step.id)
            _start_or_skip(world, run, step)


def _contain_failures(world: World, run: Run) -> None:
    records = world.records
    if run.blast_radius == "step":
        return
    failed = records.of(Step, "failed", run=run.id)
    teams = {step.rule.team: step.rule.id for step in failed}
    whole_run = None
    if run.blast_radius == "pipeline":
        causes = [*failed, *records.of(Gate, "failed", run=run.id)]
        whole_run = causes[0].rule.id if causes else None
    for step in records.of(Step, "pending", "running", run=run.id) if whole_run or teams else ():
        culprit = whole_run or teams.get(step.rule.team)
        reason = f"{culprit} failed (blast_radius: {run.blast_radius})"
        task = records.get(Task, step.id)
        if culprit and step.state == "pending":
            world.transition(step, "skip", reason)
        elif culprit and task and task.state == "queued" and not task.attempts:
            withdraw(world, task, _BLAST, reason)


def _start_or_skip(world: World, run: Run, step: Step) -> None:
    for upstream in (world.records.need(Step, need) for need in step.needs):
        if upstream.state != "succeeded":
            was = "failed" if upstream.state == "failed" else f"was {upstream.state}"
            world.transition(step, "skip", f"it depends on {upstream.rule.id}, which {was}")
            return
    gates = open_gates(world, run, step.rule.gates)
    if failed := next((gate for gate in gates if gate.state == "failed"), None):
        world.transition(step, "skip", f"its gate {failed.rule.id} failed")
    elif all(gate.state == "passed" for gate in gates):
        _start(world, run, step)


def _start(world: World, run: Run, step: Step) -> None:
    rule = step.rule
    reason = "its dependencies succeeded" if rule.needs else "its gates have passed"
    world.transition(step, "start", reason, has_task=True)
    if step.has_task:
        reopen(world, world.restore(Task, step.id), "its run was retried")
        return
    task = Task(
        id=step.id,
        team=rule.team,
        spec=rule.spec,
        budget=run.id,
        run=run.id,
        pipeline=run.pipeline,
        position=step.position,
        after=tuple(step.needs) if rule.spec.prompt_digest else (),
        values={name: _value(world, run, step, name) for name in rule.spec.placeholders},
        opened_at=world.now,
    )
    world.create(task, f"for team {rule.team}")


def _value(world: World, run: Run, step: Step, name: str) -> str:
    if name.startswith("steps."):
        upstream, field = step_and_field(name)
        return world.records.need(Step, run.part(upstream)).outputs.get(field, "")
    return {"task.id": step.id, "task.branch": f"reconcile/{step.id}"}.get(name) or run.values.get(name, "")


CONTROLLERS = (on_closed(_take_result), Controller(Run, ("running",), _advance))
