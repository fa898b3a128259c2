"""One sandbox in which a check's services run, and all of its commands beside them."""

import contextlib
import json
import select
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from reconciler.files import read_tail
from reconciler.process.linux import Leftovers
from reconciler.sandbox.bubblewrap import is_on, sandboxed
from reconciler.sandbox.limits import PastLimit, kill_with_all, wait_within_limits, watch_for
from reconciler.sandbox.model import SandboxSpec
from reconciler.sandbox.services.host import NotStarted
from reconciler.sandbox.services.hosting import Hosting
from reconciler.store.context import Context

_STOP_WITHIN_S = 6
"""A little more than the host gives each service."""


class Session:
    """Call `start`, then `call` for each command, and `close` in any case."""

    def __init__(self, context: Context, whose: SandboxSpec, folder: Path, log: Path, patience_s: float) -> None:
        """`patience_s` is how long it may wait for its turn."""
        self._context, self._whose, self.folder, self._log, self._patience_s = context, whose, folder, log, patience_s
        self._journal = log.with_suffix(".egress")
        self._stack = contextlib.ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._leftovers: Leftovers | None = None
        self._is_idle = False
        self.confined: Sequence[str] = ()
        """The command that has started the sandbox."""

    @property
    def is_open(self) -> bool:
        return self._is_idle

    def start(self, commands: Sequence[Sequence[str]], env: dict[str, str]) -> None:
        """`commands` are those that may be called. Raises NotStarted."""
        context, whose = self._context, self._whose
        self._stack.close()
        hosting = Hosting(
            whose=whose,
            state=context.layout.state,
            is_sandboxed=is_on(whose.settings.sandbox),
            patience_s=self._patience_s,
        )
        self._stack.callback(self._journal.unlink, missing_ok=True)
        self._journal.write_bytes(b"")
        self.confined, env = sandboxed(
            context,
            whose,
            hosting.inside("serve"),
            self.folder,
            env,
            amended=lambda listing: hosting.listed(listing, commands),
            journal=self._journal,
        )
        self._watch = watch_for(context, whose, self.folder, more_processes=1)
        self._leftovers = Leftovers()
        self._channel, theirs = socket.socketpair()
        self._stack.enter_context(self._channel)
        with theirs, open(self._log, "ab") as output:
            self._process = subprocess.Popen(
                hosting.outside(self.confined),
                cwd=self.folder,
                env=env | hosting.variables,
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            self._answer(float("inf"))  # The host keeps each service to its own limit.
        except PastLimit as excess:
            raise NotStarted(f"the services did not start, since {excess}") from None
        if not self._is_idle:
            raise NotStarted(read_tail(self._log, 2000).strip().rpartition("\n")[2])

    def call(self, argv: Sequence[str], variables: Mapping[str, str], timeout_s: float) -> int:
        """Run the command and give its exit code. Raises PastLimit or TimeoutExpired, and is then no longer open."""
        with contextlib.suppress(OSError):  # If the host has gone, its own ending is the answer.
            self._channel.sendall(json.dumps({"argv": argv, "variables": variables}).encode() + b"\n")
        try:
            return self._answer(timeout_s)
        finally:
            self._list_refusals()

    def _answer(self, timeout_s: float) -> int:
        self._is_idle = False
        return wait_within_limits(self._exit_code_within, self._watch, timeout_s, self._kill)

    def _exit_code_within(self, seconds: float) -> int | None:
        # The programs that have started the host hold its end of the socket too, and go when it does.
        readable = select.select([self._channel], [], [], min(seconds, 0.2))[0]
        with contextlib.suppress(OSError, ValueError):
            if readable:
                code, self._is_idle = int(self._channel.recv(100)), True
                return code
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process and (self._process.wait(0.2 if readable else 0) or 1)
        return None

    def _list_refusals(self) -> None:
        """A strict sandbox lists the refused hosts as it ends. This one goes on, so they are taken from its journal."""
        if self._journal.stat().st_size:
            from reconciler.sandbox.strict.outcome import listed_refusals

            with open(self._log, "a") as output:
                output.write(listed_refusals(self._journal))

    def _kill(self) -> None:
        self._is_idle = False
        if self._process:
            kill_with_all(self._process)
        if self._leftovers:  # A daemon has left its parent, and would keep both its port and the turn.
            self._leftovers.close()

    def close(self) -> None:
        """The end of the socket tells the host to stop the services."""
        self._stack.close()
        if self._process and self._is_idle:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_WITHIN_S * len(self._whose.services))
        self._kill()
