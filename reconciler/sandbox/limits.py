"""Holds a command of `setup` or a check to its team's `resources`, as the supervisor holds an attempt."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from msgspec.structs import asdict

from reconciler.process.launcher import Limits
from reconciler.process.linux import ProcessTree
from reconciler.process.resources import Watch
from reconciler.sandbox.bubblewrap import is_on
from reconciler.sandbox.caches import private_folder
from reconciler.sandbox.model import SandboxSpec
from reconciler.store.context import Context

_LOOK_EVERY_S = 0.2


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
    watch, until = _watch_for(context, whose, folder), time.monotonic() + timeout_s
    # It has a session of its own, since a script's `trap 'kill 0' EXIT` must not end this job.
    with subprocess.Popen(
        argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
    ) as process:
        try:
            while watch and process.poll() is None and time.monotonic() < until:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_LOOK_EVERY_S)
                if excess := watch.excess(ended=process.returncode is not None):
                    _kill_below(process)
                    raise PastLimit(excess[1])
            return process.wait(max(0, until - time.monotonic()))
        finally:
            process.kill()


def _watch_for(context: Context, whose: SandboxSpec, folder: Path) -> Watch | None:
    if (team := whose.settings).resources is None:
        return None
    ours = 3 if team.sandbox == "strict" else 2 if is_on(team.sandbox) else 0
    limits = Limits(
        **asdict(team.resources),
        own_processes=ours + len(ProcessTree().descendants()),  # The job may have a git running.
        folders=[str(folder), str(private_folder(folder.resolve())), str(context.layout.agent_home(whose.task))],
    )
    return Watch(asdict(limits))


def _kill_below(process: "subprocess.Popen[bytes]") -> None:
    """The job ends its leftovers later, but these would go on using what they must not."""
    for pid in ProcessTree(process.pid).descendants() if process.returncode is None else ():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
