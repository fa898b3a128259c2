"""Starts supervised jobs, and hears when they end."""

from __future__ import annotations

import contextlib
import marshal
import os
import select
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from reconciler.durable import make_folder, write_all
from reconciler.process import linux

LOG_BYTES_MAX = 256 * 1024 * 1024
RESULT_BYTES_MAX = 1024 * 1024
_CLAIM_WAIT_S = 10
_BUSY_WAIT_S = 120
_THREADS_PER_PROCESS = 32
_OWN_SCOPE = ["systemd-run", "--user", "--scope", "--quiet", "--collect"]
# The package may be importable only through a path that this process was given.
_PACKAGE_PARENT = str(Path(__file__).parents[2])
_SERVE = "import sys; sys.path.append(sys.argv[1]); from {} import serve; serve()"
_FOR_COMMANDS = ("-S", "-I", "-c", _SERVE.format("reconciler.process.supervisor"), _PACKAGE_PARENT)
_FOR_OWN_JOBS = ("-P", "-u", "-c", _SERVE.format("reconciler.engine.job_server"), _PACKAGE_PARENT)


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """What a job may use; see `resources.py`."""

    memory_mb: int | None = None
    processes: int | None = None
    own_processes: int = 0
    """How many more are the sandbox's."""
    disk_mb: int | None = None
    folders: list[str] = []
    """What is written in these is this job's doing."""
    skipped: list[str] = []
    """Within those, what is not."""

    def as_properties(self) -> list[str]:
        """The limits as systemd takes them.

        The kernel counts threads, so its ceiling is far above the limit on processes.
        """
        properties = [f"MemoryMax={self.memory_mb}M", "MemorySwapMax=0"] if self.memory_mb else []
        properties += [f"TasksMax={(self.processes + 10) * _THREADS_PER_PROCESS}"] if self.processes else []
        return [f"--property={each}" for each in properties]


class Launch(msgspec.Struct, frozen=True, kw_only=True):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    timeout_s: float
    stdout: str
    stderr: str | None = None
    """Default: with stdout."""
    stdin: str | None = None
    order: bytes | None = None
    """What one of our own jobs is to do, in place of `argv`."""
    result: str | None = None
    """A file whose content is kept in the exit record."""
    folders: list[str] = []
    """Made before the command starts."""
    syncs: bool = False
    """The file systems of `cwd` and `stdout` are synced before the exit is recorded, so it vouches for the files."""
    lease: str | None = None
    """A file. The job is stopped when CLOCK_BOOTTIME passes its modification time, or when its launcher is gone."""
    limits: Limits | None = None
    presence: tuple[str, str] | None = None
    """An attempt's workspace and task; see `presence.py`."""
    grace_s: float = 3
    warns: bool = False
    """The first half of the grace period comes before SIGTERM. It begins with SIGWINCH, which ends no program."""
    cpu_check_s: float | None = None
    """How often the claim is touched while the job uses the CPU; see `cpu.py`."""
    log_bytes_max: int = LOG_BYTES_MAX
    result_bytes_max: int = RESULT_BYTES_MAX


def _scope() -> list[str]:
    """Under a systemd unit, work leaves the unit's cgroup, so that it does not share its memory limit."""
    return _OWN_SCOPE if os.environ.get("RECONCILE_OWN_SCOPE") else []


class _Server:
    """A Python that forks a supervisor for each launch."""

    def __init__(self, program: tuple[str, ...], scope: Sequence[str] = ()) -> None:
        import subprocess

        self.process = subprocess.Popen(
            [*scope, sys.executable, "-X", "utf8", *program],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={} if program == _FOR_COMMANDS and not scope else None,
            start_new_session=True,
        )
        assert self.process.stdin
        assert self.process.stdout
        self._requests, self.bell = self.process.stdin, self.process.stdout
        self._unclaimed = 0

    def send(self, request: bytes) -> None:
        write_all(self._requests.fileno(), len(request).to_bytes(4) + request)
        self._unclaimed += 1

    @property
    def is_busy(self) -> bool:
        """On a machine that agents have loaded, starting Python and importing can take a long time."""
        return self.process.poll() is None and linux.process_fields(self.process.pid)[0] in (b"R", b"D")

    def serve_no_more(self) -> None:
        """Have the server exit, so that its bell closes when its last supervisor has gone."""
        self._requests.close()

    def hear(self) -> bytes:
        notes = self.bell.read(65536)
        self._unclaimed -= notes.count(b"c")
        if not notes:
            self.bell.close()
        return notes

    def await_claims(self) -> bool:
        """Returns whether every launch has its claim."""
        ends = time.monotonic() + _BUSY_WAIT_S
        while self._unclaimed > 0 and not self.bell.closed:
            if _ringing([self], _CLAIM_WAIT_S):
                self.hear()
            elif not self.is_busy or time.monotonic() > ends:
                break
        return self._unclaimed <= 0

    def close(self) -> None:
        self._requests.close()
        self.await_claims()
        self.bell.close()
        self.process.kill()
        self.process.wait()


