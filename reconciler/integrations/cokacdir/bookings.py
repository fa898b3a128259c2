"""Follows the schedule of each attempt that a cokacdir bot runs, from `--cron` to its end."""

from collections.abc import Iterator

from reconciler.controllers.base import Controller
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.world import World
from reconciler.integrations.cokacdir.model import AskHistory, Booking, Register, ScheduleOutcome, Withdraw
from reconciler.integrations.cokacdir.proof import PROOF_EVERY_S, history_in, is_look_due, judge
from reconciler.model.claims import ClaimOn
from reconciler.model.effects import Effect
from reconciler.model.task import Task
from reconciler.model.task_machine import IN_ATTEMPT

_LOOK_EVERY_S = 30


def _task_of(world: World, booking: Booking) -> Task | None:
    """While it is still in this booking's attempt."""
    task = world.records.get(Task, booking.task)
    return task if task and task.attempt_key == booking.id and task.state in IN_ATTEMPT else None


def _book(world: World, task: Task) -> None:
    if task.attempts[-1].executor == "cokacdir" and not world.records.get(Booking, task.attempt_key):
        booking = Booking(id=task.attempt_key, task=task.id, team=task.team)
        world.create(booking, f"hand it to the bot of team {task.team}")


def _effects_of_registration(world: World, booking: Booking) -> Iterator[Effect]:
    patch = world.records.need(Task, booking.task).patch
    yield Register(key=booking.key, booking=booking, workdir=(patch and patch.workdir) or "")


def _register(world: World, booking: Booking) -> None:
    receipt = world.receipt(booking.key)
    if receipt is None:
        return
    if receipt.lost:
        world.transition(booking, "again", "its call was interrupted; find out how far it got")
    elif receipt.error:
        world.transition(booking, "doubt", clean(f"{receipt.error}, and no waiting schedule is this task's"))
    elif (settled := receipt.read(ScheduleOutcome)).schedule_id:
        world.transition(booking, "register", f"schedule {settled.schedule_id}", schedule_id=settled.schedule_id)
    else:
        world.transition(booking, "end", clean(settled.text))


def _watch(world: World, booking: Booking) -> None:
    task = _task_of(world, booking)
    if task is None or task.stop:
        world.transition(booking, "end" if booking.finished else "withdraw", "")
        return
    claim = world.query(ClaimOn(key=booking.id, task=task))
    if claim and not booking.claimed_at and not claim.objection and booking.is_named_by(claim.report):
        world.transition(booking, "look", "it has reported; ask whether that run is ours", claimed_at=world.now)
        return
    is_open = booking.proof.l2_verdict == "pending" if booking.proof else not booking.finished
    if is_open and is_look_due(world, booking, PROOF_EVERY_S if claim else _LOOK_EVERY_S):
        world.transition(booking, "look", "")


def _effects_of_look(world: World, booking: Booking) -> Iterator[Effect]:
    yield AskHistory(key=booking.key, teams=(booking.team,), schedule_id=booking.schedule_id or "")


def _take_answer(world: World, booking: Booking) -> None:
    receipt = world.receipt(booking.key)
    if receipt is None:
        return
    if receipt.lost:
        world.transition(booking, "again", "")
        return
    history = history_in(receipt)
    started_at = booking.started_at or (world.now if history.answer == "denied" else None)
    proof, finding = None, ""
    if booking.claimed_at and (task := _task_of(world, booking)):
        proof, finding = judge(world, history, booking.schedule_id or "", booking.claimed_at, task.spec.timeout_s)
    news = "" if finding == booking.finding else clean(finding)
    history = booking.finished or history
    world.transition(booking, "answer", news, history=history, started_at=started_at, proof=proof, finding=finding)


def _effects_of_withdrawal(world: World, booking: Booking) -> Iterator[Effect]:
    yield Withdraw(key=booking.key, booking=booking)


def _withdraw(world: World, booking: Booking) -> None:
    receipt = world.receipt(booking.key)
    if receipt is None:
        return
    if receipt.lost:
        world.transition(booking, "again", "its call was interrupted")
    elif not receipt.error:
        world.transition(booking, "end", receipt.read(ScheduleOutcome).text)
    else:
        world.transition(booking, "doubt", clean(receipt.error))
        text = f"The bot of team {booking.team} may still be at work on {booking.task}: {receipt.error}"
        notify(world, "warning", booking.task, f"{text}. Send /stop in its chat")


def _retire(world: World, booking: Booking) -> None:
    if _task_of(world, booking) is None:
        world.archive(booking)


CONTROLLERS = (
    Controller(Task, ("running",), _book),
    Controller(Booking, ("registering",), _register, _effects_of_registration),
    Controller(Booking, ("looking",), _take_answer, _effects_of_look),
    Controller(Booking, ("watching",), _watch),
    Controller(Booking, ("withdrawing",), _withdraw, _effects_of_withdrawal),
    Controller(Booking, Booking.machine.final, _retire),
)
