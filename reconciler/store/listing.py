"""Finds what is new in a folder that holds years of files, for the price of one `stat` when nothing is.

Each reader has a sieve, which lets through the names that it has not yet called settled. What is kept on disk is only
a cache: without it, the reader is asked about every name again.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from reconciler import durable
from reconciler.store.name_set import NameSet

_FINE_STAMP_S, _COARSE_STAMP_S = 0.02, 2.0
"""Two changes this close may give a folder the same time: a kernel tick, or more where times are whole seconds."""
_REST_FACTOR = 20
"""While the folder keeps changing, a reader spends at most a twentieth of the time on reading it again."""
_SHORT_REST_FACTOR, _SHORT_REST_S = 200, 0.2
"""A listing rests for longer where that delays nothing noticeably."""
_WORTH_SAVING = 200
"""Fewer settled names are quickly judged again."""


class _Sieve:
    """Its file is one line of JSON, which is all that an idle tick reads, and then the settled names."""

    def __init__(self, path: Path, suffixes: tuple[str, ...], terms: str, is_settled: Callable[[str], bool]) -> None:
        self.terms, self.is_settled = terms, is_settled
        self._path, self._suffixes = path, tuple(map(os.fsencode, suffixes))
        self.version = ""
        """The folder's version when every name in it was settled or in `open`. Empty if that is not known."""
        self.open: list[str] = []
        self._settled: NameSet | None = None
        self._unsaved = False
        with contextlib.suppress(OSError, ValueError, TypeError), open(path, "rb") as file:
            saved_terms, version, names = json.loads(file.readline())
            if saved_terms == terms:
                self.version, self.open = version, names

    def _load_settled(self) -> NameSet:
        if self._settled is None:
            self._settled = NameSet()
            with contextlib.suppress(OSError, ValueError, TypeError, LookupError), open(self._path, "rb") as file:
                if json.loads(file.readline())[0] == self.terms:
                    self._settled = NameSet(file.read())
        return self._settled

    def take(self, names: Iterable[bytes], version: str) -> None:
        was_settled, settled, others = self._load_settled(), NameSet(), set[str]()
        for name in names:
            if name.endswith(self._suffixes) and not name.startswith(b"."):
                if name in was_settled:
                    settled.add(name)
                else:
                    others.add(os.fsdecode(name))
        self.version, self.open, self._settled, self._unsaved = version, sorted(others), settled, True

    def sift(self) -> list[str]:
        if settled := set(filter(self.is_settled, self.open)):
            for name in settled:
                self._load_settled().add(os.fsencode(name))
            self.open, self._unsaved = [name for name in self.open if name not in settled], True
        return self.open

    @property
    def worth_saving(self) -> bool:
        return len(self._settled or ()) >= _WORTH_SAVING or self._path.exists()

    def save(self) -> None:
        if self._unsaved:
            heading = json.dumps([self.terms, self.version, self.open])
            durable.replace(self._path, f"{heading}\n".encode() + self._load_settled().pack())
        self._settled, self._unsaved = None, False


class Listing:
    def __init__(self, folder: Path, cache: Path) -> None:
        self._folder, self._cache = folder, cache
        self._sieves: dict[str, _Sieve] = {}
        self._cost_s = 0.0
        self._rests_until: dict[str, float] = {}

    def unsettled(
        self, reader: str, suffixes: tuple[str, ...], is_settled: Callable[[str], bool], terms: str = ""
    ) -> list[str]:
        """The names with these suffixes that the reader still has to deal with. It writes nothing.

        A name that `is_settled` is not offered again while it stays in the folder and `terms` stay the same, so the
        answer must rest on what is committed. A name may have gone since it was listed.
        """
        sieve = self._sieves.get(reader)
        if sieve is None or sieve.terms != terms:
            sieve = self._sieves[reader] = _Sieve(self._cache / f"{reader}.names", suffixes, terms, is_settled)
            self._rests_until[reader] = 0
        sieve.is_settled = is_settled
        if time.monotonic() >= self._rests_until[reader]:
            self._update(reader)
        return sieve.sift()

    def lag_s(self, reader: str) -> float | None:
        """How soon to ask again, if the last answer may have missed a change."""
        if self._sieves[reader].version == self._version()[0]:
            return None
        return max(_FINE_STAMP_S, self._rests_until[reader] - time.monotonic())

    def save(self) -> None:
        """Catch up first, so that the next tick does not pay for this one's changes."""
        for reader, sieve in self._sieves.items():
            with contextlib.suppress(OSError):  # It is only a cache.
                if sieve.worth_saving:
                    if self._cost_s > _FINE_STAMP_S and not self._version()[1]:
                        time.sleep(_FINE_STAMP_S)  # Cheaper than having the next tick read it all again.
                    self._update(reader)
                    sieve.sift()
                    sieve.save()

    def _version(self) -> tuple[str, bool]:
        """What the folder is now, and whether any later change is sure to alter that."""
        try:
            status = os.stat(self._folder)
        except (FileNotFoundError, NotADirectoryError):
            return "absent", True
        blur_s = _FINE_STAMP_S if status.st_ctime_ns % 10**9 else _COARSE_STAMP_S
        return f"{status.st_ino}:{status.st_ctime_ns}", abs(time.time() - status.st_ctime) > blur_s

    def _update(self, reader: str) -> None:
        version, reliable = self._version()
        if version == self._sieves[reader].version:
            return
        began = time.thread_time()
        with contextlib.nullcontext(()) if version == "absent" else os.scandir(os.fsencode(self._folder)) as entries:
            self._sieves[reader].take((entry.name for entry in entries), version if reliable else "")
        self._cost_s = time.thread_time() - began
        rest_s = max(_REST_FACTOR * self._cost_s, min(_SHORT_REST_FACTOR * self._cost_s, _SHORT_REST_S))
        self._rests_until[reader] = time.monotonic() + rest_s
