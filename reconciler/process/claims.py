"""Looks at a job's file, and ends the job."""

import contextlib
import fcntl
import os
import signal
from pathlib import Path
from typing import Literal

import msgspec

from reconciler.durable import make_folder
from reconciler.process import linux, supervisor


class Holder(msgspec.Struct, frozen=True):
    pid: int
    start: int
    boot: str
    tag: int
    uptime: float
    place: int | None = None
    inode: int | None = None


class Ending(msgspec.Struct, frozen=True):
    ran_s: float
    code: int | None = None
    """The exit code, or minus the signal."""
    limit: Literal["timeout", "log", "stopped", "memory", "processes", "disk"] | None = None
    excess: str | None = None
    """Which of its resources it has overdrawn, in words."""
    error: str | None = None
    """Why the command could not be started, or its files could not be saved."""
    lost: bool = False
    """Whether the record was written for a job that had no supervisor."""
    moved: bool = False
    """The workspace was moved or restored meanwhile, so the paths that the command was given may have led nowhere."""
    copied: bool = False
    """Another file is the real claim, and only that will say how the job ends. Its processes are not ours to end."""
    result: str | None = None

    @property
    def result_bytes(self) -> bytes | None:
        return None if self.result is None else self.result.encode("latin-1")


class Status(msgspec.Struct, frozen=True):
    phase: Literal["absent", "running", "lost", "ended"]
    holder: Holder | None = None
    ending: Ending | None = None


def probe(path: Path) -> Status:
    try:
        file = open(path, "rb", buffering=0)  # noqa: SIM115 - closed below
    except FileNotFoundError:
        return Status("absent")
    with file:
        # The lock comes first. In the other order, a job that ends in between would look dead.
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            supervised = False
        except BlockingIOError:
            supervised = True
        lines = file.readall().rstrip(b"\n").split(b"\n")
        inode = None if supervised or len(lines) > 1 else os.fstat(file.fileno()).st_ino
    holder = ending = None
    with contextlib.suppress(msgspec.DecodeError):  # A power cut can tear either line.
        holder = msgspec.json.decode(lines[0], type=Holder)
    if supervised:
        return Status("running", holder)
    with contextlib.suppress(msgspec.DecodeError):
        ending = msgspec.json.decode(lines[-1], type=Ending)
    if ending is None and holder:
        in_place = holder.place == supervisor.place_of(path)
        if linux.is_at_work(holder.pid, holder.start, holder.boot):
            if in_place:  # It was restored from a backup, and the supervisor will write the end here.
                return Status("running", holder)
            ending = Ending(ran_s=0, lost=True, copied=True)
        elif in_place and inode and holder.inode != inode and path.stat().st_size > len(lines[0]) + 1:
            return probe(path)  # Such a claim has no lock, and its supervisor has ended since we read it.
        elif not in_place and inode and holder.inode not in (None, inode):
            ending = Ending(ran_s=0, lost=True, copied=True)
    return Status("ended" if ending else "lost", holder, ending)


def ask_to_stop(path: Path) -> None:
    status = _take_if_unclaimed(path)
    if status.holder and status.phase == "running":
        _signal_supervisor(status.holder, signal.SIGTERM)
    elif status.holder and status.phase == "lost" and status.holder.boot == linux.boot_id():
        linux.signal_descendants(status.holder.tag, signal.SIGTERM, supervisor=0)


def kill(path: Path) -> None:
    """One round of ending everything that the job started. Call it until the job has ended."""
    status = _take_if_unclaimed(path)
    holder = status.holder
    if status.phase == "running" and holder:
        linux.signal_descendants(holder.tag, signal.SIGKILL, supervisor=holder.pid)
        _signal_supervisor(holder, signal.SIGCONT)
    elif status.phase == "lost":
        same_boot = holder and holder.boot == linux.boot_id()
        if not (holder and same_boot and linux.signal_descendants(holder.tag, signal.SIGKILL, supervisor=0)):
            with open(path, "ab") as file:
                supervisor.record_ending(file.fileno(), {"ran_s": 0, "lost": True})


def _take_if_unclaimed(path: Path) -> Status:
    """Taking the claim ourselves makes sure that a launch still on its way runs nothing."""
    if not path.exists():
        make_folder(path.parent)
        descriptor = supervisor.claim(str(path), {}, {"ran_s": 0, "lost": True})
        if descriptor is not None:
            os.close(descriptor)
    return probe(path)


def _signal_supervisor(holder: Holder, number: int) -> None:
    linux.signal_process(holder.pid, holder.start, holder.boot, number)
