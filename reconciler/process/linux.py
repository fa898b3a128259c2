"""Every call that only Linux has. A port to another system starts here.

The supervisor imports this, so it uses the standard library alone, and only its quick parts.
"""

import os
import resource
import signal
import stat
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import CDLL

_RLIMIT_LOCKS = 10  # Linux no longer enforces it, and every descendant inherits it, so it serves as a tag.
_PR_SET_CHILD_SUBREAPER = 36
_PF_EXITING = 4
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_PIDFD_OPEN, _PIDFD_SEND_SIGNAL = 434, 424  # Python has these only if it was built on a new enough system.
_loaded: "list[CDLL]" = []
_adopters: list[int] = []
"""The process that has called `adopt_descendants`. A job that it forks finds its supervisor here."""


def libc() -> "CDLL":
    """A process that forks calls this first, so that no child pays for loading it."""
    if not _loaded:
        import ctypes

        _loaded.append(ctypes.CDLL(None, use_errno=True))
        _ = _loaded[0].prctl, _loaded[0].syncfs
    return _loaded[0]


def _checked(answer: int, *name: str) -> int:
    if answer < 0:
        from ctypes import get_errno

        raise OSError(get_errno(), os.strerror(get_errno()), *name)
    return answer


def open_process(pid: int) -> int:
    """A descriptor that means this very process, and never a later owner of its pid. It needs Linux 5.3."""
    return _checked(libc().syscall(_PIDFD_OPEN, pid, 0))


def _send_signal(handle: int, number: int) -> None:
    _checked(libc().syscall(_PIDFD_SEND_SIGNAL, handle, number, None, 0))


def sync_filesystem(folder: "str | os.PathLike[str]") -> None:
    """One call in place of an fsync for each of many files."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _checked(libc().syncfs(descriptor), str(folder))
    finally:
        os.close(descriptor)


def sync_data(descriptor: int) -> None:
    """Like fsync, without the file's times."""
    os.fdatasync(descriptor)


