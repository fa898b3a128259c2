"""Tells whether a job is at work although it is silent, for its supervisor.

Only the supervisor can: a tick that a timer starts has no earlier reading to compare with. Like the supervisor, this
uses the standard library alone.
"""

import os
import time

from reconciler.process import linux

_BUSY_SHARE = 0.02  # Of one processor. The timers of a program that only waits stay below this.


class CpuWatch:
    """Touches the job's claim after each interval in which its processes have worked."""

    def __init__(self, claim_descriptor: int, interval_s: float | None) -> None:
        self._claim_descriptor, self._interval_s = claim_descriptor, interval_s
        self._looked_at, self._used_s = time.monotonic(), 0.0
        self._tree = linux.ProcessTree()

    def look(self) -> None:
        now = time.monotonic()
        if self._interval_s is None or now - self._looked_at < self._interval_s:
            return
        used_s = self._tree.cpu_seconds()
        if used_s - self._used_s > _BUSY_SHARE * (now - self._looked_at):
            try:  # noqa: SIM105 - contextlib is slow to import
                os.utime(self._claim_descriptor)
            except OSError:
                pass  # The job matters more than this sign of it.
        self._looked_at, self._used_s = now, used_s
