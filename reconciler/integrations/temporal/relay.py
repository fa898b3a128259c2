"""The job that talks to Temporal for all of a workspace's remote attempts. It keeps nothing that is not in a file."""

import asyncio
import time

from reconciler.config.catalog import SETTINGS_FILE
from reconciler.files import signature
from reconciler.integrations.temporal.client import Follower
from reconciler.integrations.temporal.connection import Link
from reconciler.integrations.temporal.model import TemporalRelay
from reconciler.integrations.temporal.spool import Spool, open_spools
from reconciler.store.context import Context

_SCAN_EVERY_S = 0.05
_LOOK_EVERY_S = 0.25
_LOOKS_PER_S = 50  # For all attempts together, so that many of them are no more load on Temporal than a few.
_LINGER_S = 5


def relay(context: Context, job: TemporalRelay) -> None:
    """Ends when it is idle, old, or has outdated settings. The next pass that needs a relay starts another."""
    asyncio.run(_relay(context, ends_at=time.monotonic() + 0.9 * job.timeout_s))


def _settings_stamp(context: Context) -> list[str]:
    return [signature(context.layout.resolve(name)) for name in (SETTINGS_FILE, context.settings.env_file) if name]


async def _relay(context: Context, ends_at: float) -> None:
    link, stamp, busy_at = Link(context), _settings_stamp(context), time.monotonic()
    following: dict[str, asyncio.Task[None]] = {}

    async def follow(key: str) -> None:
        follower = Follower(context, link, Spool(context.layout, key))
        await follower.step()
        while not follower.over:
            resume_at, known = time.monotonic() + max(_LOOK_EVERY_S, len(following) / _LOOKS_PER_S), follower.must_stop
            # A new request to stop cuts the pause short.
            while (left := resume_at - time.monotonic()) > 0 and follower.must_stop == known:
                await asyncio.sleep(min(left, 1))
            await follower.step()

    while time.monotonic() < min(ends_at, busy_at + _LINGER_S) and _settings_stamp(context) == stamp:
        for key in [key for key, task in following.items() if task.done()]:
            following.pop(key).result()
        for key in open_spools(context.layout):
            if key not in following:
                following[key] = asyncio.create_task(follow(key))
        await asyncio.sleep(max(_SCAN_EVERY_S, len(following) / 1000))
        if following:
            busy_at = time.monotonic()
