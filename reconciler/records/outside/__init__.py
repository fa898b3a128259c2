"""Records of what other programs do for us, or beside us."""

from reconciler.records.outside.bots import Booking, Relay
from reconciler.records.outside.pickup import Pickup
from reconciler.records.outside.timers import Timers

KINDS = (Booking, Relay, Pickup, Timers)
