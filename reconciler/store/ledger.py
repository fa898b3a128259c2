"""The newest segment of the ledger: the commit point.

A commit is one line with a checksum, appended and synced. A crash can tear only the last line, which was never
answered, so that is cut off; damage anywhere else stops all work. A segment opens with every live record, so a process
reads only the newest one, however long the history is.
"""

import contextlib
import os
from collections.abc import Iterator

from reconciler import durable
from reconciler.core.record import FORMAT
from reconciler.errors import Halted
from reconciler.process import linux, presence
from reconciler.store.entries import Entry, decode_entry, encode_entry, is_whole
from reconciler.store.layout import Layout
from reconciler.store.witness import Witness

SEGMENT_BYTES = 1024 * 1024
"""Every tick reads the newest segment. It is closed at this size, beyond three times what a new one would open with."""
_IDLE_SHARE = 0.25
"""A process that has had nothing to commit has the time to close it sooner."""
_OTHER_STATE = "although there is other state. Restore it from a backup, or move state/ away to start afresh"


class Ledger:
    """Follows the file from where it last read. Only the holder of the writer lock may call what writes."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._descriptor: int | None = None
        self._writable = self._has_appended = self._has_read = False
        self._acted_on = 0
        """The last commit that this process has seen under the lock. No writer ever takes such a one back."""
        self._forget()

    def _forget(self) -> None:
        self.last_commit = 0
        self.format = FORMAT
        """The format of this segment. All lines of one have the same."""
        self.follows_another = False
        self._first_seq = 0
        self._read_to = 0
        self._synced_to = 0
        self._lines = 0
        self._bytes_per_record = 0

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._writable = None, False
        self._forget()

    def reopen_if_replaced(self) -> bool:
        """Whether reading starts again from the top, because this is another file, or a shorter one."""
        try:
            status = os.stat(self._layout.ledger)
        except FileNotFoundError:
            # Another process may have made the first ledger, and begun work, since we looked.
            if (loss := self._loss()) and not os.path.exists(self._layout.ledger):
                raise Halted(f"{self._layout.ledger} {loss}") from None
            self.close()
            return True
        # `cp` empties a file before it writes it, and so may a crash of the file system.
        if not status.st_size and self._has_other_state() and not os.path.getsize(self._layout.ledger):
            raise Halted(f"{self._layout.ledger} is empty, {_OTHER_STATE}")
        same = self._descriptor is not None and os.path.samestat(status, os.fstat(self._descriptor))
        if same and status.st_size >= self._read_to:
            return False
        self.close()
        self._descriptor = os.open(self._layout.ledger, os.O_RDONLY)
        return True

    def _has_other_state(self) -> bool:
        return any(map(os.path.isdir, (self._layout.segments, self._layout.state / "workspace")))

    def _loss(self) -> str | None:
        """Why a workspace without a ledger must not be taken for a new one."""
        layout = self._layout
        if self._has_other_state():
            return f"is missing, {_OTHER_STATE}"
        if not os.path.isdir(layout.root):
            return "has vanished with its workspace. If that was moved, run this again in its new place"
        if os.path.lexists(Witness(layout).path) or presence.supervisor_at_work(layout.root) is not None:
            return (
                "has vanished while work was under way, so nothing is started or landed. Restore state/ from a backup, "
                "or run `reconcile start-over`, which stops the agents that are left and keeps their files"
            )
        if self._has_read:
            return "has vanished while it was in use. Restore state/ from a backup, or run this again to start afresh"
        return None

    def _unread(self) -> bytes:
        if self._descriptor is None:
            return b""
        return os.pread(self._descriptor, max(0, os.fstat(self._descriptor).st_size - self._read_to), self._read_to)

    def read_new(self) -> Iterator[Entry]:
        """The entries since the last read. A torn last line is left; damage anywhere else is an error."""
        *lines, unfinished = self._unread().split(b"\n")
        for index, line in enumerate(lines):
            whole = is_whole(line)
            if not whole and index == len(lines) - 1 and not unfinished and not self._holds_more_than_one(line):
                return
            entry = decode_entry(line, self._layout.settings) if whole else None
            if entry is None or not (entry.commit == self.last_commit + 1 or (entry.opening and not self._lines)):
                raise Halted(
                    f"{self._layout.ledger}:{self._lines + 1}: the ledger is damaged here, so nothing was done. "
                    "Restore the file from a backup"
                )
            self._advance(entry, len(line) + 1)
            yield entry

    def _holds_more_than_one(self, line: bytes) -> bool:
        """A crash tears only the line being appended: never an opening line, and never two lines."""
        return b'"opening":true' in line[:100] or line.count(b',"crc":"') > 1

    def _advance(self, entry: Entry, size: int) -> None:
        if not self._lines:
            self.format, self.follows_another = entry.format, entry.opening
            self._first_seq, self._bytes_per_record = entry.commit, size // max(1, len(entry.records))
        self.last_commit = entry.commit
        self._read_to += size
        self._lines += 1
        self._has_read = True

    def _for_writing(self) -> int:
        if self._descriptor is None or not self._writable:
            descriptor = os.open(self._layout.ledger, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
            if self._descriptor is not None:
                os.close(self._descriptor)
            self._descriptor, self._writable = descriptor, True
            # Whoever made or replaced the file may have died before syncing its name.
            durable.sync_folder(self._layout.state)
            durable.sync_folder(self._layout.root)
        return self._descriptor

    def mend(self) -> None:
        """Cut off a torn last line, and make what was read durable before anything is done because of it."""
        acted_on, self._acted_on = self._acted_on, self.last_commit
        if self.last_commit < acted_on:
            # The rest of the backup may still be on its way, and what this process remembers is of a lost future.
            raise Halted(
                f"{self._layout.ledger} went back from commit {acted_on} to {self.last_commit} while it was in use. "
                "When all of state/ has been restored, run this again"
            )
        descriptor = self._for_writing()
        if torn := self._unread():
            durable.create(self._layout.quarantine / f"torn-commit-{self.last_commit + 1}", torn)
            os.ftruncate(descriptor, self._read_to)
        if torn or self._synced_to < self._read_to:
            linux.sync_data(descriptor)
            self._synced_to = self._read_to

    def append(self, entry: Entry) -> None:
        descriptor, line = self._for_writing(), encode_entry(entry)
        try:
            durable.write_all(descriptor, line)
            linux.sync_data(descriptor)
        except OSError:
            # After a failed sync the line may look fine and yet never reach the disk.
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, self._read_to)
            raise
        self._has_appended, self._acted_on = True, entry.commit
        self._advance(entry, len(line))
        self._synced_to = self._read_to

    def is_full(self, live_records: int) -> bool:
        size = SEGMENT_BYTES if self._has_appended else SEGMENT_BYTES * _IDLE_SHARE
        return self._read_to > size + 3 * live_records * self._bytes_per_record

    def open_segment(self, opening: Entry) -> None:
        layout, line = self._layout, encode_entry(opening)
        durable.make_folder(layout.segments)
        with contextlib.suppress(FileExistsError):  # An earlier try got this far.
            os.link(layout.ledger, layout.segments / f"{self._first_seq:012}.jsonl")
        # From here on, the archive is the only copy of finished records that is looked for by name.
        linux.sync_filesystem(layout.state)
        durable.replace(layout.ledger, line, sync=True)
        self.close()
        self._for_writing()
        self._advance(opening, len(line))
        self._synced_to = self._read_to
