"""Keeps new work from starting while the workspace itself is in trouble, and tells a person once.

A hold works as a pause does: what is running goes on, and so do cancelling and notices. It ends by itself when its
cause has gone.
"""

from reconciler.config.guards.text import count, one_line
from reconciler.core.controller import each_pass
from reconciler.core.jobs import note_crowding
from reconciler.core.notices import clean, notify
from reconciler.core.reason import Action, Reason
from reconciler.core.workspace import Hold, LowDisk
from reconciler.core.world import World
from reconciler.merge.model.change import Change
from reconciler.people.model.dealings import Verb
from reconciler.tasks.model.attempt import Attempt
from reconciler.tasks.model.queues import has_open_work

_CROWDED_FOR_S = 3600


def _set(world: World, hold: Hold, cause: str | None) -> None:
    holds = world.workspace.holds
    if cause and hold not in holds:
        world.update(world.workspace, holds={**holds, hold: one_line(clean(cause), 600)})
        notify(world, "problem", "workspace", f"Nothing new starts until this is put right: {cause}")
    elif hold in holds and not cause:
        world.update(world.workspace, holds={name: text for name, text in holds.items() if name != hold})


def standstill(world: World) -> Reason | None:
    """Why nothing new starts: a person's pause, or a hold."""
    if world.paused:
        return Reason(detail="the workspace is paused", actions=(Action(Verb.RESUME, purpose="goes on"),))
    return next((Reason(detail=hold) for hold in world.workspace.holds.values()), None)


def _check_settings(world: World) -> None:
    errors = "\n".join(map(str, world.spec.settings_errors[:5]))
    going_on = "reconciler.yaml cannot be used, so running work, stopping and notices go by its last good version"
    _set(world, "settings", errors and f"{going_on}:\n{errors}")


def crowded_out(world: World) -> str | None:
    """Why no further task may get a clone now, if none may."""
    crowding = world.workspace.crowding
    if crowding is None or sum(attempt.needs_clone for attempt in world.records.of(Attempt)) < crowding.clones_max:
        return None
    return f"the disk has filled up, so for an hour only {count(crowding.clones_max, 'task')} may work at once"


def _check_disk(world: World) -> None:
    was_low, crowding = "disk" in world.workspace.holds, world.workspace.crowding
    if crowding and not was_low and (not has_open_work(world.records) or world.due(crowding.since + _CROWDED_FOR_S)):
        world.update(world.workspace, crowding=None)
    if was_low or has_open_work(world.records):
        shortage = world.query(LowDisk(was_low=was_low))
        if shortage and not was_low and world.records.of(Change):
            note_crowding(world)
        _set(world, "disk", shortage and f"{shortage}. Free some, perhaps with `reconcile gc --older-than 7`")


CONTROLLERS = (each_pass(_check_settings), each_pass(_check_disk))
