"""Runs one job to its end, whatever becomes of the reconciler.

The launcher starts one small Python, which imports only this, `linux.py` and the standard library. `serve` reads
launches from stdin and forks a supervisor for each, which is several times cheaper than starting a Python for each.
The engine's job server serves our own jobs in the same way, with a function in place of the command.

A job's file is its claim. The first line says who holds it, and the second, once there is one, how the job ended.
The supervisor holds a lock on the file for as long as it lives.
"""

import fcntl
import json
import marshal
import os
import signal
import stat
import sys
import time
import zlib

from reconciler.process import linux, presence
from reconciler.process.cpu import CpuWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from reconciler.process.resources import Watch

    Body = Callable[[], object]

CLAIMED, ENDED = b"c", b"e"
"""Written to stdout: once for each launch when its claim is settled, and again when its job has ended."""
LAST_END = "last-job-end"
"""This file in `state/` is touched when any job has ended, for the processes that did not launch it."""

_SIGNALS = {signal.SIGCHLD, signal.SIGTERM}
_LOG_CHECK_S = 1
_RESOURCES_CHECK_S = 0.2


def place_of(path: "str | os.PathLike[str]") -> int:
    """With its inode, this tells a claim from one that was moved, restored or copied."""
    return zlib.crc32(os.fsencode(path))


def claim(path: str, holder: "dict[str, Any]", ending: "dict[str, Any] | None" = None) -> int | None:
    """Publish a job's file, already locked, unless somebody else has. Returns its descriptor."""
    folder = os.path.dirname(path)
    draft = f"{folder}/.{os.getpid()}.draft"
    if os.path.lexists(draft):
        os.unlink(draft)  # Its maker died, and it may be another name of that one's claim.
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        identity = {"place": place_of(path), "inode": os.fstat(descriptor).st_ino}
        os.write(descriptor, json.dumps(holder | identity).encode())
        if ending is not None:
            record_ending(descriptor, ending)
        os.link(draft, path)
    except FileExistsError:
        os.close(descriptor)
        return None
    finally:
        os.unlink(draft)
    folder_descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(folder_descriptor)
    finally:
        os.close(folder_descriptor)
    return descriptor


def record_ending(descriptor: int, ending: "dict[str, Any]") -> None:
    line = b"\n%b\n" % json.dumps(ending).encode()
    while line:
        line = line[os.write(descriptor, line) :]
    linux.sync_data(descriptor)


