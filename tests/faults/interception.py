"""Runs some work in a child, while looking at chosen system calls of every process under it, before they happen.

It uses seccomp's user notification, which all descendants inherit whatever their environment. So supervisors, jobs
and git itself are covered, and the product needs no fault points of its own.
"""

import contextlib
import ctypes
import fcntl
import multiprocessing
import os
import platform
import select
import struct
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

import pytest

_NUMBERS = {
    "x86_64": {"seccomp": 317, "write": 1, "fsync": 74, "fdatasync": 75, "syncfs": 306},
    "aarch64": {"seccomp": 277, "write": 64, "fsync": 82, "fdatasync": 83, "syncfs": 267},
}
SYNCS = ("fsync", "fdatasync", "syncfs")

_LOAD_NUMBER, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER, _CONTINUE = 38, 1, 8, 1
_RECEIVE, _SEND = 0xC0502100, 0xC0182101


@dataclass
class Call:
    name: str
    pid: int
    descriptor: str
    """A path that leads to the open file, even if that has no name any more."""
    path: str


def _install_filter(numbers, names):
    """It holds for the calling thread and what that starts. Returns the descriptor to listen on."""
    program = [(_LOAD_NUMBER, 0, 0, 0)]
    program += [(_JUMP_IF_EQUAL, len(names) - index, 0, numbers[name]) for index, name in enumerate(names)]
    program += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    libc = ctypes.CDLL(None)
    libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return libc.syscall(numbers["seccomp"], _SET_FILTER, _NEW_LISTENER, header)


def run_intercepted(work, names, on_call):
    """`on_call` may return an errno for the call to fail with. Returns when the last descendant has ended."""
    numbers = _NUMBERS.get(platform.machine()) or pytest.skip("no system call numbers for this processor")

    def start():
        listener = _install_filter(numbers, names)
        if listener >= 0:
            process.start()
        return listener

    process = multiprocessing.get_context("fork").Process(target=work)
    own_thread = ThreadPool(1)
    listener = own_thread.apply(start)
    own_thread.terminate()
    if listener < 0:
        pytest.skip("this kernel or container gives no seccomp listener")
    by_number = {number: name for name, number in numbers.items()}
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    try:
        while not any(events & select.POLLHUP for _, events in waiting.poll(20)):
            process.is_alive()  # Until it is reaped, it counts as a user of the filter.
            if any(events & select.POLLIN for _, events in waiting.poll(0)):
                _answer(listener, by_number, on_call)
    finally:
        os.close(listener)
        process.kill()
    process.join()
    return process.exitcode


def _answer(listener, by_number, on_call):
    notification = bytearray(80)
    try:
        fcntl.ioctl(listener, _RECEIVE, notification)
    except FileNotFoundError:
        return  # Its process was killed meanwhile.
    cookie, pid, _, number, _, _, first_argument = struct.unpack_from("QIIiIQQ", notification)
    descriptor, error = f"/proc/{pid}/fd/{first_argument}", None
    try:
        path = os.readlink(descriptor)
    except OSError:
        path = None
    if path:
        error = on_call(Call(by_number[number], pid, descriptor, path))
    with contextlib.suppress(FileNotFoundError):
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", cookie, 0, -(error or 0), 0 if error else _CONTINUE))
