"""Reads a key from its file. A bot's is a sealed file that we never write."""

import os
from pathlib import Path

from reconciler.errors import Refused
from reconciler.files import Unreadable, read_regular

_BYTES_MAX = 16 * 1024


def read_key(path: Path) -> str:
    """By cokacdir's own rules for `--key-file`."""
    try:
        key = read_regular(path, _BYTES_MAX).decode(errors="replace").strip()
    except FileNotFoundError:
        raise Refused(f"the key file {path} does not exist") from None
    except Unreadable as error:
        raise Refused(f"the key file {path} {error}") from None
    if os.lstat(path).st_mode & 0o077:
        raise Refused(f"the key file {path} is open to other users; run `chmod 600` on it")
    if not (key.isascii() and key.isprintable() and key):
        raise Refused(f"the key file {path} must hold the key alone, as plain text with no byte order mark")
    return key
