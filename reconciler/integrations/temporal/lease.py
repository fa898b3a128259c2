"""A worker's right to keep an attempt's processes alive.

It lasts for a fixed time from the sending of a heartbeat that Temporal went on to acknowledge, and Temporal waits
longer than that before it gives the attempt up. The supervisors enforce it, so it holds for a frozen or dead worker.
"""

import os
from pathlib import Path

from reconciler import durable
from reconciler.config.values import replace
from reconciler.process.launcher import Launch, Launcher
from reconciler.process.linux import boot_time
from reconciler.store.layout import Layout

_RELEASED_S = 86400


def _lease_file(layout: Layout, key: str) -> Path:
    return layout.remote / f"{key.partition('+')[0]}.lease"


class LeasedLauncher(Launcher):
    """Puts the jobs named `KEY` and `KEY+...` under the lease of that key."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout

    def launch(self, path: Path, launch: Launch) -> None:
        super().launch(path, replace(launch, lease=str(_lease_file(self._layout, path.name))))


class Lease:
    def __init__(self, layout: Layout, key: str) -> None:
        self._path = _lease_file(layout, key)
        self._until = 0.0
        self._revoked = False

    @property
    def granted(self) -> bool:
        return self._until > 0

    @property
    def lapsed(self) -> bool:
        return self.granted and boot_time() >= self._until

    def extend(self, until: float) -> None:
        """A lease that has lapsed stays so, since its processes may have been stopped already."""
        if self._revoked or self.lapsed or until <= self._until:
            return
        if not self.granted:
            durable.replace(self._path, b"")
        self._until = until
        os.utime(self._path, (until, until))

    def release(self) -> None:
        """Give up the lease once the agent is gone. Pushing its files to its own ref does no harm, however late."""
        self._until = boot_time() + _RELEASED_S
        os.utime(self._path, (self._until, self._until))

    def revoke(self) -> None:
        self._revoked = True
        self._path.unlink(missing_ok=True)
