"""Living beside other programs: their results, their timers and the relay."""

from reconciler.plan.world import World
from reconciler.records.questions import TeamLocked

CONTROLLERS = ()


def busy_elsewhere(world: World, team: str) -> str | None:
    """Why another program has this team, if one does."""
    return f"another program holds the lock of team {team}" if world.ask(TeamLocked(key=team)) else None
