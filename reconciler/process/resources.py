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

    def _walking(self) -> "Iterator[int]":
        """The size of each file in its folders that is new or changed. It follows no link."""
        ahead, linked = list(self._folders), set[int]()
        while ahead:
            try:
                with os.scandir(ahead.pop()) as entries:
                    for entry in entries:
                        status = entry.stat(follow_symlinks=False)
                        if stat.S_ISDIR(status.st_mode) and entry.path not in self._limits["skipped"]:
                            ahead.append(entry.path)
                        is_new = status.st_ctime >= self._began and status.st_ino not in linked
                        linked.update([status.st_ino] if status.st_nlink > 1 else [])
                        yield status.st_blocks * 512 if is_new else 0
            except OSError:
                continue  # It is being changed as we walk.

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
