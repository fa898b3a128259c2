"""Follows the JSON lines that an agent writes."""

import contextlib
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from reconciler.core.workspace import UsageWindow
from reconciler.files import Unreadable, open_regular
from reconciler.tasks.model.report import Failure
from reconciler.tasks.model.usage import Usage

E = TypeVar("E")

MESSAGE_MAX = 64 * 1024
_LINE_BYTES_MAX = 32 * 1024 * 1024


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """What an agent's events say so far."""

    finished: bool = False
    """Its last word is that it has succeeded."""
    failure: Failure | None = None
    message: str = ""
    usage: Usage | None = None
    windows: tuple[UsageWindow, ...] = ()
    session: str | None = None
    replied: bool = False
    """The model has replied. Only an agent that may do so without giving its usage needs to say."""
    busy: bool = False
    """Something that it started is still at work, whatever it has said."""


def session_id(text: str) -> str | None:
    """An id goes into a later attempt's arguments and into file patterns, so it must be a plain word."""
    return text if re.fullmatch(r"\w[\w.:-]{0,127}", text, re.ASCII) else None


def decoded(decoder: msgspec.json.Decoder[E], line: bytes) -> E | None:
    """None for anything but an event of a known shape: wrappers print other lines, and versions add events."""
    start = line.find(b"{", 0, 4)  # Past a byte order mark.
    with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeError):
        return decoder.decode(line[start:]) if start >= 0 else None
    # A string that was cut within a character, in UTF-8 or between two surrogates, must not cost us the event.
    import json

    with contextlib.suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(line[start:].decode(errors="replace")), ensure_ascii=False)
        return decoder.decode(text.encode(errors="replace"))
    return None


class Tail(Generic[E]):
    """Hands over each event of a growing file once."""

    def __init__(self, path: Path, decoder: msgspec.json.Decoder[E], take: Callable[[E], None]) -> None:
        self.path, self._decoder, self._take = path, decoder, take
        self._offset = 0
        self.changed_at = 0.0

    def advance(self, *, over: bool) -> None:
        """A last line without its newline is still being written, unless the writer is gone."""
        try:
            descriptor = open_regular(self.path)
        except (FileNotFoundError, Unreadable):
            return
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            self.changed_at = status.st_mtime
            file.seek(self._offset)
            while self._offset < status.st_size and (line := file.readline(_LINE_BYTES_MAX)):
                if not (over or line.endswith(b"\n") or len(line) == _LINE_BYTES_MAX):
                    return
                self._offset += len(line)
                if (event := decoded(self._decoder, line)) is not None:
                    self._take(event)


class Tails(Generic[E]):
    """Follows files that appear over time, such as one for each subagent."""

    def __init__(self, decoder: msgspec.json.Decoder[E], take: Callable[[E], None]) -> None:
        self._decoder, self._take = decoder, take
        self._tails: dict[Path, Tail[E]] = {}

    def advance(self, paths: Iterable[Path], *, over: bool) -> None:
        for path in paths:
            self._tails.setdefault(path, Tail(path, self._decoder, self._take)).advance(over=over)


class Stream(ABC):
    """One attempt's events. Its totals depend on the files alone, never on how often or by whom they were read."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def read(self, environment: Mapping[str, str], *, over: bool, exit_code: int | None = None) -> Reading:
        with self._lock:
            return self._read(environment, over, exit_code)

    @abstractmethod
    def _read(self, environment: Mapping[str, str], over: bool, exit_code: int | None) -> Reading: ...
