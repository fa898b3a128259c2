"""Finds a manifest whose lock file was left behind, without running any package manager.

A lock file is stale if the manifest changes what it records and it does not change, or if it lacks a new dependency.
"""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from reconciler.checks.handlers.findings.diff import ChangedFile, Diff, Hit
from reconciler.checks.handlers.findings.leftovers import is_test_data
from reconciler.checks.handlers.findings.source import parseable

_FOLDERS_MAX = 8
_NEW_NAMES_MAX = 20

Pins = set[tuple[str, str]]
"""What a lock file records of a manifest: each dependency's name, with what is asked of it."""


def _toml(text: str) -> dict[str, Any]:
    return tomllib.loads(parseable(text))


def _pairs(*tables: Any) -> Pins:
    return {(name, json.dumps(value, sort_keys=True, default=str)) for table in tables for name, value in table.items()}


def _npm(text: str) -> Pins:
    manifest = json.loads(text)
    return _pairs(*(manifest.get(key, {}) for key in ("dependencies", "devDependencies", "optionalDependencies")))


def _composer(text: str) -> Pins:
    return _pairs(*(json.loads(text).get(key, {}) for key in ("require", "require-dev")))


def _pipfile(text: str) -> Pins:
    return _pairs(*(_toml(text).get(key, {}) for key in ("packages", "dev-packages")))


def _python(text: str) -> Pins:
    manifest = _toml(text)
    project, tool = manifest.get("project", {}), manifest.get("tool", {})
    lists = [project.get("dependencies", []), tool.get("uv", {}).get("dev-dependencies", [])]
    lists += [*project.get("optional-dependencies", {}).values(), *manifest.get("dependency-groups", {}).values()]
    lines = ("".join(each.split()) for requirements in lists for each in requirements if isinstance(each, str))
    poetry = tool.get("poetry", {})
    tables = [group.get("dependencies", {}) for group in (poetry, *poetry.get("group", {}).values())]
    pins = {(re.split(r"[^\w.-]", line, maxsplit=1)[0], line) for line in lines}
    return pins | _pairs(*tables, poetry.get("dev-dependencies", {}), {"python": project.get("requires-python")})


def _uv(text: str) -> Pins:
    """Uv also records the project's own version."""
    return _python(text) | _pairs({"version": _toml(text).get("project", {}).get("version")})


def _cargo(text: str) -> Pins:
    """Cargo records no requirement, so only a move to an incompatible version is sure to change its lock."""
    manifest = _toml(text)
    pins = _pairs({"version": manifest.get("package", {}).get("version")})
    for part in (manifest, *manifest.get("target", {}).values()):
        for key in ("dependencies", "dev-dependencies", "build-dependencies"):
            for name, value in part.get(key, {}).items():
                wanted: Any = {"version": value} if isinstance(value, str) else value
                series = re.match(r"\^?((?:0\.)?\d+)", wanted.get("version", ""))
                pins.add((wanted.get("package", name), series[1] if series else ""))
    return pins


def _go(text: str) -> Pins:
    """A module that is replaced has no sum under its own name."""
    lines = (line.partition("//")[0] for line in text.split("\n"))
    rows = [line.removeprefix("require ").removeprefix("replace ").split() for line in lines]
    replaced = {row[0] for row in rows if "=>" in row}
    return {(f"{row[0]} {row[1]}", "") for row in rows if len(row) == 2 and "." in row[0] and row[0] not in replaced}


def _gems(text: str) -> Pins:
    return set(re.findall(r'(?m)^ {0,8}gem "([\w.-]{1,80})"((?:, ?"[^"\n]{1,40}"){0,4})', text.replace("'", '"')))


class _Lock(NamedTuple):
    manifest: str
    pins: Callable[[str], Pins]
    is_only_sums: bool = False
    """Whether it may hold more than is needed, so that only a missing entry makes it stale."""


_LOCKS = {
    **dict.fromkeys(
        ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"),
        _Lock("package.json", _npm),
    ),
    "uv.lock": _Lock("pyproject.toml", _uv),
    "poetry.lock": _Lock("pyproject.toml", _python),
    "pdm.lock": _Lock("pyproject.toml", _python),
    "Pipfile.lock": _Lock("Pipfile", _pipfile),
    "Cargo.lock": _Lock("Cargo.toml", _cargo),
    "go.sum": _Lock("go.mod", _go, is_only_sums=True),
    "Gemfile.lock": _Lock("Gemfile", _gems),
    "composer.lock": _Lock("composer.json", _composer),
}
_MANIFESTS = {lock.manifest for lock in _LOCKS.values()}


def is_manifest(path: str) -> bool:
    return path.rpartition("/")[2] in _MANIFESTS


def possible_locks(manifest: str) -> Iterator[str]:
    """Where its lock file could be, nearest first. A workspace keeps one for all its members."""
    *folders, name = manifest.split("/")
    for depth in range(len(folders), -1, -1)[:_FOLDERS_MAX]:
        yield from ("/".join([*folders[:depth], lock]) for lock, kind in _LOCKS.items() if kind.manifest == name)


def stale(diff: Diff) -> Iterator[Hit]:
    changed = {file.path for file in diff.files}
    for file in diff.files:
        if not file.is_read or file.is_new or file.is_deleted or not is_manifest(file.path) or is_test_data(file.path):
            continue
        locks = [lock for lock in possible_locks(file.path) if lock in diff.locks and _covers(diff, lock, file)]
        # Beside the lock file that is kept up, a project may have a forgotten one of another package manager.
        if lock := next((lock for lock in locks if lock in changed), locks[0] if locks else None):
            yield from _compare(file, lock, diff.locks[lock], is_changed=lock in changed)


def _covers(diff: Diff, lock: str, manifest: ChangedFile) -> bool:
    """Whether the lock file is beside the manifest, or names it as a member of its workspace."""
    folder, text = posixpath.dirname(manifest.path), diff.locks[lock] or ""
    if not (member := folder.removeprefix(posixpath.dirname(lock)).strip("/")):
        return True
    if manifest.name == "Cargo.toml":
        name = re.search(r'(?m)^name = "[\w-]{1,80}"', manifest.old_text)
        return name is not None and name[0] in text
    return any(form in text for form in (f'"{member}"', f"\n  {member}:", f'@workspace:{member}"'))


def _compare(manifest: ChangedFile, lock: str, text: str | None, *, is_changed: bool) -> Iterator[Hit]:
    kind = _LOCKS[posixpath.basename(lock)]
    try:
        before, after = kind.pins(manifest.old_text), kind.pins(manifest.new_text)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return  # No package manager can read it either, which is for the checks to find.
    new_names = sorted({name for name, _ in after} - {name for name, _ in before})[:_NEW_NAMES_MAX]
    locked = _normalised(text) if text is not None and new_names else None
    if missing := [name for name in new_names if locked is not None and _normalised(name) not in locked]:
        yield Hit(manifest.path, _line_of(manifest, missing[0]), f"needs {missing[0]}, which {lock} lacks")
    elif before != after and not (is_changed or kind.is_only_sums):
        name = min(before ^ after)[0]
        yield Hit(manifest.path, _line_of(manifest, name), f"changes {name}, and {lock} is not updated")


def _normalised(text: str) -> str:
    """Python's lock files spell a name in lower case and with hyphens, however the manifest does."""
    return text.lower().replace("_", "-").replace(".", "-")


def _line_of(manifest: ChangedFile, name: str) -> int | None:
    return next((line.number for line in manifest.added if name in line.text), manifest.first_changed_line)
