"""Reads Poetry's own tables of dependencies, and spells them as pip does, for a project that pip has to install."""

import re
from collections.abc import Collection, Iterator
from typing import Any, cast

from reconciler.sandbox.cli_settings import section

_BOUND = re.compile(r"(\^|~=|~|[<>!=]=|[<>=])?\s*(\d[\w.*+!-]*)")


def optional_test_groups(manifest: dict[str, Any], for_tests: Collection[str]) -> list[str]:
    """The groups that the tests need, and that `poetry install` leaves out unless it is asked."""
    groups = section(manifest, "tool", "poetry", "group")
    return [name for name in _test_groups(manifest, for_tests) if section(groups, name).get("optional")]


def main_requirements(manifest: dict[str, Any]) -> list[str]:
    """What the project itself needs. pip cannot find that out from one that is no package."""
    standard: Any = section(manifest, "project").get("dependencies")
    listed = [str(each) for each in cast(list[Any], standard)] if isinstance(standard, list) else []
    return listed or list(_requirements(section(manifest, "tool", "poetry", "dependencies")))


def test_requirements(manifest: dict[str, Any], for_tests: Collection[str]) -> list[str]:
    poetry = section(manifest, "tool", "poetry")
    tables = [section(poetry, "group", name, "dependencies") for name in _test_groups(manifest, for_tests)]
    return [each for table in (*tables, section(poetry, "dev-dependencies")) for each in _requirements(table)]


def _test_groups(manifest: dict[str, Any], for_tests: Collection[str]) -> list[str]:
    groups = section(manifest, "tool", "poetry", "group")
    return [name for name in groups if name in for_tests or "pytest" in section(groups, name, "dependencies")]


def _requirements(table: dict[str, Any]) -> Iterator[str]:
    for name, entry in table.items():
        if name != "python":
            # A list has one alternative for each Python or platform.
            yield from (_requirement(name, each) for each in cast(list[Any], entry if type(entry) is list else [entry]))


def _requirement(name: str, entry: Any) -> str:
    keys: dict[str, Any] = {"version": entry} if isinstance(entry, str) else section(entry)
    extras = re.findall(r"[\w.-]+", str(keys.get("extras", "")))
    extras = f"[{','.join(extras)}]" if extras else ""
    if "path" in keys:
        return f"./{keys['path']}{extras}"
    source = ",".join(f"{operator}{version}" for operator, version in _bounds(keys.get("version")))
    if "git" in keys:
        revision = next((f"@{keys[key]}" for key in ("rev", "tag", "branch") if key in keys), "")
        source = f" @ git+{keys['git']}{revision}"
    elif "url" in keys:
        source = f" @ {keys['url']}"
    markers = [
        f'python_{"full_" * (version.count(".") > 1)}version {operator} "{version}"'
        for operator, version in _bounds(keys.get("python"))
    ]
    markers += [f'sys_platform == "{keys["platform"]}"'] if "platform" in keys else []
    markers += [f"({keys['markers']})"] if "markers" in keys else []
    return f"{name}{extras}{source}" + (f" ; {' and '.join(markers)}" if markers else "")


def _bounds(constraint: Any) -> Iterator[tuple[str, str]]:
    """The operators and versions of a constraint. pip has no "or", so of several ranges the last is taken."""
    for operator, version in _BOUND.findall(str(constraint or "").rpartition("|")[2]):
        if operator not in ("^", "~"):
            yield "==" if operator in ("", "=") else operator, version
            continue
        numbers = [int(part) for part in re.split(r"[^\d.]", version)[0].split(".") if part]
        # A caret holds the first number that is not zero, and a tilde holds the second.
        first_set = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
        held = first_set if operator == "^" else min(1, len(numbers) - 1)
        yield ">=", version.removesuffix(".*")
        yield "<", ".".join(map(str, (*numbers[:held], numbers[held] + 1)))
