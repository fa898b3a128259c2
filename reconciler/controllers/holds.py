"""Keeps new work from starting while the workspace itself is in trouble, and tells a person once.

A hold works as a pause does: what is running goes on, and so do cancelling and notices. It ends by itself when its
cause has gone.
"""

from reconciler.controllers.base import each_pass
from reconciler.controllers.notifications.notices import clean, notify
from reconciler.controllers.world import World
from reconciler.guards.text import one_line
from reconciler.model.index import has_open_work
from reconciler.model.workspace import Hold, LowDisk


def _set(world: World, hold: Hold, cause: str | None) -> None:
    holds = world.workspace.holds
    if cause and hold not in holds:
        world.update(world.workspace, holds={**holds, hold: one_line(clean(cause), 600)})
        notify(world, "problem", "workspace", f"Nothing new starts until this is put right: {cause}")
    elif hold in holds and not cause:
        world.update(world.workspace, holds={name: text for name, text in holds.items() if name != hold})


def _check_settings(world: World) -> None:
    errors = "\n".join(map(str, world.spec.settings_errors[:5]))
    going_on = "reconciler.yaml cannot be used, so running work, stopping and notices go by its last good version"
    _set(world, "settings", errors and f"{going_on}:\n{errors}")


def _check_disk(world: World) -> None:
    was_low = "disk" in world.workspace.holds
    if was_low or has_open_work(world.records):
        shortage = world.query(LowDisk(was_low=was_low))
        _set(world, "disk", shortage and f"{shortage}. Free some, perhaps with `reconcile gc --older-than 7`")


CONTROLLERS = (each_pass(_check_settings), each_pass(_check_disk))
