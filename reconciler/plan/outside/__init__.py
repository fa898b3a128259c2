"""Living beside other programs: their workers, their results, their timers and the relay."""

from reconciler.plan import timers
from reconciler.plan.outside import bookings, claims, pickups, relays
from reconciler.plan.timers import timer_team

__all__ = ["CONTROLLERS", "timer_team"]

CONTROLLERS = (
    *timers.CONTROLLERS,
    *claims.CONTROLLERS,
    *bookings.CONTROLLERS,
    *pickups.CONTROLLERS,
    *relays.CONTROLLERS,
)
