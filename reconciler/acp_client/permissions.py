"""Answers an agent's permission requests by the rules that Claude Code's hook applies.

Asking is up to the agent, so this is an early warning. The sandbox and the scope guard have the last word.
"""

import os
import shlex
from typing import Any, cast

from reconciler.hooks.pre_tool_use import Denied, check

_WRITING_KINDS = ("edit", "delete", "move")
_PATH_ARGUMENTS = ("file_path", "filePath", "filepath", "fileName", "path")


def refusal(rules: dict[str, Any] | None, call: dict[str, Any]) -> str | None:
    """Why this tool call may not run, if it may not. A task without a scope has no rules."""
    if rules is None:
        return None
    raw: Any = call.get("rawInput")
    arguments = cast(dict[str, Any], raw) if isinstance(raw, dict) else {}
    try:
        if call.get("kind") in _WRITING_KINDS:
            for path in _paths_in(call, arguments):
                check(rules, {"tool_name": "Write", "tool_input": {"file_path": path}})
        elif call.get("kind") == "execute":
            line = _command_line(arguments.get("command") or arguments.get("cmd") or call.get("title"))
            folder = os.path.join(rules["workdir"], arguments.get("cwd") or arguments.get("workdir") or "")
            check(rules, {"tool_name": "Bash", "tool_input": {"command": line}, "cwd": folder})
    except Denied as denial:
        return str(denial)
    except Exception as error:
        return f"The call could not be checked: {type(error).__name__}: {error}"
    return None


def _paths_in(call: dict[str, Any], arguments: dict[str, Any]) -> list[str]:
    places: list[dict[str, Any]] = [*(call.get("locations") or ()), *(call.get("content") or ())]
    named = [*(place.get("path") for place in places), *map(arguments.get, _PATH_ARGUMENTS)]
    return [path for path in named if path]


def _command_line(command: str | list[str] | None) -> str:
    if command is None:
        raise ValueError("it names no command")
    if isinstance(command, str):
        return command
    in_a_shell = len(command) == 3 and command[0].endswith("sh") and command[1] in ("-c", "-lc")
    return command[2] if in_a_shell else shlex.join(command)
