"""Starts a repository's services, runs commands beside them, and stops them.

    host.py turn LOCK SECONDS COMMAND...    waits for the lock, outside the sandbox, and becomes the command
    host.py run COMMAND...                  runs an attempt's command, and ends as it does
    host.py serve                           runs the commands that arrive on stdin, which is a socket

The sandbox may show nothing else of our package, so this imports only the standard library.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

PLAN_VARIABLE = "RECONCILE_SERVICE_PLAN"
"""Holds what to start, as JSON. Variables often have a password in them, and any user can read a command line."""
FOLDER_VARIABLE = "RECONCILE_SERVICES"
"""Tells the commands where each service's log is."""
SHELL_NAME = "beside-services"
"""The shell that starts a command complains under this name."""
NOT_STARTED = 125

_STOP_WITHIN_S = 5
_LOG_BYTES_SHOWN = 8000
_LINES_QUOTED = 3
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000


class NotStarted(Exception):
    """Its text is the last line that is printed, and the reason that a person is given."""


def _spawn(argv: Sequence[str], env: dict[str, str], **options: Any) -> "subprocess.Popen[Any]":
    """The lock's descriptor is passed on, so that the turn lasts until the last process has gone."""
    return subprocess.Popen(["/bin/sh", "-c", 'exec "$@"', SHELL_NAME, *argv], env=env, close_fds=False, **options)


def _rest(seconds: float) -> None:
    """Wait a little. An attempt that waits for its services has not stalled."""
    if heartbeat := os.environ.get("RECONCILE_HEARTBEAT"):
        with contextlib.suppress(OSError):
            Path(heartbeat).touch()
    time.sleep(seconds)


def _leave_the_network() -> None:
    import ctypes

    if ctypes.CDLL(None).unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
        os._exit(1)