def boot_time() -> float:
    """Unlike the monotonic clock, it goes on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def wait_for_signal(numbers: "set[signal.Signals]", timeout_s: float) -> int | None:
    received = signal.sigtimedwait(numbers, timeout_s)
    return received.si_signo if received else None


def process_exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def process_fields(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(4096).rpartition(b")")[2].split()


def start_time(pid: int) -> int:
    return int(process_fields(pid)[19])


def is_at_work(pid: int, started: int, boot: str) -> bool:
    """Whether that very process lives and has not begun to exit, so that it still holds its locks."""
    try:
        fields = process_fields(pid)
        return int(fields[19]) == started and not int(fields[6]) & _PF_EXITING and boot == boot_id()
    except (OSError, IndexError):
        return False


def lasting_name(folder: str) -> str:
    """A path that leads to the folder for as long as this process lives, wherever the folder is moved."""
    return f"/proc/self/fd/{os.open(folder, os.O_PATH | os.O_DIRECTORY)}"


def signal_descendants(tag: int, number: int, *, supervisor: int) -> int:
    """Signal each process that carries the tag, other than its supervisor. Returns how many there were."""
    found, own, needle = 0, supervisor == os.getpid(), b" %d " % tag
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal() and int(name) != supervisor):
        try:
            handle = open_process(pid)  # Taken first, so that the signal cannot reach a later owner of the pid.
        except OSError:
            continue
        try:
            with open(f"/proc/{pid}/limits", "rb") as file:
                tagged = needle in file.read()
            fields = process_fields(pid) if tagged or own else [b"Z"]
            if fields[0] != b"Z" and (tagged or int(fields[1]) == supervisor):
                _send_signal(handle, number)
                found += 1
        except OSError:
            continue
        finally:
            os.close(handle)
    return found


def signal_process(pid: int, started: int, boot: str, number: int) -> None:
    """Signal the process that began at that time of that boot, and never a later owner of its pid."""
    try:
        handle = open_process(pid)
        try:
            if (start_time(pid), boot_id()) == (started, boot):
                _send_signal(handle, number)
        finally:
            os.close(handle)
    except (ProcessLookupError, FileNotFoundError):
        return


def adopt_descendants() -> int:
    """Become the parent of every orphan below this process, and tag all of them. Returns the tag."""
    libc().prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _adopters.append(os.getpid())
    # A hard limit can only go down, so a job within a job takes a tag below its parent's.
    ceiling = resource.getrlimit(_RLIMIT_LOCKS)[1]
    tag = (ceiling if ceiling > 2**50 else 2**62) - 1 - int.from_bytes(os.urandom(6))
    resource.setrlimit(_RLIMIT_LOCKS, (tag, tag))
    return tag


def inherited_tag() -> int | None:
    """The tag of the job that this process belongs to, if it belongs to one."""
    limit = resource.getrlimit(_RLIMIT_LOCKS)[1]
    return limit if 2**50 < limit < 2**62 else None


class ProcessTree:
    """The processes below this one. After `adopt_descendants`, none is lost.

    Linux gives each process's parent, so finding children means reading every process of the machine. If each
    supervisor did that at each look, the cost would grow with the square of the jobs. But a process outside the tree
    can never enter it, so each of those is read only once.
    """

    def __init__(self, root: int | None = None) -> None:
        self._root = root
        """The process to look below, in place of this one."""
        self._outside: dict[int, int] = {}
        """By pid, the inode of its folder in /proc. A later owner of the pid has another."""

    def descendants(self) -> list[int]:
        """Those that live."""
        with os.scandir("/proc") as entries:
            listed = {int(entry.name): entry.inode() for entry in entries if entry.name.isdecimal()}
        outside = {pid for pid, inode in listed.items() if self._outside.get(pid) == inode}
        children = _by_parent(listed.keys() - outside)
        found = _take_below([self._root or os.getpid()], children)
        # One whose parent ended as we read belongs to neither side yet, and is read again at the next look.
        outside.update(_take_below([0, 1, *(outside & children.keys())], children))
        self._outside = {pid: listed[pid] for pid in outside}
        return found

    def cpu_seconds(self) -> float:
        """What they all have used. One that has ended is counted with whoever waited for it."""
        ticks = 0
        for pid in self.descendants():
            try:
                ticks += sum(map(int, process_fields(pid)[11:15]))
            except OSError:
                continue
        own = os.times()
        return ticks / os.sysconf("SC_CLK_TCK") + own.children_user + own.children_system


class Leftovers:
    """The processes that this job starts from now on. One that has left its parent is found below the supervisor."""

    def __init__(self) -> None:
        self._tree = ProcessTree(os.getppid() if os.getppid() in _adopters else None)
        self._earlier = self._of_the_job()

    def _of_the_job(self) -> set[tuple[int, int]]:
        """Each as its pid and the time of its start."""
        found: set[tuple[int, int]] = set()
        for pid in self._tree.descendants():
            try:
                found.add((pid, start_time(pid)))
            except (OSError, IndexError):
                continue
        return found

    def _living(self) -> set[tuple[int, int]]:
        # One look can miss a process whose parent ends just then.
        return self._of_the_job() - self._earlier or self._of_the_job() - self._earlier

    def outlast(self, seconds: float) -> bool:
        """Waits that long for all of them to end. Returns whether some have not."""
        until = time.monotonic() + seconds
        while (living := self._living()) and time.monotonic() < until:
            time.sleep(0.02)
        return bool(living)

    def close(self) -> None:
        """Kills them, and returns once they have ended."""
        while living := self._living():
            for pid, started in living:
                try:
                    signal_process(pid, started, boot_id(), signal.SIGKILL)
                except PermissionError:
                    self._earlier.add((pid, started))  # It belongs to another user.
            time.sleep(0.01)


def _by_parent(pids: set[int]) -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for pid in sorted(pids):
        try:
            fields = process_fields(pid)
            if fields[0] != b"Z" or int(fields[17]) > 1:  # A process whose first thread has ended looks dead.
                children.setdefault(int(fields[1]), []).append(pid)
        except (OSError, IndexError):
            continue
    return children


def _take_below(ancestors: list[int], children: dict[int, list[int]]) -> list[int]:
    """Parents come before their children. What is returned is removed from `children`."""
    found = [pid for ancestor in ancestors for pid in children.pop(ancestor, ())]
    for pid in found:
        found += children.pop(pid, ())
    return found


def memory_bytes(pid: int, *, exact: bool) -> int:
    """What the kernel could not take back from it. If `exact`, a shared page is divided among those who share it."""
    names = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:") if exact else (b"RssAnon:", b"RssShmem:", b"VmSwap:")
    try:
        with open(f"/proc/{pid}/{'smaps_rollup' if exact else 'status'}", "rb") as file:
            return 1024 * sum(int(line.split()[1]) for line in file if line.startswith(names))
    except OSError:
        return memory_bytes(pid, exact=False) if exact else 0


def files_being_written(pid: int) -> "list[tuple[str, os.stat_result]]":
    """The regular files that it has open for writing, deleted ones included."""
    found: list[tuple[str, os.stat_result]] = []
    try:
        for entry in list(os.scandir(f"/proc/{pid}/fd")):
            if entry.stat(follow_symlinks=False).st_mode & stat.S_IWUSR and entry.is_file():
                found.append((os.readlink(entry), entry.stat()))
    except OSError:
        pass  # It has ended, or closed the file.
    return found


def birth_time(path: str) -> float | None:
    """When the file was made, which no program can set. None where the file system or the C library does not say."""
    import ctypes
    import struct

    answer, statx = ctypes.create_string_buffer(256), getattr(libc(), "statx", None)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer):
        return None
    known, seconds, nanoseconds = struct.unpack_from("=I76xqI", answer)
    return seconds + nanoseconds / 1e9 if known & _STATX_BTIME else None


def private_tmp_bytes(pids: list[int]) -> dict[int, int]:
    """By device, what is in the /tmp and /dev/shm of the sandboxes that these processes are in."""
    used: dict[int, int] = {}
    for folder in ("/tmp", "/dev/shm"):
        for pid in pids:
            try:
                device = os.stat(path := f"/proc/{pid}/root{folder}").st_dev
                if device not in used and device != os.stat(folder).st_dev:
                    space = os.statvfs(path)
                    used[device] = (space.f_blocks - space.f_bfree) * space.f_frsize
                    break  # The outermost sandbox comes first.
            except OSError:
                continue
    return used


def own_cgroup() -> str | None:
    with open("/proc/self/cgroup") as file:
        return next((f"/sys/fs/cgroup{line[3:].strip()}" for line in file if line.startswith("0::")), None)


def bound_sockets() -> set[str]:
    """The paths of the Unix sockets of this network namespace."""
    with open("/proc/net/unix", "rb") as file:
        names = (line.rstrip(b"\n").split(None, 7)[7:] for line in file)
        return {os.fsdecode(name[0]) for name in names if name and name[0].startswith(b"/")}
