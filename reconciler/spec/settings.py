"""Validated settings as plain attributes, so that a tick with nothing to validate never imports pydantic."""

from __future__ import annotations

import json
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reconciler.spec.settings_file import Settings

_MODEL = "@"  # Marks a model's fields apart from a mapping; no id can be spelled like this.


def dump_settings(settings: Settings) -> str:
    """For the model, and for what `restore_settings` gives."""

    def mark(model: object) -> object:
        return {_MODEL: vars(model)}

    return json.dumps(settings, default=mark)


def restore_settings(text: str) -> Settings:
    def restore(mapping: dict[str, Any]) -> object:
        return SimpleNamespace(**mapping[_MODEL]) if _MODEL in mapping else mapping

    return json.loads(text, object_hook=restore)
