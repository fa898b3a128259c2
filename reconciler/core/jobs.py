"""Following a job. Every controller that waits for one reads its result here.

There are four cases. With no result yet, the record waits. A job that was killed is run again under a new key, up to a
limit, so that one which is always killed cannot hold its record in silence. A job that has failed, or was killed too
often, goes to the controller's `failed`. Anything else is a typed answer for its `done`.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import TypeVar

import msgspec
from msgspec import Struct

from reconciler.core.controller import Controller
from reconciler.core.effects import AbandonedJob, EffectResult, EndJob, Job
from reconciler.core.record import Constant, Record
from reconciler.core.workspace import Crowding
from reconciler.core.world import World

R = TypeVar("R", bound=Record)
T = TypeVar("T")

RESTARTS_MAX = 9


class JobError(Struct, frozen=True):
    text: str
    interrupted: bool = False
    """Whether the job was killed, and so may have done any part of its work."""
    disk_full: bool = False
    no_remote: bool = False

    @property
    def may_pass(self) -> bool:
        """Whether the cause lay with the machine or the remote, so that the same job may well work later."""
        return self.interrupted or self.disk_full or self.no_remote


def follow(
    world: World,
    record: R,
    job: Job[T],
    done: Callable[[World, R, T], object],
    failed: Callable[[World, R, JobError], object],
    *,
    repeatable: bool = True,
) -> bool:
    """Returns whether the job has ended. One that is `repeatable` must get a new key when the record is restarted."""
    result = world.result(job.key)
    if result is None:
        return False
    if result.error is None:
        try:
            answer = job.read(result.value)
        except msgspec.ValidationError:
            # Its answer is missing, or an earlier release wrote it. Either way, we do not know what it found.
            result = EffectResult(error="gave no answer that this release can read", lost=True)
        else:
            done(world, record, answer)
            return True
    if not (result.lost and repeatable):
        if result.disk_full and not disk_has_filled(world, record.since):
            note_crowding(world)
        disk_full = disk_has_filled(world, record.since)
        failed(world, record, JobError(result.error or "", result.lost, disk_full, result.no_remote))
    elif record.restarts < RESTARTS_MAX:
        world.restart(record, "its job was interrupted")
    else:
        text = f"its job was killed {record.restarts + 1} times; see whether it runs out of memory"
        failed(world, record, JobError(text, interrupted=True))
    return True


def job_controller(
    kind: type[R],
    state: StrEnum,
    job: Callable[[World, R], Job[T]],
    done: Callable[[World, R, T], object],
    failed: Callable[[World, R, JobError], object],
    *,
    repeatable: bool = True,
) -> Controller[R]:
    """The controller of a state that owes one job, and does nothing but wait for it."""

    def decide(world: World, record: R) -> bool:
        if not world.has_committed(record):
            return False
        return follow(world, record, job(world, record), done, failed, repeatable=repeatable)

    return Controller(kind, (state,), decide, lambda world, record: [job(world, record)], owes_one_job=True)


def note_crowding(world: World) -> None:
    """Halve the number of tasks that work at once, since together they have filled the disk."""
    known = world.workspace.crowding
    at_work = sum(record.has_clone_at_work for record in world.records)
    most = max(1, min(at_work // 2, known.clones_max if known else at_work))
    world.update(world.workspace, crowding=Crowding(clones_max=most, since=world.now))


def disk_has_filled(world: World, since: float) -> bool:
    """Whether the disk is full, or has been after that time. A failure meanwhile is then nobody's fault."""
    crowding = world.workspace.crowding
    return "disk" in world.workspace.holds or (crowding is not None and crowding.since >= since)


def _ending(world: World, job: AbandonedJob) -> list[EndJob]:
    force = world.now >= job.since + world.settings.watchdog.stop_grace_seconds
    return [EndJob(key=f"{job.id}-end", job=job.id, force=force)]


def _forget_once_ended(world: World, job: AbandonedJob) -> None:
    if world.result(f"{job.id}-end"):
        world.archive(job)
    else:
        look_again_soon(world, job)


def look_again_soon(world: World, record: Record) -> None:
    # A tick does not stay for something that will not go, such as an attempt on a server that is down.
    slow = world.now - record.since > 10
    world.wake(world.now + (1 if slow else 0.05), "work" if slow else "hold")


CONTROLLERS = (Controller(AbandonedJob, (Constant.OPEN,), _forget_once_ended, _ending),)
