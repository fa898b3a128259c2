"""Large frozen texts, stored by digest before any record refers to them."""

import hashlib
from collections.abc import Mapping

from reconciler import durable
from reconciler.errors import Refused
from reconciler.people.model.dealings import Note
from reconciler.store.layout import Layout


def store_blobs(layout: Layout, texts: Mapping[str, str]) -> None:
    for key, text in texts.items():
        # Replaced even if it is there, so that `gc` sees it as new.
        durable.replace(layout.texts / key, text.encode(), sync=True)
    if texts:
        durable.sync_folder(layout.texts)


def load_blob(layout: Layout, key: str) -> str:
    path = layout.texts / key
    data = path.read_bytes() if path.is_file() else None
    if data is None or hashlib.sha256(data).hexdigest() != key:
        raise Refused(f"the frozen text {path} is missing or was changed")
    return data.decode()


def report_text(layout: Layout, message: str) -> bytes:
    """A task's stored message, as `memory/reports/` has it."""
    return load_blob(layout, message).rstrip().encode() + b"\n"


def note_text(layout: Layout, note: Note) -> str:
    return load_blob(layout, note.text_digest) if note.text_digest else ""