def _spawn(launch: "dict[str, Any]", body: "Body | None", claim_descriptor: int) -> int:
    for folder in launch["folders"]:
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
    os.chdir(launch["cwd"])
    output = os.open(launch["stdout"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    errors = os.open(launch["stderr"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666) if launch["stderr"] else output
    streams = os.open(launch["stdin"] or os.devnull, os.O_RDONLY), output, errors
    if body:
        return os.fork() or _call(body, launch["env"], streams, claim_descriptor)
    os.putenv("PATH", launch["env"].get("PATH", os.defpath))
    command = launch["argv"][0], launch["argv"], launch["env"]
    options: dict[str, Any] = {
        "file_actions": [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(streams)],
        "setsigmask": (),
        "setsigdef": (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP),
    }
    try:
        return os.posix_spawnp(*command, setsid=True, **options)
    except NotImplementedError:
        # Some builds of Python lack it. Our own session has no terminal either, so a process group does as well.
        return os.posix_spawnp(*command, setpgroup=0, **options)


def _state_folder(launch: "dict[str, Any]") -> str:
    return os.path.dirname(os.path.dirname(launch["path"]))


def _following_moves(launch: "dict[str, Any]") -> "dict[str, Any]":
    """The launch, with names for its files that still hold if somebody moves the workspace while the job runs."""
    state = _state_folder(launch)
    try:
        lasting = linux.lasting_name(state)
    except OSError:
        return launch
    names = (name for name in ("path", "stdout", "stderr", "result") if (launch[name] or "").startswith(f"{state}/"))
    return launch | {name: lasting + launch[name].removeprefix(state) for name in names}


def _call(body: "Body", env: "dict[str, str]", streams: "tuple[int, ...]", claim_descriptor: int) -> int:
    """In a fork, set up as a spawned command would be. It never returns."""
    try:
        os.close(claim_descriptor)  # The lock must tell of the supervisor alone.
        os.setsid()
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        os.environ.clear()
        os.environ.update(env)
        body()
        os._exit(0)
    except BaseException as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
    finally:
        os._exit(1)


def _reap(child: int, ending: "dict[str, Any]") -> bool:
    """Collect every child that has exited. Returns whether any is left."""
    try:
        while (exited := os.waitpid(-1, os.WNOHANG))[0]:
            if exited[0] == child:
                ending["code"] = os.waitstatus_to_exitcode(exited[1])
    except ChildProcessError:
        return False
    return True


def _log_bytes(launch: "dict[str, Any]") -> int:
    return sum(os.path.getsize(path) for path in (launch["stdout"], launch["stderr"]) if path and os.path.exists(path))


def _lease_lapsed(launch: "dict[str, Any]") -> bool:
    if not launch["lease"]:
        return False
    try:
        lapses_at = os.stat(launch["lease"]).st_mtime
    except OSError:
        return True
    # The process that forked us lives exactly as long as whoever asked for the launch.
    return os.getppid() != launch["parent"] or linux.boot_time() >= lapses_at


def _watch_over(launch: "dict[str, Any]") -> "Watch | None":
    if not launch["limits"]:
        return None
    from reconciler.process.resources import Watch

    return Watch(launch["limits"], linux.own_cgroup() if launch["has_own_cgroup"] else None)


def _warn(child: int, tag: int, wait_s: float, ending: "dict[str, Any]") -> None:
    """Give the command time to wind down the programs that it has started, before they are all asked to stop."""
    linux.signal_descendants(tag, signal.SIGWINCH, supervisor=os.getpid())
    until = time.monotonic() + wait_s
    while _reap(child, ending) and "code" not in ending and (left := until - time.monotonic()) > 0:
        linux.wait_for_signal(_SIGNALS, left)


def _await(
    child: int, tag: int, launch: "dict[str, Any]", ending: "dict[str, Any]", watch: "Watch | None", cpu: CpuWatch
) -> None:
    # The monotonic clock stands still while the machine sleeps, and ignores a jump in the time of day.
    deadline, asked = time.monotonic() + launch["timeout_s"], False
    while _reap(child, ending) and "code" not in ending:
        left = deadline - time.monotonic()
        cpu.look()
        if _log_bytes(launch) > launch["log_bytes_max"]:
            ending["limit"] = "log"
            break
        if watch and (excess := watch.excess()):
            ending["limit"], ending["excess"], asked = *excess, False
            break
        if left <= 0 and asked:
            break
        wait_s = min(left, _RESOURCES_CHECK_S if watch else _LOG_CHECK_S)
        received = linux.wait_for_signal(_SIGNALS, wait_s) if left > 0 else None
        if not asked and (left <= 0 or received == signal.SIGTERM or _lease_lapsed(launch)):
            ending["limit"] = "timeout" if left <= 0 else "stopped"
            deadline, asked = time.monotonic() + launch["grace_s"], True
            if launch["warns"]:
                _warn(child, tag, launch["grace_s"] / 2, ending)
            linux.signal_descendants(tag, signal.SIGTERM, supervisor=os.getpid())
    while _reap(child, ending):
        # A shell often goes first, while the program under it is still saving its work.
        if not asked or time.monotonic() >= deadline:
            killed = linux.signal_descendants(tag, signal.SIGKILL, supervisor=os.getpid())
            if not killed and _reap(child, ending) and "code" in ending:
                return  # What is left belongs to another user.
        linux.wait_for_signal(_SIGNALS, 0.02)


def _read_result(path: str, limit: int) -> str | None:
    """Copied into the exit record, so that one sync makes both durable. Latin-1 carries any bytes."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    except OSError:
        return "(not a regular file)"
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        return "(not a regular file)"
    return os.read(descriptor, limit + 1).decode("latin-1")


def _sync_files(launch: "dict[str, Any]", ending: "dict[str, Any]") -> None:
    # An agent may have closed its own folder. What is in it is still its work.
    own = "." if os.access(".", os.R_OK | os.X_OK) else os.path.dirname(launch["cwd"])
    try:
        for folder in {os.stat(name).st_dev: name for name in (own, os.path.dirname(launch["stdout"]))}.values():
            linux.sync_filesystem(folder)
    except OSError:
        ending["error"] = "its files could not be written to the disk"


def _is_in_place(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False


def _restored_claim(path: str, holder: "dict[str, Any]") -> int | None:
    """If a backup has put a copy of our claim in its place, that is where the end will be looked for."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        return descriptor if b" %d," % holder["tag"] in os.read(descriptor, 4096) else None
    except OSError:
        return None


def _ring(note: bytes) -> None:
    try:  # noqa: SIM105 - contextlib is slow to import
        os.write(1, note)
    except OSError:
        pass  # Nobody listens any more.


def _touch(path: str) -> None:
    try:  # noqa: SIM105 - contextlib is slow to import
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666))
    except OSError:
        pass  # Whoever waits also looks by itself, only later.


def _get_ready(boot: str) -> "dict[str, Any]":
    """All that needs no launch. Returns who this supervisor is."""
    os.dup2(2, 0)
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    tag, pid = linux.adopt_descendants(), os.getpid()
    return {"pid": pid, "start": linux.start_time(pid), "boot": boot, "tag": tag}


def _supervise(launch: "dict[str, Any]", body: "Body | None", holder: "dict[str, Any]") -> None:
    tag, began = holder["tag"], time.monotonic()
    try:
        descriptor = claim(launch["path"], holder | {"uptime": began})
    finally:
        _ring(CLAIMED)
    if descriptor is None:
        return
    ending: dict[str, Any] = {}
    announced = successor = None
    try:
        watch, lasting = _watch_over(launch), _following_moves(launch)
        if launch["presence"] and (announced := presence.announce(*launch["presence"])) is None:
            ending["copied"] = True
            raise RuntimeError("another attempt at its task is at work")
        child = _spawn(launch, body, descriptor)
    # Whatever it is, dying of it would look like a kill, and the job would be tried for ever.
    except Exception as error:
        ending["error"] = f"it could not be started: {error}"
    else:
        given, launch = launch, lasting
        _await(child, tag, launch, ending, watch, CpuWatch(descriptor, launch["cpu_check_s"]))
        # It may have ended between two looks, or the kernel may have ended it.
        if watch and "excess" not in ending and (excess := watch.excess(ended=True)):
            ending["limit"], ending["excess"] = excess
        if not _is_in_place(given["path"], descriptor):
            ending["moved"] = True
            if (successor := _restored_claim(given["path"], holder)) is not None:
                launch = given
        if launch["syncs"]:
            _sync_files(launch, ending)
    ending["ran_s"] = time.monotonic() - began
    ending["result"] = _read_result(launch["result"], launch["result_bytes_max"]) if launch["result"] else None
    if announced is not None:
        os.close(announced)  # Once the end is on record, the next attempt may start.
    while True:
        try:
            record_ending(successor or descriptor, ending)
            break
        except OSError:
            # On a full disk, giving up would make finished work look dead.
            time.sleep(1)
            os.stat(launch["path"])
    os.close(descriptor)
    _touch(f"{_state_folder(launch)}/{LAST_END}")
    _ring(ENDED)


def _fork_supervisor(launch: "dict[str, Any]", body: "Body | None", boot: str) -> None:
    server = os.getpid()
    if os.fork() == 0:
        try:
            _supervise(launch | {"parent": server}, body, _get_ready(boot))
        finally:
            os._exit(0)


def _read(size: int) -> bytes:
    """From stdin, with no buffer that a child would inherit. Nothing, if it ends first."""
    data = b""
    while len(data) < size and (more := os.read(0, size - len(data))):
        data += more
    return data if len(data) == size else b""


def serve(body_of: "Callable[[dict[str, Any]], Body] | None" = None) -> None:
    """Fork a supervisor for each launch that arrives on stdin."""
    linux.libc()
    boot = linux.boot_id()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.set_blocking(1, False)
    while request := _read(int.from_bytes(_read(4))):
        launch = marshal.loads(request)
        _fork_supervisor(launch, body_of(launch) if body_of else None, boot)
