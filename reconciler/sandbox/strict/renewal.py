"""Chooses the command that renews a CLI's login outside the sandbox.

It runs as the operator, so nothing that an agent has written, or could land, may decide what it does.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from reconciler.sandbox.egress.policy import SavedLogin
from reconciler.sandbox.environment import only_allowed

# None of these asks a model or starts an MCP server, and each needs a login that is fresh.
_ARGUMENTS = {
    "claude": ("-p", "/usage", "--setting-sources", "", "--strict-mcp-config", "--no-session-persistence"),
    "codex": ("debug", "models"),
    "gemini": ("--list-extensions", "--skip-trust"),
}
_PASSED_ON = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CODEX_CA_CERTIFICATE", "GEMINI_CLI_HOME", "GOOGLE_CLOUD_PROJECT")
_SET = {
    "claude": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    # With a dead login it would otherwise open a browser.
    "gemini": {"GOOGLE_GENAI_USE_GCA": "true", "NO_BROWSER": "true"},
}


def saved_login(
    cli: str, file: Path, command: Sequence[str], operator: Mapping[str, str], untrusted: Sequence[Path]
) -> SavedLogin:
    """`command` is the team's. It counts only if it names the CLI itself, since a wrapper may do anything."""
    barred = [path.resolve() for path in untrusted]

    def is_trusted(path: str) -> bool:
        places = (Path(path).resolve(), Path(path).parent.resolve())
        return os.path.isabs(path) and not any(place.is_relative_to(top) for place in places for top in barred)

    search_path = ":".join(filter(is_trusted, operator.get("PATH", "").split(":")))
    names = [*(word for word in command[:1] if os.path.basename(word) == cli), cli]
    found = (shutil.which(name, path=search_path) for name in names)
    program = next((path for path in found if path and is_trusted(path)), None)
    variables = only_allowed(operator, _PASSED_ON) | _SET.get(cli, {}) | {"PATH": search_path}
    renewal = (program, *_ARGUMENTS[cli]) if program else ()
    return SavedLogin(cli=cli, file=str(file), renewal=renewal, variables=variables)
