"""Tells a change's tests from the rest of it, and makes the trees in which one is taken without the other.

What decides a check is the files of `repository.test_paths`, the scripts that `verify` executes, and the parts of a
manifest that configure tools. A manifest's dependencies and version belong to the rest of the change: it could not even
be built without them.
"""

import json
import os
import posixpath
import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Any

from reconciler.checks.handlers.file_kinds import holds_tests
from reconciler.config.compiled import Argv
from reconciler.config.guards.globs import first_match, glob_problem, matches
from reconciler.config.guards.scripts import Reach
from reconciler.git.repository import ABSENT, Difference, Repository

_PACKAGE_KEYS = ("scripts", "jest", "mocha", "ava", "tap", "vitest", "c8", "nyc", "xo", "eslintConfig")
_PACKAGING_TOOLS = ("uv", "poetry", "pdm", "flit", "setuptools", "setuptools_scm", "maturin")
_TEXTS_MAX = 50
_LOADED_UNASKED = ("conftest", "sitecustomize", "pytest", "tox")


class Grading:
    """The way from `base` to `commit`, as the `verify` commands see it."""

    def __init__(
        self,
        repository: Repository,
        base: str,
        commit: str,
        verify: Sequence[Argv],
        test_paths: Sequence[str],
        among: set[str] | None = None,
    ) -> None:
        """With `among`, there is nothing to put back unless one of those paths decides a check."""
        self._among = among
        self._repository, self._base, self._commit, self._test_paths = repository, base, commit, test_paths
        self._changes = repository.differences(base, commit)
        self._reach = Reach(verify, cache(self._text_on_target))

    def _text_on_target(self, path: str) -> str | None:
        return self._text(f"{self._base}:{path}") if path in self._files else None

    @cached_property
    def _files(self) -> frozenset[str]:
        return frozenset(self._repository.objects.fields("ls-tree", "-r", "-z", "--name-only", self._base))

    def _text(self, blob: str) -> str:
        return self._repository.blob(blob).decode(errors="replace")

    def is_test(self, path: str) -> bool:
        return first_match(self._test_paths, path) is not None

    def is_on_target(self, path: str) -> bool:
        return path in self._files

    def concern_no_other_test(self, paths: Sequence[str]) -> bool:
        """Whether these files hold only tests of their own, and no other test imports one of them."""
        if not all(self.is_test(path) and holds_tests(path) for path in paths):
            return False
        stems = {re.sub(r"\W", ".", posixpath.basename(path).partition(".")[0]) for path in paths}
        pattern = rf"\b(import|require|from|source)\b.*\b({'|'.join(sorted(stems))})\b"
        found = self._repository.objects.run("grep", "-l", "-z", "-I", "-E", pattern, self._commit, ok=(0, 1)).stdout
        importers = (name.partition(":")[2] for name in os.fsdecode(found).split("\0") if name)
        return not any(self.is_test(path) and path not in paths for path in importers)

    def with_targets_tests(self) -> tuple[str, list[str]] | None:
        """The change with the target's version of what decides its checks, and those paths. None if it has that."""
        wanted = self._named_new_files()
        entries = {
            change.path: entry
            for change in self._changes
            if change.path not in wanted and (entry := self._targets_version(change))
        }
        if self._among is not None and self._among.isdisjoint(entries):
            return None
        only_new_tests = all(mode == ABSENT and self.is_test(path) for path, (mode, _) in entries.items())
        # A project's first tests weaken nothing, and a runner that finds none fails.
        if not entries or (only_new_tests and not any(map(self.is_test, self._files))):
            return None
        return self._repository.tree_with(self._commit, entries), sorted(entries)

    @cached_property
    def _tests(self) -> list[Difference]:
        """What it does to tests, and to the new scripts that `verify` runs."""
        run = self._named_new_files() & self._reach.executed
        return [change for change in self._changes if change.path in run or self.is_test(change.path)]

    def test_files(self) -> list[str]:
        """The tests that it adds or edits."""
        return [test.path for test in self._tests if test.new_mode != ABSENT]

    def new_test_files(self) -> list[str]:
        return [test.path for test in self._tests if test.old_mode == ABSENT]

    def test_texts(self) -> tuple[dict[str, str], dict[str, str]]:
        """The test files that it touches, as the target has them and as it has them. Only the first few are read."""
        files = [test for test in self._tests if holds_tests(test.path)][:_TEXTS_MAX]
        old = {file.path: self._text(file.old_blob) for file in files if file.old_mode != ABSENT}
        return old, {file.path: self._text(file.new_blob) for file in files if file.new_mode != ABSENT}

    def text_of(self, path: str) -> str:
        """A file as the change has it."""
        return self._text(f"{self._commit}:{path}")

    def tests_alone(self) -> str | None:
        """The target with the change's tests, and nothing else of it. None if it adds or edits no test."""
        entries = {test.path: (test.new_mode, test.new_blob) for test in self._tests}
        return self._repository.tree_with(self._base, entries) if self.test_files() else None

    def _targets_version(self, change: Difference) -> tuple[str, str] | None:
        """The mode and blob to put back, if this file decides a check."""
        old, name = (change.old_mode, change.old_blob), posixpath.basename(change.path)
        if self.is_test(change.path) or change.path in self._reach.executed:
            return old
        if name not in ("package.json", "pyproject.toml"):
            return None
        try:
            before, after = (_parsed(name, self._text(blob)) for blob in (change.old_blob, change.new_blob))
            if _tool_settings(name, before) == _tool_settings(name, after):
                return None
        except (ValueError, TypeError, RecursionError):
            return old
        if ABSENT in (change.old_mode, change.new_mode) or name == "pyproject.toml":
            return old
        mixed = {key: value for key, value in after.items() if key not in _PACKAGE_KEYS} | _tool_settings(name, before)
        content = f"{json.dumps(mixed, indent=2)}\n".encode()
        return change.old_mode, self._repository.objects.text("hash-object", "-w", "--stdin", stdin=content)

    def _named_new_files(self) -> set[str]:
        """New files that `verify` cannot run without: those that it names, and the helpers that they mention."""
        new = {change.path: change.new_blob for change in self._changes if change.old_mode == ABSENT}
        named: set[str] = set()
        for word in self._reach.named:
            if (found := _meant_by(word, new)) and not _meant_by(word, self._files):
                named |= found
        unread = sorted(named)
        while unread:
            text = self._text(new[path := unread.pop()])
            for other in new.keys() - named:
                stem = posixpath.basename(other).partition(".")[0]
                is_package = stem == "__init__" and path.startswith(posixpath.dirname(other))
                if (is_package and not self._text(new[other]).strip()) or (
                    stem and stem not in (*_LOADED_UNASKED, "__init__") and stem in text
                ):
                    named.add(other)
                    unread.append(other)
        return named