def _ringing(servers: Iterable[_Server], timeout_s: float) -> list[_Server]:
    by_bell, listening = {server.bell.fileno(): server for server in servers if not server.bell.closed}, select.poll()
    for bell in by_bell:
        listening.register(bell, select.POLLIN)
    return [by_bell[bell] for bell, _ in listening.poll(timeout_s * 1000)]


class Launcher:
    def __init__(self) -> None:
        self._servers: dict[tuple[str, ...], _Server] = {}
        self._single_servers: list[_Server] = []
        """Each has served one command, in a systemd scope of its own."""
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
        fields |= {"limits": launch.limits and msgspec.structs.asdict(launch.limits), "has_own_cgroup": False}
        # When one process of a scope runs out of memory, systemd ends all of them. A lease needs its server to stay.
        if not (launch.order or launch.lease) and (scope := _scope()):
            properties = launch.limits.as_properties() if launch.limits else []
            self._single_servers.append(server := _Server(_FOR_COMMANDS, [*scope, *properties]))
            server.send(marshal.dumps(fields | {"has_own_cgroup": True}))
            server.serve_no_more()
        else:
            self._server_for(_FOR_OWN_JOBS if launch.order else _FOR_COMMANDS).send(marshal.dumps(fields))
        self._sent[path] = time.monotonic()
        for folder in launch.folders:
            with contextlib.suppress(OSError):  # The supervisor would, but it is waiting for its claim's sync.
                os.mkdir(folder)

    def get_ready(self, *, for_own_jobs: bool = False) -> None:
        """Start a server early, in a process that expects to need it and has other things to do meanwhile."""
        if for_own_jobs or not _scope():
            with contextlib.suppress(OSError):  # The first launch tries again, and reports it.
                self._server_for(_FOR_OWN_JOBS if for_own_jobs else _FOR_COMMANDS)

    def _server_for(self, program: tuple[str, ...]) -> _Server:
        if program in self._servers and self._servers[program].process.poll() is not None:
            self._servers.pop(program).close()
        if program not in self._servers:
            self._servers[program] = _Server(program, _scope())
        return self._servers[program]

    def wanted(self, path: Path) -> bool:
        """Whether the job is neither claimed nor on its way. Ask this before building a costly launch."""
        if os.path.exists(path):
            self._sent.pop(path, None)
            return False
        if path not in self._sent:
            return True
        waited_s, servers = time.monotonic() - self._sent[path], (*self._servers.values(), *self._single_servers)
        return waited_s >= _CLAIM_WAIT_S and (waited_s >= _BUSY_WAIT_S or not any(each.is_busy for each in servers))

    def wait(self, timeout_s: float) -> bool:
        """Sleep until one of our jobs ends, or the time is up. Returns whether one has ended."""
        deadline, ended = time.monotonic() + timeout_s, False
        servers = [*self._servers.values(), *self._single_servers]
        while not ended and (ringing := _ringing(servers, max(0, deadline - time.monotonic()))):
            ended = b"e" in b"".join(server.hear() for server in ringing)
        for server in [each for each in self._single_servers if each.bell.closed]:
            self._single_servers.remove(server)
            server.close()
        self._sent = {path: at for path, at in self._sent.items() if not os.path.exists(path)}
        return ended

    def close(self) -> None:
        """Return when every launch has its claim. The jobs go on."""
        while self._servers:
            self._servers.popitem()[1].close()
        while self._single_servers:
            self._single_servers.pop().close()