class Service:
    def __init__(self, name: str, settings: dict[str, Any], folder: Path, env: dict[str, str]) -> None:
        self.name, self._settings, self._log = name, settings, folder / f"{name}.log"
        (folder / name).mkdir()
        self._env = env | {"TMPDIR": str(folder / name)}
        self._process: subprocess.Popen[bytes] | None = None
        self._last_answer = ""

    def start(self) -> None:
        """Returns once it is ready. A command that exits 0 may have left a daemon, so the wait goes on."""
        limit_s: float = self._settings["ready_seconds"]
        began = time.monotonic()
        # The tests would otherwise use, and perhaps empty, a database of the operator's that has the same port.
        if self._is_ready(limit_s) and not self._is_ready(limit_s, preexec_fn=_leave_the_network):
            raise self.failure("another program already answers its `ready` command; give the service another port")
        with open(self._log, "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = _spawn(self._settings["command"], self._env, start_new_session=True, **streams)
        while True:
            _rest(min(1, 0.05 + (time.monotonic() - began) / 10))
            is_ready = self._is_ready(max(1, began + limit_s - time.monotonic()))
            if ending := self.ending:
                raise self.failure(ending)
            if is_ready:
                return
            if time.monotonic() - began > limit_s:
                raise self.failure(f"it was not ready after {limit_s:g} s (ready_seconds)", self._last_answer)

    def _is_ready(self, within_s: float, **options: Any) -> bool:
        with tempfile.TemporaryFile(dir=self._log.parent) as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            asking = _spawn(self._settings["ready"], self._env, start_new_session=True, **streams, **options)
            try:
                asking.wait(within_s)
            except subprocess.TimeoutExpired:
                _signal_group(asking, signal.SIGKILL)
            output.seek(0)
            said = output.read(_LOG_BYTES_SHOWN).decode(errors="replace").strip()
        self._last_answer = said and f"`ready` said: {said.splitlines()[-1]}"
        return asking.wait() == 0

    @property
    def ending(self) -> str | None:
        """How it has failed, if it has."""
        code = self._process and self._process.poll()
        return None if not code else f"it exited {code}" if code > 0 else f"it was ended by signal {-code}"

    def show_log(self) -> list[str]:
        """Print the end of its log, and give those lines."""
        text = ""
        with contextlib.suppress(OSError), open(self._log, "rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _LOG_BYTES_SHOWN))
            text = log.read(_LOG_BYTES_SHOWN).decode(errors="replace").strip()
        if text:
            print(f"# The log of service {self.name}\n{text}", file=sys.stderr, flush=True)
        return [line.strip()[:200] for line in text.splitlines() if line.strip()]

    def failure(self, why: str, *more: str) -> NotStarted:
        quoted = " / ".join(filter(None, (*self.show_log()[-_LINES_QUOTED:], *more)))
        return NotStarted(f"service {self.name} did not start, since {why}" + (f": {quoted}" if quoted else ""))

    def stop(self) -> None:
        """Ask first, so that it can free what a kill would leave, such as shared memory or a container."""
        if self._process:
            _signal_group(self._process, signal.SIGTERM)
            until = time.monotonic() + _STOP_WITHIN_S
            while (self._process.poll() is None or _signal_group(self._process, 0)) and time.monotonic() < until:
                time.sleep(0.02)
            _signal_group(self._process, signal.SIGKILL)


def _signal_group(leader: "subprocess.Popen[bytes]", number: int) -> bool:
    """Returns whether any process was left in it."""
    try:
        os.killpg(leader.pid, number)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _running(plan: dict[str, Any]) -> Generator[tuple[list[Service], dict[str, str]]]:
    """The services, each started once the one before it is ready, and the variables for whatever uses them."""
    with contextlib.ExitStack() as stack:
        folder = tempfile.mkdtemp(prefix="services-", dir=plan["folder"])
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        env = {**os.environ, FOLDER_VARIABLE: folder}
        for settings in plan["services"].values():
            env |= settings.get("variables") or {}
        services = [Service(name, settings, Path(folder), env) for name, settings in plan["services"].items()]
        for service in services:
            stack.callback(service.stop)
            try:
                service.start()
            except KeyboardInterrupt:
                raise service.failure("it was stopped before it was ready") from None
            except NotStarted as failure:
                if not plan["optional"]:
                    raise
                with open(f"{folder}/{service.name}.log", "a") as log:
                    print(failure, file=log)
        # From here on, a stop reaches the command too, and we go when it has gone.
        signal.signal(signal.SIGTERM, lambda _number, _frame: None)
        yield services, env


def _run(plan: dict[str, Any], argv: Sequence[str]) -> int:
    with _running(plan) as (_, env):
        os.unlink(plan["marker"])
        code = _spawn(argv, env).wait()
    return code if code >= 0 else 128 - code


def _serve(plan: dict[str, Any]) -> int:
    """Each request is a line of JSON, and each answer an exit code. The first answer says that all is ready."""
    with socket.socket(fileno=os.dup(0)) as channel, _running(plan) as (services, env):
        channel.sendall(b"0\n")
        for request in map(json.loads, channel.makefile("rb")):
            options = {"stdin": subprocess.DEVNULL, "start_new_session": True}
            code = _spawn(request["argv"], env | request["variables"], **options).wait()
            for service in services:
                if code and (ending := service.ending):
                    service.show_log()
                    print(f"Service {service.name} was no longer running: {ending}", file=sys.stderr, flush=True)
            channel.sendall(b"%d\n" % code)
    return 0


def _take_turn(plan: dict[str, Any], lock: str, patience_s: float, argv: list[str]) -> int:
    descriptor, until = os.open(lock, os.O_RDONLY | os.O_CREAT, 0o600), time.monotonic() + patience_s
    os.set_inheritable(descriptor, True)
    has_said = bool(plan["marker"])  # An agent's stderr must hold only what says why it failed.
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        if time.monotonic() > until:
            raise NotStarted("the services did not start, since another attempt or check still has its turn with them")
        if not has_said:
            print("# Waits for its turn with the services, since the network is shared", file=sys.stderr, flush=True)
        has_said = True
        _rest(0.05)
    if plan["folder"]:  # Whatever is in there was left by a kill.
        shutil.rmtree(plan["folder"], ignore_errors=True)
        os.makedirs(plan["folder"], exist_ok=True)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(argv[0], argv)


def main(mode: str, *words: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    plan = json.loads(os.environ[PLAN_VARIABLE] if mode == "turn" else os.environ.pop(PLAN_VARIABLE))
    try:
        if mode != "turn" and plan["marker"]:
            Path(plan["marker"]).touch()
        if mode == "turn":
            return _take_turn(plan, words[0], float(words[1]), list(words[2:]))
        return _run(plan, words) if mode == "run" else _serve(plan)
    except (NotStarted, KeyboardInterrupt) as failure:
        if plan["marker"]:
            Path(plan["marker"]).touch()
        print(str(failure) or "the services were stopped before they had started", file=sys.stderr, flush=True)
        return NOT_STARTED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
