"""Living beside other programs: their workers, their results, their timers and the relay."""

from reconciler.plan import timers
from reconciler.plan.outside import bookings, claims
from reconciler.plan.timers import busy_elsewhere, timer_team

__all__ = ["CONTROLLERS", "busy_elsewhere", "timer_team"]

CONTROLLERS = (
    *timers.CONTROLLERS,
    *claims.CONTROLLERS,
    *bookings.CONTROLLERS,
)