def rewriting_commits(repository: Repository, base: str, commit: str) -> list[tuple[str, set[str]]]:
    """The commits after `base` that touch a path which an earlier one of them has, each with those paths."""
    options = ("--reverse", "-z", "--name-only", "--no-renames", "--format=/%H")
    seen, found, current = set[str](), dict[str, set[str]](), ""
    for field in repository.objects.fields("log", *options, f"{base}..{commit}"):
        if field.startswith("/"):  # No path does.
            current = field[1:]
        elif (path := field.removeprefix("\n")) in seen:
            found.setdefault(current, set()).add(path)
        else:
            seen.add(path)
    return list(found.items())


def _meant_by(word: str, paths: Iterable[str]) -> set[str]:
    """A word may be a file, a folder or a glob."""
    is_glob = "*" in word and not glob_problem(word)
    return {path for path in paths if f"{path}/".startswith(f"{word}/") or (is_glob and matches(word, path))}


def _parsed(name: str, text: str) -> dict[str, Any]:
    return dict(json.loads(text or "{}")) if name == "package.json" else tomllib.loads(text)


def _tool_settings(name: str, manifest: dict[str, Any]) -> dict[str, Any]:
    if name == "package.json":
        return {key: manifest[key] for key in _PACKAGE_KEYS if key in manifest}
    return {tool: table for tool, table in dict(manifest.get("tool", {})).items() if tool not in _PACKAGING_TOOLS}
