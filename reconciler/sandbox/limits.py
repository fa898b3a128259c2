"""Holds a command of `setup` or a check to its team's `resources`, as the supervisor holds an attempt."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from msgspec.structs import asdict

from reconciler.process.launcher import Limits
from reconciler.process.linux import ProcessTree, open_process
from reconciler.process.resources import Watch
from reconciler.sandbox.bubblewrap import is_on
from reconciler.sandbox.caches import private_folder
from reconciler.sandbox.model import SandboxSpec
from reconciler.store.context import Context

_LOOK_EVERY_S = 0.2
_WAIT_MAX_S = 3600  # The kernel takes no timeout of more than 24 days.


class PastLimit(Exception):
    """Its text says which limit, and names the setting."""


def call_within_limits(
    context: Context,
    whose: SandboxSpec,
    argv: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    output: IO[bytes],
    timeout_s: float,
) -> int:
    """Run the command and give its exit code. Raises PastLimit, and what `subprocess.call` raises."""
    watch = watch_for(context, whose, folder)
    # It has a session of its own, since a script's `trap 'kill 0' EXIT` must not end this job.
    with subprocess.Popen(
        argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
    ) as process:
        try:
            return wait_within_limits(partial(_exit_code, process), watch, timeout_s, partial(kill_with_all, process))
        finally:
            process.kill()


def wait_within_limits(
    exit_code_within: Callable[[float], int | None], watch: Watch | None, timeout_s: float, kill: Callable[[], None]
) -> int:
    """Gives a command's exit code. Kills it, and raises PastLimit or TimeoutExpired, if it oversteps."""
    until = time.monotonic() + timeout_s
    while (left_s := until - time.monotonic()) > 0:
        code = exit_code_within(min(left_s, _LOOK_EVERY_S) if watch else left_s)
        if watch and (excess := watch.excess(ended=code is not None)):
            kill()
            raise PastLimit(excess[1])
        if code is not None:
            return code
    kill()
    raise subprocess.TimeoutExpired("", timeout_s)


def _exit_code(process: "subprocess.Popen[bytes]", within_s: float) -> int | None:
    """Waits on the process itself, since `Popen.wait` with a timeout polls, and notices an exit up to 50 ms late."""
    with open(open_process(process.pid), "rb", buffering=0) as handle, selectors.DefaultSelector() as exits:
        exits.register(handle, selectors.EVENT_READ)
        exits.select(min(within_s, _WAIT_MAX_S))
    return process.poll()


def watch_for(context: Context, whose: SandboxSpec, folder: Path, more_processes: int = 0) -> Watch | None:
    """`more_processes` are ours, besides the sandbox's."""
    if (team := whose.settings).resources is None:
        return None
    ours = 3 if team.sandbox == "strict" else 2 if is_on(team.sandbox) else 0
    limits = Limits(
        **asdict(team.resources),
        own_processes=ours + more_processes + len(ProcessTree().descendants()),  # The job may have a git running.
        folders=[str(folder), str(private_folder(folder.resolve())), str(context.layout.agent_home(whose.task))],
    )
    return Watch(asdict(limits))


def kill_with_all(process: "subprocess.Popen[bytes]") -> None:
    """The job ends its leftovers later, but these would go on using what they must not."""
    for pid in (*ProcessTree(process.pid).descendants(), process.pid) if process.poll() is None else ():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()
