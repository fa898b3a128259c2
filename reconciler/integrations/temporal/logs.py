"""An attempt's words and logs on their way from a worker: scrubbed of its credentials, and pieced together here."""

import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from reconciler import durable
from reconciler.config.guards.secrets import redact
from reconciler.config.values import Value
from reconciler.files import Unreadable, open_regular
from reconciler.integrations.temporal.messages import Tail
from reconciler.integrations.temporal.spool import Copied

V = TypeVar("V", bound=Value)

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH(?!OR_)", re.IGNORECASE)
_OUR_OWN_FIELDS = ("phase", "cause", "status", "sha256", "stage", "tree")


class Scrubber:
    """Hides what looks like a credential, and the values of the variables that may hold one."""

    def __init__(self, environment: Mapping[str, str], passed_on: Iterable[str]) -> None:
        passed = set(passed_on)
        values = [
            value
            for name, value in environment.items()
            if (_SECRET_NAME.search(name) or (name in passed and len(value) >= 16)) and not os.path.exists(value)
        ]
        lines = {line.strip() for value in values for line in value.splitlines()}
        spellings = {spelling for line in lines if len(line) >= 6 for spelling in (line, json.dumps(line)[1:-1])}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return redact(text)

    def value(self, value: V) -> V:
        return msgspec.convert(self._within(msgspec.to_builtins(value)), type(value))

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            fields = cast(dict[str, Any], value).items()
            return {name: each if name in _OUR_OWN_FIELDS else self._within(each) for name, each in fields}
        if isinstance(value, list | tuple):
            return [self._within(each) for each in cast(Iterable[Any], value)]
        return self.text(value) if isinstance(value, str) else value


class LogTail:
    """Follows a log by whole lines, so that no credential is cut in two, and keeps its scrubbed end."""

    def __init__(self, path: Path, scrubber: Scrubber, kept_bytes: int) -> None:
        self._path, self._scrubber, self._kept_bytes = path, scrubber, kept_bytes
        self._reading = threading.Lock()
        self._read_to = 0
        self._kept = b""
        self.end = 0
        """How long the scrubbed log is."""

    def has_more(self) -> bool:
        return os.path.exists(self._path) and os.path.getsize(self._path) > self._read_to

    def read(self, *, to_the_end: bool) -> None:
        with self._reading:
            self._read(to_the_end)

    def _read(self, to_the_end: bool) -> None:
        try:
            descriptor = open_regular(self._path)
        except (FileNotFoundError, Unreadable):
            return
        with open(descriptor, "rb") as file:
            start = max(self._read_to, os.fstat(descriptor).st_size - self._kept_bytes)
            data = os.pread(file.fileno(), self._kept_bytes, start)
        if start > self._read_to:
            cut = data.find(b"\n", 0, -1) + 1 or min(len(data), 4096)  # The first line has lost its beginning.
            self.end += start + cut - self._read_to
            self._read_to, self._kept, data = start + cut, b"", data[cut:]
        data = data if to_the_end else data[: data.rfind(b"\n") + 1]
        if data:
            scrubbed = self._scrubber.text(data.decode(errors="replace")).encode()
            self._read_to += len(data)
            self._kept = _last_lines(self._kept + scrubbed, self._kept_bytes)
            self.end += len(scrubbed)

    def tail(self, size_bytes: int | None = None) -> Tail:
        data = _last_lines(self._kept, size_bytes or self._kept_bytes)
        return Tail(start=self.end - len(data), text=data.decode())


def _last_lines(data: bytes, size_bytes: int) -> bytes:
    if len(data) <= size_bytes:
        return data
    data = data[-size_bytes:]
    return data[data.find(b"\n", 0, -1) + 1 :].decode(errors="ignore").encode()


_GAPS_KEPT = 20


def copy_tail(path: Path, copied: Copied, tail: Tail, worker: str) -> Copied:
    """Safe to repeat with the same `copied`. A tail that reaches back over a gap fills it."""
    data, (offset, size), gaps = tail.text.encode(), (copied.offset, copied.size), copied.gaps
    if tail.start + len(data) < offset:
        return copied
    if fillable := [gap for gap in gaps if gap[0] >= tail.start]:
        (offset, size), gaps = fillable[0], gaps[: -len(fillable)]
    new = data[max(0, offset - tail.start) :]
    if not new:
        return copied
    if tail.start > offset:
        gaps = (*gaps, (offset, size))[-_GAPS_KEPT:]
        new = f"[{tail.start - offset:,} bytes are only in the log on worker {worker}]\n".encode() + new
    durable.make_folder(path.parent)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.seek(size)
        file.write(new)
        file.truncate()
    return Copied(offset=tail.start + len(data), size=size + len(new), gaps=gaps)
