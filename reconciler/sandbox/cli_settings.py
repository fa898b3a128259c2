"""Reads the settings files of other programs, such as an agent's CLI or a package manager."""

import contextlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from reconciler.files import Unreadable, read_text

SETTINGS_BYTES_MAX = 32 * 1024 * 1024
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON or TOML file of another program's. One that cannot be read is that program's to complain of."""
    with contextlib.suppress(FileNotFoundError, Unreadable, ValueError):
        text = read_text(path, SETTINGS_BYTES_MAX)
        return from_toml(text) if path.suffix == ".toml" else section(_from_json(text))
    return {}


def _from_json(text: str) -> Any:
    """Gemini CLI allows comments in its settings."""
    try:
        return json.loads(text)
    except ValueError:
        return json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or " ", text))


def from_toml(text: str) -> dict[str, Any]:
    import tomllib  # Every strict attempt waits for this module, and few have such a file.

    return tomllib.loads(text)


def section(settings: Any, *keys: str) -> dict[str, Any]:
    """The table at these keys, or an empty one where a file has something else."""
    found = cast(dict[str, Any], settings) if isinstance(settings, dict) else {}
    return section(found.get(keys[0]), *keys[1:]) if keys else found


def only(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}


def to_toml(settings: Mapping[str, Any]) -> str:
    return "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in settings.items())
