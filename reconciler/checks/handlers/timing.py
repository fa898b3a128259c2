"""Notes when each command of a check begins and ends, so that the queue can tell which one is slow.

The notes are beside the job's log, and not in it, since a command can print whatever it likes.
"""

import contextlib
import time
from collections.abc import Generator, Sequence

import msgspec

from reconciler.checks.model.jobs import CommandTime, CommandTimes
from reconciler.config.compiled import Argv, digest
from reconciler.config.values import replace
from reconciler.store.context import Context


def command_times(context: Context, query: CommandTimes) -> tuple[CommandTime, ...]:
    try:
        return msgspec.json.decode(context.layout.command_times(query.key).read_bytes(), type=tuple[CommandTime, ...])
    except (FileNotFoundError, msgspec.DecodeError):  # Its job may be writing it just now.
        return ()


@contextlib.contextmanager
def timed(context: Context, key: str, commands: Sequence[Argv]) -> Generator[None]:
    """The block is these commands at work for the job with this key."""
    earlier, path = command_times(context, CommandTimes(key=key)), context.layout.command_times(key)

    def note(latest: CommandTime) -> None:
        with contextlib.suppress(OSError):  # Without its notes a check is only never stopped early.
            path.write_bytes(msgspec.json.encode((*earlier, latest)))

    began = time.monotonic()
    note(running := CommandTime(command=digest(repr(commands))[:12], began_at=context.clock.now()))
    try:
        yield
    finally:
        note(replace(running, ran_s=time.monotonic() - began))
