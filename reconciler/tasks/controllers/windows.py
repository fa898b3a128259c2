"""Keeps what agents say of their subscription's usage windows, and holds a team at its `max_window_percent`.

A window belongs to a login, and not to a team: a cheap and a strong team that run the same program use up the same
five hours. So what one of them is told holds for the other too, unless the window is that of one model.
"""

from reconciler.config.compiled import digest
from reconciler.config.settings import TeamSettings
from reconciler.core.notices import notify
from reconciler.core.reason import Reason
from reconciler.core.workspace import UsageWindow, newest_windows
from reconciler.core.world import World
from reconciler.tasks.controllers.clock import local_time

_LONGEST_S = 32 * 86400
"""An agent can write its own events, and must not be able to hold a team for good."""


def _key(team: TeamSettings, *, is_for_model: bool) -> str:
    """Only a wrapper in `command`, or another machine, can give a team a login of its own."""
    return digest(repr((team.agent, team.command, team.task_queue, [team.model] * is_for_model)))[:16]


def windows_of(world: World, name: str) -> list[UsageWindow]:
    """The team's windows that have not been reset since an agent last spoke of them."""
    team, known = world.settings.teams.get(name), world.workspace.windows
    keys = [_key(team, is_for_model=each) for each in (False, True)] if team and known else []
    return [window for key in keys for window in known.get(key, ()) if window.resets_at > world.now]


def full_window(world: World, name: str) -> Reason | None:
    """Why the team leaves the rest of a window alone, if it does."""
    team = world.settings.teams.get(name)
    if team is None or (limit := team.max_window_percent) is None:
        return None
    full = [window for window in windows_of(world, name) if window.used_percent >= limit]
    if (last := max(full, key=lambda window: window.resets_at, default=None)) is None:
        return None
    world.wake(last.resets_at)
    return Reason(
        detail=f"team {name} starts nothing until {local_time(world, last.resets_at):%Y-%m-%d %H:%M %Z}, since "
        f"{last.used_percent:.0f}% of its {last.name} window is used, and its max_window_percent is {limit:g}"
    )


def note_windows(world: World, team: TeamSettings, seen: tuple[UsageWindow, ...]) -> None:
    """Take in what an attempt with these settings has been told, and tell people of each team that it stops."""
    before, believed = world.workspace.windows, [each for each in seen if each.resets_at < world.now + _LONGEST_S]
    after = dict(before)
    for is_for_model in {window.is_for_model for window in believed}:
        key = _key(team, is_for_model=is_for_model)
        news = (window for window in believed if window.is_for_model == is_for_model)
        after[key] = newest_windows((*before.get(key, ()), *news))
    if after == before:
        return
    were_free = [name for name in world.settings.teams if not full_window(world, name)]
    world.update(world.workspace, windows=after)
    for name in were_free:
        if reason := full_window(world, name):
            notify(world, "usage_limit", name, f"{reason}. What is running goes on")
