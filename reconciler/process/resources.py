"""Watches what a job uses of memory, processes and disk, for its supervisor.

A job that has a cgroup of its own has the kernel hold it to its memory, and to a ceiling on threads that stops a fork
bomb. The watch then only reads whether that has happened. Anywhere else it adds up the job's processes a few times a
second, so a job can be past a limit for a moment. No cgroup counts files, so disk is always watched.

Like the supervisor, this uses the standard library alone.
"""

import os
import stat
import time

from reconciler.process import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_REST_S = 0.1  # The supervisor asks whenever a child ends, and that can be very often.
_MEGABYTE = 1024 * 1024
_WALK_FOR_S = 0.01  # In each look, so that a large clone neither takes a processor nor delays a stop.
_FILE_CLOCK_LAG_S = 0.02  # Files are stamped by a coarser clock than ours.


class Watch:
    """`limits` has the fields of `launcher.Limits`. Make it before the command starts."""

    def __init__(self, limits: "dict[str, Any]", cgroup: str | None = None) -> None:
        self._limits, self._cgroup = limits, cgroup
        self._began = time.time() - _FILE_CLOCK_LAG_S
        self._folders = [os.path.realpath(folder) for folder in limits["folders"]]
        files = self._files() if limits["disk_mb"] else ()
        self._before = {(each.st_dev, each.st_ino): (each.st_size, each.st_blocks) for _, each in files}
        """The size and the blocks of each file that was there at the start."""
        self._walk = self._walking()
        self._walked = self._in_folders = 0
        self._elsewhere: dict[tuple[int, int], tuple[str, int, int]] = {}
        """Files that it has had open for writing: the path, and the bytes when first and last seen."""
        self._next_look = 0.0
        self._tree = linux.ProcessTree()

    def excess(self, *, ended: bool = False) -> "tuple[str, str] | None":
        """The limit that it is past, and the same in words."""
        if not ended and time.monotonic() < self._next_look:
            return None
        self._next_look = time.monotonic() + _REST_S
        pids = [] if ended else self._tree.descendants()
        memory_mb, processes, disk_mb = (self._limits[name] for name in ("memory_mb", "processes", "disk_mb"))
        if processes and (len(pids) - self._limits["own_processes"] > processes or self._events("pids", "max")):
            return "processes", f"it ran more than {processes:,} processes at once (resources.processes)"
        if disk_mb and self._written(pids, disk_mb * _MEGABYTE, ended) > disk_mb * _MEGABYTE:
            return "disk", f"it wrote more than {disk_mb:,} MB of files (resources.disk_mb)"
        if memory_mb and self._is_past_memory(pids, memory_mb * _MEGABYTE):
            return "memory", f"it used more than {memory_mb:,} MB of memory (resources.memory_mb)"
        return None

    def _cgroup_file(self, name: str) -> list[str]:
        try:
            with open(f"{self._cgroup}/{name}") as file:
                return file.read().split()
        except OSError:
            return []  # That controller is not delegated to this user.

    def _events(self, controller: str, name: str) -> int:
        words = self._cgroup_file(f"{controller}.events") if self._cgroup else []
        return int(words[words.index(name) + 1]) if name in words else 0

    def _is_past_memory(self, pids: list[int], limit: int) -> bool:
        if self._cgroup and self._cgroup_file("memory.max") not in ([], ["max"]):
            return self._events("memory", "oom_kill") > 0
        # A sandbox's /tmp is in memory. It is not added to the rest, which counts the files that are mapped.
        if sum(linux.private_tmp_bytes(pids).values()) > limit:
            return True
        # The quick figure counts a page once for each process that shares it, so the slow one has the last word.
        return all(sum(linux.memory_bytes(pid, exact=exact) for pid in pids) > limit for exact in (False, True))

    def _written(self, pids: list[int], limit: int, ended: bool) -> int:
        if ended:
            self._walk, self._walked = self._walking(), 0
        until = time.monotonic() + _WALK_FOR_S
        for size in self._walk:
            self._walked += size
            if self._walked > limit or (not ended and time.monotonic() > until):
                break
        else:
            self._walk, self._in_folders, self._walked = self._walking(), self._walked, 0
        private = linux.private_tmp_bytes(pids)
        return max(self._in_folders, self._walked) + sum(private.values()) + self._written_elsewhere(pids, private)

    def _files(self) -> "Iterator[tuple[str, os.stat_result]]":
        """All that is in its folders. It follows no link."""
        ahead = list(self._folders)
        while ahead:
            try:
                with os.scandir(ahead.pop()) as entries:
                    for entry in entries:
                        status = entry.stat(follow_symlinks=False)
                        if stat.S_ISDIR(status.st_mode) and entry.path not in self._limits["skipped"]:
                            ahead.append(entry.path)
                        yield entry.path, status
            except OSError:
                continue  # It is being changed as we walk.

    def _walking(self) -> "Iterator[int]":
        """The bytes that the job has written to each file in its folders. A file with several names counts once."""
        linked = set[tuple[int, int]]()
        for path, status in self._files():
            key = status.st_dev, status.st_ino
            yield 0 if key in linked else self._new_blocks(path, status) * 512
            linked.update([key] if status.st_nlink > 1 else [])

    def _new_blocks(self, path: str, status: os.stat_result) -> int:
        """Neither time says that a file was written: `chmod` and `ln` renew its ctime, and anybody sets its mtime."""
        if status.st_ctime < self._began:
            return 0
        size, blocks = self._before.get((status.st_dev, status.st_ino), (None, 0))
        if size == status.st_size:
            return max(0, status.st_blocks - blocks)
        born = linux.birth_time(path) if size is None and status.st_mtime < self._began else None
        was_linked_in = born is not None and born < self._began
        return 0 if was_linked_in else status.st_blocks

    def _written_elsewhere(self, pids: list[int], counted_devices: "dict[int, int]") -> int:
        """Other folders are shared with other jobs, so only the growth of what this one holds open is its own."""
        known, within = self._elsewhere, tuple(f"{folder}/" for folder in self._folders)
        for key, (path, first, _) in list(known.items()):
            try:
                known[key] = path, first, os.stat(path).st_blocks * 512
            except OSError:
                del known[key]
        for pid in pids:
            for path, status in linux.files_being_written(pid):
                if status.st_dev not in counted_devices and not (status.st_nlink and path.startswith(within)):
                    key, size = (status.st_dev, status.st_ino), status.st_blocks * 512
                    known[key] = path, known[key][1] if key in known else size if status.st_nlink else 0, size
        return sum(max(0, last - first) for _, first, last in known.values())
