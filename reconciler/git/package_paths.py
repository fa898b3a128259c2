"""Catches a task that was written for one package of a larger repository, before an agent is paid for it.

`init` in such a package makes a workspace there. Globs and commands still start at the top of the repository, so
`src/**` would allow, and `secret/**` would protect, something other than what was meant.
"""

import os
import shlex
from pathlib import Path

from reconciler.config.compiled import Argv, Scope
from reconciler.config.guards.text import one_line
from reconciler.config.terms import Terms
from reconciler.errors import Refused
from reconciler.git.repository import Repository

_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod")
_TOOLS = {
    **dict.fromkeys(("npm", "pnpm", "yarn"), "package.json"),
    "uv": "pyproject.toml",
    "cargo": "Cargo.toml",
    "go": "go.mod",
    "make": "Makefile",
}


def require_paths_from_top(
    repository: Repository, scope: Scope, own_verify: tuple[Argv, ...] | None, terms: Terms
) -> None:
    """Raises Refused. An operator whose `repository.path` is the top itself has said what they mean."""
    top, package = repository.top, repository.path.resolve()
    if top is None or top not in package.parents:
        return
    prefix = package.relative_to(top).as_posix()
    otherwise = f"If the top is meant, set repository.path to {os.path.relpath(top, package)} in reconciler.yaml"
    for pattern in (*scope.paths, *scope.forbidden_paths):
        if _meant_for(package, top, pattern):
            raise Refused(
                f"globs start at the top of the repository, and the workspace is in {prefix}. "
                f"For '{one_line(pattern)}' write '{prefix}/{one_line(pattern)}'. {otherwise}"
            )
    commands = [("its verify", each) for each in own_verify or ()]
    commands += [("repository.verify", each) for each in terms.verify if own_verify is None]
    commands += [("repository.required_verify", each) for each in terms.required_verify]
    commands += [("repository.setup", each) for each in terms.setup]
    for key, command in commands:
        words = [word for argument in command for word in argument.split()] + [_TOOLS.get(command[0], "")]
        only_there = (word for word in words if os.path.exists(package / word) and not os.path.exists(top / word))
        if not any(prefix in word for word in words) and any(only_there):
            moved = one_line(shlex.join(["env", "-C", prefix, *command]))
            raise Refused(f"commands run at the top of the repository, so {key} should be `{moved}`. {otherwise}")


def _meant_for(package: Path, top: Path, pattern: str) -> bool:
    from bracex import expand

    heads = {each.split("/")[0] for each in expand(pattern)}
    if any("**" in head for head in heads) or package.relative_to(top).parts[0] in heads:
        return False
    is_package = any((package / name).exists() for name in _MANIFESTS)
    return any(any(package.glob(head)) or (is_package and not any(top.glob(head))) for head in heads - {"", "."})
