"""A scope in the form that the PreToolUse hook reads."""

import json
from pathlib import Path

from reconciler.spec.work import Scope


def tool_rules(scope: Scope, workdir: Path, exchange: Path) -> str:
    rules = {
        "workdir": str(workdir),
        "exchange": str(exchange),
        "paths": scope.paths,
        "forbidden_paths": scope.forbidden_paths,
        "commands": scope.commands,
    }
    return json.dumps(rules)
