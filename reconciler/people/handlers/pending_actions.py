"""memory/pending-actions.json: a view of the open promises, for people's own scripts."""

import hashlib
from datetime import UTC, datetime
from typing import Any

import msgspec

from reconciler import durable
from reconciler.files import Unreadable, read_regular, signature
from reconciler.people.model.promise import ForeignView, Promise, WriteView
from reconciler.store.context import Context
from reconciler.tasks.handlers.closeout import as_json

_OPENING = b'{\n  "written_by": "agent-reconciler",'
_BYTES_MAX = 64 * 1024 * 1024


def _render(actions: Any) -> bytes:
    """The checksum tells our own file from one that a script has read, added to and written back."""
    checksum = hashlib.sha256(msgspec.json.encode(actions)).hexdigest()
    return as_json({"written_by": "agent-reconciler", "sha256": checksum, "actions": actions})


def _entry(promise: Promise) -> dict[str, Any]:
    return {
        "id": promise.position,
        "description": promise.description,
        "task_id": promise.task,
        "status": "pending",
        "created_at": datetime.fromtimestamp(int(promise.created_at), UTC),
        "due_at": promise.due_at and datetime.fromtimestamp(int(promise.due_at), UTC),
    }


def _is_ours(data: bytes) -> bool:
    try:
        return data == _render(msgspec.json.decode(data, type=dict[str, Any]).get("actions"))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # What a power cut leaves of our own file.
        return data.startswith(_OPENING) or _OPENING.startswith(data.rstrip(b"\0"))


def foreign_view(context: Context, _: ForeignView) -> str | None:
    path = context.layout.pending_actions
    seen = signature(path)
    if not seen or context.memo.get(WriteView, (None, None))[1] == seen:
        return None
    try:
        return None if _is_ours(read_regular(path, _BYTES_MAX)) else seen
    except FileNotFoundError:
        return None
    except Unreadable:
        return seen


def write_view(context: Context, effect: WriteView) -> bool:
    path, registry = context.layout.pending_actions, effect.registry
    if context.memo.get(WriteView) == (registry.revision, signature(path)):
        return False
    if foreign := foreign_view(context, ForeignView()):
        if foreign != registry.foreign:
            return False  # The next pass tells the user first.
        durable.move_aside(path, path.parent, registry.backup)
    data = _render([_entry(promise) for promise in effect.promises])
    if not (path.exists() and path.read_bytes() == data):
        durable.replace(path, data)
    context.memo[WriteView] = registry.revision, signature(path)
    return False
