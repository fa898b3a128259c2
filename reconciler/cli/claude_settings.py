"""Installs the prompt hook in a workspace's Claude Code settings."""

import json
import shlex
import stat
import sys
from pathlib import Path
from typing import Any

import msgspec

from reconciler import durable
from reconciler.errors import Refused
from reconciler.files import Unreadable, read_text

SETTINGS = ".claude/settings.json"
_HOOK = "hook user-prompt-submit"
_BYTES_MAX = 4 * 1024 * 1024


class _Hook(msgspec.Struct):
    command: str = ""


class _Group(msgspec.Struct):
    hooks: list[_Hook] = []


class _Events(msgspec.Struct):
    UserPromptSubmit: list[_Group] = []


class _Shape(msgspec.Struct):
    hooks: _Events = msgspec.field(default_factory=_Events)


def _load(path: Path) -> tuple[str, Any]:
    try:
        text = read_text(path, _BYTES_MAX)
        settings = json.loads(text if text.strip() else "{}")
        msgspec.convert(settings, _Shape)
    except FileNotFoundError:
        return "", {}
    except json.JSONDecodeError as error:
        problem = f"{path}:{error.lineno}: this is not JSON ({error.msg})"
    except (Unreadable, msgspec.ValidationError, RecursionError) as error:
        problem = f"{path}: {error}"
    else:
        return text, settings
    raise Refused(f"{problem}. The file is untouched; fix it, then run `reconcile init --hooks` again")


def install_prompt_hook(root: Path) -> bool:
    """Everything else in the file stays. Returns whether it had to change."""
    path = (root / SETTINGS).resolve()  # A link into somebody's dotfiles stays a link.
    text, settings = _load(path)
    # Claude Code's PATH need not hold `reconcile`, and its folder need not stay in the workspace.
    command = f"{shlex.join([sys.executable, '-P', '-m', 'reconciler', '-C', str(root)])} {_HOOK}"
    groups = settings.setdefault("hooks", {}).setdefault("UserPromptSubmit", [])
    ours = [hook for group in groups for hook in group.get("hooks", ()) if _HOOK in hook.get("command", "")]
    # An entry that an earlier `init` wrote is brought up to date. One that a person wrote is theirs.
    stale = [hook for hook in ours if " -P -m reconciler -C " in hook["command"] and hook["command"] != command]
    if ours and not stale:
        return False
    for hook in stale:
        hook["command"] = command
    if not ours:
        groups.append({"hooks": [{"type": "command", "command": command, "timeout": 10}]})
    indent = next((line[: -len(line.lstrip())] for line in text.splitlines()[1:] if line.strip()), "") or "  "
    data = json.dumps(settings, indent=indent, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    durable.replace(path, data, sync=True, mode=stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o666)
    return True
