"""The files through which a pass and the relay tell each other about one remote attempt."""

import contextlib
import os
from pathlib import Path
from typing import Literal

import msgspec

from reconciler import durable
from reconciler.checks.model.jobs import Checked
from reconciler.config.values import Value
from reconciler.integrations.temporal.messages import Order, OrderHeading
from reconciler.store.layout import Layout
from reconciler.tasks.model.report import AttemptStatus


class Copied(Value, frozen=True, kw_only=True):
    """How far a worker's log has been copied into ours."""

    offset: int = 0
    size: int = 0
    """The size of our file, which differs from the offset once something was missed."""
    gaps: tuple[tuple[int, int], ...] = ()
    """The offset and size before each of the latest gaps."""


class Seen(Value, frozen=True, kw_only=True):
    sighting: AttemptStatus
    silent_s: float | None = None
    copied: tuple[Copied, Copied] = (Copied(), Copied())
    verdict: Checked | None = None


_SEEN = msgspec.json.Decoder(Seen)

Mark = Literal["order", "stop", "offered", "accepted"]
"""`offered`: Temporal may have the workflow. `accepted`: it has had it."""


def open_spools(layout: Layout) -> list[str]:
    return [name.removesuffix(".order") for name in os.listdir(layout.remote) if name.endswith(".order")]


class Spool:
    def __init__(self, layout: Layout, key: str, folder: Path | None = None) -> None:
        """The relay serves the spools that are in no `folder` of their own."""
        self.key = key
        self._folder = folder or layout.remote
        self._seen = f"{layout.logs}/{key}.seen"  # Kept, and pruned, with the attempt's logs.

    def _path(self, mark: Mark) -> str:
        return f"{self._folder}/{self.key}.{mark}"

    def has(self, mark: Mark) -> bool:
        return os.path.exists(self._path(mark))

    def mark(self, mark: Mark, content: bytes = b"") -> None:
        if durable.create(Path(self._path(mark)), content, sync=bool(content)):
            durable.sync_folder(self._folder)

    def heading(self) -> OrderHeading:
        return msgspec.json.decode(Path(self._path("order")).read_bytes(), type=OrderHeading)

    def order(self) -> Order:
        return msgspec.json.decode(Path(self._path("order")).read_bytes(), type=Order)

    def read(self) -> Seen | None:
        try:
            with open(self._seen, "rb", buffering=0) as file:
                return _SEEN.decode(file.readall())
        except (FileNotFoundError, msgspec.DecodeError):  # What a power cut has torn, Temporal still knows.
            return None

    def write(self, seen: Seen) -> None:
        durable.replace(Path(self._seen), msgspec.json.encode(seen))

    def close(self, seen: Seen) -> None:
        """Record the ending, and withdraw the order."""
        durable.replace(Path(self._seen), msgspec.json.encode(seen), sync=True)
        durable.sync_folder(Path(self._seen).parent)
        for mark in ("order", "stop", "offered", "accepted"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path(mark))
