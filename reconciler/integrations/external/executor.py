"""Attempts for which we start nothing. Somebody takes the clone and the prompt, and makes a claim."""

from reconciler.config.values import replace
from reconciler.integrations.external.claims import refused, reported
from reconciler.integrations.external.incoming import make_way_in, read_claim
from reconciler.store.context import Context
from reconciler.tasks.handlers.activity import latest_life
from reconciler.tasks.model.effects import Want
from reconciler.tasks.model.report import AttemptStatus
from reconciler.tasks.model.view import TaskView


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
