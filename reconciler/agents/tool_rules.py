"""A scope in the form that the PreToolUse hook reads. Its globs are compiled here, so that the hook starts quickly."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wcmatch import glob

from reconciler.spec.work import Scope


def _expressions(globs: Iterable[str]) -> list[str]:
    globs = [f"{each}**" if each.endswith("/") else each for each in globs]
    return glob.translate(globs, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE)[0]


def tool_rules(scope: Scope, workdir: Path, scratch: Iterable[Path], *, sandboxed: bool) -> dict[str, Any]:
    """`scratch` is where else it may write; the first of them is suggested to it."""
    return {
        "workdir": str(workdir),
        "scratch": list(map(str, scratch)),
        "sandboxed": sandboxed,
        "paths": scope.paths,
        "allowed": _expressions(scope.paths),
        "forbidden": _expressions(scope.forbidden_paths),
        "commands": scope.commands,
    }
