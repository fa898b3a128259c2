"""Attempts for which we start nothing. Somebody takes the clone and the prompt, and makes a claim."""

from reconciler.executors.activity import latest_life
from reconciler.executors.claims import refused, reported
from reconciler.model.report import AttemptStatus
from reconciler.model.task import TaskView
from reconciler.model.task_effects import Want
from reconciler.spec.values import replace
from reconciler.workspace.context import Context
from reconciler.workspace.incoming import make_way_in, read_claim


def drive(context: Context, task: TaskView, want: Want) -> bool:
    make_way_in(context)
    return want != "run"


def observe(context: Context, task: TaskView) -> AttemptStatus:
    claim = read_claim(context, task)
    seen = AttemptStatus(phase="ended", supervised=False)
    if claim and not claim.unfinished:
        return refused(seen, claim, claim.objection) if claim.objection else reported(seen, claim)
    if task.last_attempt.stop:
        return seen
    if claim:
        return replace(seen, phase="running", reported=True, waiting=f"{claim.name} is half written")
    # A person is silent for hours. Only a worker that has begun to touch its heartbeat is held to it.
    life_at, prompt = latest_life(context, task), context.layout.prompt(task.attempt_key)
    return replace(
        seen,
        phase="running",
        life_at=life_at if life_at >= task.last_attempt.started_at else None,
        waiting=f"waits for `reconcile finish {task.id}` or a result; its prompt is {prompt}",
    )
