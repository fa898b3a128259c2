"""Reads the settings files of other programs, such as an agent's CLI or a package manager."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from reconciler.files import Unreadable, read_text

SETTINGS_BYTES_MAX = 32 * 1024 * 1024


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON or TOML file of another program's. One that cannot be read is that program's to complain of."""
    with contextlib.suppress(FileNotFoundError, Unreadable, ValueError):
        text = read_text(path, SETTINGS_BYTES_MAX)
        return from_toml(text) if path.suffix == ".toml" else section({"": json.loads(text)}, "")
    return {}


def from_toml(text: str) -> dict[str, Any]:
    import tomllib  # Every strict attempt waits for this module, and few have such a file.

    return tomllib.loads(text)


def section(settings: Mapping[str, Any], name: str) -> dict[str, Any]:
    found = settings.get(name)
    return cast(dict[str, Any], found) if isinstance(found, dict) else {}
