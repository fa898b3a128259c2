"""Chooses the command that renews Claude Code's login outside the sandbox.

It runs as the operator, so nothing that an agent has written, or could land, may decide what it does.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from reconciler.sandbox.egress.policy import SavedLogin
from reconciler.sandbox.environment import only_allowed

# `/usage` asks no model, and needs a login that is fresh. The options keep hooks and MCP servers from starting.
_ARGUMENTS = ("-p", "/usage", "--setting-sources", "", "--strict-mcp-config", "--no-session-persistence")


def saved_login(
    file: Path, command: Sequence[str], operator: Mapping[str, str], untrusted: Sequence[Path]
) -> SavedLogin:
    """`command` is the team's. It counts only if it names Claude Code itself, since a wrapper may do anything."""
    barred = [path.resolve() for path in untrusted]

    def is_trusted(path: str) -> bool:
        places = (Path(path).resolve(), Path(path).parent.resolve())
        return os.path.isabs(path) and not any(place.is_relative_to(top) for place in places for top in barred)

    search_path = ":".join(filter(is_trusted, operator.get("PATH", "").split(":")))
    names = [*(word for word in command[:1] if os.path.basename(word) == "claude"), "claude"]
    found = (shutil.which(name, path=search_path) for name in names)
    program = next((path for path in found if path and is_trusted(path)), None)
    variables = only_allowed(operator, ["CLAUDE_CONFIG_DIR"])
    variables |= {"PATH": search_path, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return SavedLogin(file=str(file), renewal=(program, *_ARGUMENTS) if program else (), variables=variables)
