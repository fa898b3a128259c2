"""Records of what other programs do for us, or beside us."""

from reconciler.records.outside.timers import Timers

KINDS = (Timers,)
