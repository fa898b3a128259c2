"""A scope in the form that the PreToolUse hook reads. Its globs are compiled here, so that the hook starts quickly."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from reconciler.config.compiled import Scope
from reconciler.config.guards.globs import expressions


def tool_rules(scope: Scope, workdir: Path, scratch: Iterable[Path], *, sandboxed: bool) -> dict[str, Any]:
    """`scratch` is where else it may write; the first of them is suggested to it."""
    return {
        "workdir": str(workdir.resolve()),  # The link that leads to it is out of sight in the sandbox.
        "scratch": list(map(str, scratch)),
        "sandboxed": sandboxed,
        "paths": scope.paths,
        "allowed": expressions(scope.paths),
        "forbidden": expressions(scope.forbidden_paths, forbidding=True),
        "commands": scope.commands,
    }
