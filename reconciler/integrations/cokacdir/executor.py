"""Attempts that a cokacdir bot runs. Every call to it is a job of the attempt's booking, and this reads the outcome."""

from reconciler.config.guards.text import one_line
from reconciler.config.values import replace
from reconciler.core.reason import Cause
from reconciler.integrations.cokacdir.model import Booking, BookingState
from reconciler.integrations.external.claims import refused, reported
from reconciler.integrations.external.incoming import make_way_in, read_claim
from reconciler.store.context import Context
from reconciler.tasks.handlers.activity import latest_life
from reconciler.tasks.model.effects import Claim, Want
from reconciler.tasks.model.report import AttemptStatus, Failure, Proof
from reconciler.tasks.model.view import TaskView


def drive(context: Context, task: TaskView, want: Want) -> bool:
    """The booking follows the task's state, so it does whatever is wanted by itself."""
    make_way_in(context)
    return False


def observe(context: Context, task: TaskView) -> AttemptStatus:
    booking = context.store.records.get(Booking, task.attempt_key)
    seen = AttemptStatus(phase="running", supervised=False, scheduled=bool(booking and not booking.final))
    if booking is None and task.last_attempt.stop:
        return replace(seen, phase="ended")
    if booking is None or booking.state is BookingState.REGISTERING:
        return replace(seen, waiting=f"it is being handed to the bot of team {task.team}")
    if booking.state is BookingState.DOUBTFUL:
        detail = f"{booking.reason}. Make sure that the bot is not at work on it, then retry"
        return replace(seen, phase="unknown", failure=Failure(cause=Cause.UNKNOWN, detail=detail))
    if booking.schedule_id is None:
        return replace(seen, phase="ended", failure=Failure(cause=Cause.NOT_SCHEDULED, detail=booking.reason.detail))
    if run := booking.finished:
        seen = replace(seen, ran_s=run.ran_s, message=run.text if run.status == "ok" else "")
    elif booking.started_at:
        seen = replace(seen, ran_s=max(0, context.clock.now() - booking.started_at))
    claim = read_claim(context, task)
    seen = _with_claim(seen, booking, claim) if claim else _without_claim(context, task, seen, booking)
    return replace(seen, phase="ended" if booking.final else "running") if task.last_attempt.stop else seen


def _without_claim(context: Context, task: TaskView, seen: AttemptStatus, booking: Booking) -> AttemptStatus:
    run, schedule = booking.finished, f"schedule {booking.schedule_id}"
    if run and run.status != "ok":
        cause = Cause.PROCESS_GONE if run.status == "cancelled" else Cause.ERROR_CRASH
        detail = f"the run of {schedule} ended as {run.status}: {one_line(run.text)}"
        return replace(seen, phase="ended", failure=Failure(cause=cause, detail=detail))
    if run and context.clock.now() >= booking.since + context.settings.watchdog.report_grace_seconds:
        failure = Failure(cause=Cause.NO_REPORT, detail=f"the run of {schedule} ended, and wrote no result")
        return replace(seen, phase="ended", failure=failure)
    if run:
        return replace(seen, waiting=f"the run of {schedule} has ended; waits for its result")
    if booking.started_at is None:
        return replace(seen, waiting=f"{schedule} waits for the bot of team {task.team}")
    life_at = max(latest_life(context, task), booking.started_at)
    return replace(seen, life_at=life_at, waiting=f"the bot is at work on {schedule}")


def _with_claim(seen: AttemptStatus, booking: Booking, claim: Claim) -> AttemptStatus:
    named, proof = booking.is_named_by(claim.report), booking.proof
    if claim.unfinished or (claim.bare and claim.fresh and not booking.finished):
        return replace(seen, reported=True, waiting=f"NOOP_NOT_READY: {claim.name} is not a whole report yet")
    if claim.objection:
        return refused(seen, claim, claim.objection)
    if not named and claim.report.schedule_id:
        detail = f"the report names schedule {claim.report.schedule_id}, and ours is {booking.schedule_id}"
        proof = Proof(l1_outcome="other_schedule", l2_verdict="not_owner", schedule_id=claim.report.schedule_id)
        return refused(seen, claim, Failure(cause=Cause.NOT_OWNER, detail=detail), proof)
    if not named:
        detail = "the report names neither its `attempt` nor its `schedule_id`"
        return refused(seen, claim, Failure(cause=Cause.NOT_OWNER, detail=detail))
    if proof is None or proof.l2_verdict == "pending":
        waiting = f"NOOP_NOT_READY: it has reported, and the history of schedule {booking.schedule_id} is pending"
        return replace(seen, reported=True, waiting=waiting)
    if proof.l2_verdict != "owner":
        return refused(seen, claim, Failure(cause=Cause.NOT_OWNER, detail=booking.finding), proof)
    return reported(replace(seen, phase="ended", proof=proof), claim)
