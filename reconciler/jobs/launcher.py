"""Starts supervised jobs, and hears when they end."""

from __future__ import annotations

import contextlib
import marshal
import os
import select
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from reconciler.store.durable import make_folder, write_all
from reconciler.store.reports import RESULT_BYTES_MAX

if TYPE_CHECKING:
    import subprocess

LOG_BYTES_MAX = 256 * 1024 * 1024
_CLAIM_WAIT_S = 10
_OWN_SCOPE = ["systemd-run", "--user", "--scope", "--quiet", "--collect"]


class Launch(msgspec.Struct, frozen=True, kw_only=True):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    timeout_s: float
    stdout: str
    stderr: str | None = None
    """Default: with stdout."""
    stdin: str | None = None
    input: bytes | None = None
    """Given on stdin, without touching the disk."""
    result: str | None = None
    """A file whose content is kept in the exit record."""
    folders: list[str] = []
    """Made before the command starts."""
    syncs: bool = False
    """The file systems of `cwd` and `stdout` are synced before the exit is recorded, so it vouches for the files."""
    lease: str | None = None
    """A file. The job is stopped when CLOCK_BOOTTIME passes its modification time, or when its launcher is gone."""
    grace_s: float = 3
    log_bytes_max: int = LOG_BYTES_MAX
    result_bytes_max: int = RESULT_BYTES_MAX


class Launcher:
    def __init__(self) -> None:
        self._server: subprocess.Popen[bytes] | None = None
        self._requests = self._bell = -1
        self._unclaimed = 0
        self._sent: dict[Path, float] = {}

    def launch(self, path: Path, launch: Launch) -> None:
        """Run the job whose file is `path`, unless that has been done. However many ask, it runs once."""
        if not self.wanted(path):
            return
        if path in self._sent:
            self._sent.pop(path)
            raise OSError(f"no supervisor could claim {path}; is the disk full, or the process limit reached?")
        make_folder(path.parent)
        fields = msgspec.structs.asdict(launch)
        fields |= {"path": str(path), "folders": [os.path.dirname(launch.stdout), *launch.folders]}
        request = marshal.dumps(fields)
        if self._server is None or self._server.poll() is not None:
            self._start_server()
        write_all(self._requests, len(request).to_bytes(4) + request)
        self._unclaimed += 1
        self._sent[path] = time.monotonic()

    def wanted(self, path: Path) -> bool:
        """Whether the job is neither claimed nor on its way. Ask this before building a costly launch."""
        if os.path.exists(path):
            self._sent.pop(path, None)
            return False
        return time.monotonic() - self._sent.get(path, -_CLAIM_WAIT_S) >= _CLAIM_WAIT_S

    def _start_server(self) -> None:
        import subprocess

        self.close()
        # Under a systemd unit, agents leave its cgroup so that they do not share its memory limit.
        scope = _OWN_SCOPE if os.environ.get("RECONCILE_OWN_SCOPE") else []
        (their_input, self._requests), (self._bell, their_output) = os.pipe(), os.pipe()
        try:
            self._server = subprocess.Popen(
                [*scope, sys.executable, "-S", "-I", "-X", "utf8", str(Path(__file__).with_name("supervisor.py"))],
                stdin=their_input,
                stdout=their_output,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=None if scope else {},
                start_new_session=True,
            )
        finally:
            os.close(their_input)
            os.close(their_output)

    def wait(self, timeout_s: float) -> bool:
        """Sleep until one of our jobs ends, or the time is up. Returns whether one has ended."""
        deadline = time.monotonic() + timeout_s
        while (notes := self._listen(max(0, deadline - time.monotonic()))) and b"e" not in notes:
            pass
        self._sent = {path: at for path, at in self._sent.items() if not os.path.exists(path)}
        return bool(notes)

    def _listen(self, timeout_s: float) -> bytes:
        listening = select.poll()
        if self._bell >= 0:
            listening.register(self._bell, select.POLLIN)
        if not listening.poll(timeout_s * 1000):
            return b""
        notes = os.read(self._bell, 65536)
        self._unclaimed -= notes.count(b"c")
        if not notes:
            os.close(self._bell)
            self._bell = -1
        return notes

    def close(self) -> None:
        """Return when every launch has its claim. The jobs go on."""
        if self._server is None:
            return
        os.close(self._requests)
        while self._unclaimed > 0 and self._bell >= 0 and self._listen(_CLAIM_WAIT_S):
            pass
        if self._bell >= 0:
            os.close(self._bell)
        with contextlib.suppress(OSError):
            self._server.kill()
        self._server.wait()
        self._server, self._bell, self._unclaimed = None, -1, 0
