"""Follows the schedule of each attempt that a cokacdir bot runs, from `--cron` to its end."""

from reconciler.core.controller import Controller
from reconciler.core.jobs import JobError, job_controller
from reconciler.core.notices import clean, notify
from reconciler.core.world import World
from reconciler.integrations.cokacdir.model import (
    AskHistory,
    Booking,
    BookingState,
    Register,
    ScheduleHistory,
    ScheduleOutcome,
    Withdraw,
)
from reconciler.integrations.cokacdir.proof import PROOF_EVERY_S, failed_query, is_look_due, judge
from reconciler.tasks.controllers.lookup import task_view
from reconciler.tasks.model.attempt import Attempt, AttemptState, ExecutorKind
from reconciler.tasks.model.effects import ClaimOn
from reconciler.tasks.model.task import Task
from reconciler.tasks.model.view import TaskView

_LOOK_EVERY_S = 30


def _book(world: World, attempt: Attempt) -> None:
    if attempt.executor is ExecutorKind.COKACDIR and not world.records.get(Booking, attempt.id):
        booking = Booking(id=attempt.id, task=attempt.task, team=attempt.team, settings=attempt.settings)
        world.create(booking, f"hand it to the bot of team {attempt.team}")


def _task_of(world: World, booking: Booking) -> TaskView:
    return task_view(world, world.records.need(Task, booking.task))


def _registration(world: World, booking: Booking) -> Register:
    return Register(key=booking.key, booking=booking, scope=_task_of(world, booking).spec.scope)


def _registered(world: World, booking: Booking, outcome: ScheduleOutcome) -> None:
    if schedule_id := outcome.schedule_id:
        world.transition(booking, BookingState.WATCHING, f"schedule {schedule_id}", schedule_id=schedule_id)
    else:
        world.transition(booking, BookingState.OVER, clean(outcome.text))


def _not_registered(world: World, booking: Booking, error: JobError) -> None:
    world.transition(booking, BookingState.DOUBTFUL, clean(f"{error.text}, and no waiting schedule is this task's"))


def _watch(world: World, booking: Booking) -> None:
    attempt = world.records.get(Attempt, booking.id)
    if attempt is None or attempt.stop:
        world.transition(booking, BookingState.OVER if booking.finished else BookingState.WITHDRAWING, "")
        return
    claim = world.query(ClaimOn(key=booking.id, task=task_view(world, attempt)))
    if claim and not booking.claimed_at and not claim.objection and booking.is_named_by(claim.report):
        reason = "it has reported; ask whether that run is ours"
        world.transition(booking, BookingState.LOOKING, reason, claimed_at=world.now)
        return
    is_open = booking.proof.l2_verdict == "pending" if booking.proof else not booking.finished
    if is_open and is_look_due(world, booking, PROOF_EVERY_S if claim else _LOOK_EVERY_S):
        world.transition(booking, BookingState.LOOKING, "")


def _look(world: World, booking: Booking) -> AskHistory:
    return AskHistory(
        key=booking.key, teams=(booking.team,), schedule_id=booking.schedule_id or "", known=booking.settings
    )


def _looked(world: World, booking: Booking, history: ScheduleHistory) -> None:
    started_at = booking.started_at or (world.now if history.answer == "denied" else None)
    proof, finding = None, ""
    if booking.claimed_at and world.records.get(Attempt, booking.id):
        timeout_s = _task_of(world, booking).spec.timeout_s
        proof, finding = judge(world, history, booking.schedule_id or "", booking.claimed_at, timeout_s)
    news, history = "" if finding == booking.finding else clean(finding), booking.finished or history
    world.transition(
        booking, BookingState.WATCHING, news, history=history, started_at=started_at, proof=proof, finding=finding
    )


def _look_failed(world: World, booking: Booking, error: JobError) -> None:
    _looked(world, booking, failed_query(error))


def _withdrawal(world: World, booking: Booking) -> Withdraw:
    return Withdraw(key=booking.key, booking=booking, placeholders=_task_of(world, booking).placeholder_values)


def _withdrawn(world: World, booking: Booking, outcome: ScheduleOutcome) -> None:
    world.transition(booking, BookingState.OVER, outcome.text)


def _not_withdrawn(world: World, booking: Booking, error: JobError) -> None:
    world.transition(booking, BookingState.DOUBTFUL, clean(error.text))
    text = f"The bot of team {booking.team} may still be at work on {booking.task}: {error.text}"
    notify(world, "warning", booking.task, f"{text}. Send /stop in its chat")


def _archive(world: World, booking: Booking) -> None:
    if world.records.get(Attempt, booking.id) is None:
        world.archive(booking)


CONTROLLERS = (
    Controller(Attempt, (AttemptState.RUNNING,), _book),
    job_controller(Booking, BookingState.REGISTERING, _registration, _registered, _not_registered),
    job_controller(Booking, BookingState.LOOKING, _look, _looked, _look_failed),
    Controller(Booking, (BookingState.WATCHING,), _watch),
    job_controller(Booking, BookingState.WITHDRAWING, _withdrawal, _withdrawn, _not_withdrawn),
    Controller(Booking, Booking.machine.final, _archive),
)
