"""Gets a report out of a test runner, and runs some of its test files alone.

pytest and `node --test` take options from a variable, so they are asked for a report wherever they are started from:
behind `uv run`, `npm test` or `make`. Any other runner's report is found by `repository.tests.reports`.
"""

import contextlib
import os
import posixpath
import re
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from wcmatch import glob

from reconciler.checks.handlers.file_kinds import is_named_as_a_test
from reconciler.checks.handlers.junit import Results, read_reports
from reconciler.config.compiled import Argv
from reconciler.config.guards.scripts import Reach
from reconciler.files import Unreadable, read_regular, signature

_SCRIPT_BYTES_MAX = 256 * 1024
_FIRST_NODE_WITH_JUNIT = (20, 11)
_TAKES_A_PATH = (
    "-c",
    "--rootdir",
    "--confcutdir",
    "--ignore",
    "--ignore-glob",
    "--deselect",
    "--cov",
    "--import",
    "-r",
)


def _is_pytest(words: Sequence[str]) -> bool:
    return any(posixpath.basename(word) in ("pytest", "py.test") for word in words) and "install" not in words


def _is_node_test(words: Sequence[str]) -> bool:
    return "--test" in words and any(posixpath.basename(word) in ("node", "tsx") for word in words)


class Reports:
    """The reports of one command in one checkout. Make it before the command runs."""

    def __init__(self, checkout: Path, argv: Argv, patterns: Sequence[str]) -> None:
        self._checkout, self._patterns = checkout.resolve(), patterns
        self._reached = Reach([argv], self._script).commands
        # The sandbox lets a check write here, and no tool looks for the project's files here.
        self._pytest, self._node = (self._checkout / f".git/{os.urandom(6).hex()}.{name}.xml" for name in ("py", "js"))
        self._before = self._matches()

    def _script(self, path: str) -> str | None:
        with contextlib.suppress(OSError, Unreadable):
            return read_regular(self._checkout / path, _SCRIPT_BYTES_MAX).decode(errors="replace")
        return None

    @property
    def are_expected(self) -> bool:
        """Whether the command is known to start a runner that reports."""
        return bool(self._patterns) or any(_is_pytest(words) or _is_node_test(words) for words in self._reached)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that ask for the reports, after whatever options `env` has in them."""
        # Only the older family of reports names each test's file.
        options = {"PYTEST_ADDOPTS": f"--junitxml={shlex.quote(str(self._pytest))} -o junit_family=xunit1"}
        nodes = [words for words in self._reached if _is_node_test(words)]
        # A Node that does not know an option refuses to start at all, so this one is given only where it is needed.
        if nodes and _node_version(env.get("PATH", "")) >= _FIRST_NODE_WITH_JUNIT:
            options["NODE_OPTIONS"] = self._node_options(nodes)
        return {name: f"{env.get(name, '')} {ours}".strip() for name, ours in options.items()}

    def _node_options(self, commands: list[Sequence[str]]) -> str:
        """Node wants a destination for each reporter once there are two, and takes ours before the command's own."""
        options = [{word.partition("=")[0] for word in words} for words in commands]
        own = {("--test-reporter" in given, "--test-reporter-destination" in given) for given in options}
        ours = f'--test-reporter=junit --test-reporter-destination="{self._node}"'
        if len(own) > 1:
            return ""
        has_reporter, has_destination = own.pop()
        return (
            ours
            + " --test-reporter=spec" * (not has_reporter)
            + " --test-reporter-destination=stdout" * (not has_destination)
        )

    def _matches(self) -> dict[Path, str]:
        found = (
            glob.glob(self._patterns, root_dir=self._checkout, flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB)
            if self._patterns
            else ()
        )
        return {self._checkout / name: signature(self._checkout / name) for name in sorted(found)}

    def read(self) -> Results | None:
        """The results in the reports that the command has written, or None if it wrote none. Raises Unreadable."""
        ours = [file for file in (self._pytest, self._node) if file.exists() and file.stat().st_size]
        named = [file for file, now in self._matches().items() if now != self._before.get(file)]
        # A link that the change has made must not lead us to a file outside its checkout.
        files = [file for file in named or ours if file.resolve().is_relative_to(self._checkout)]
        return read_reports(files, self._checkout) if files else None


@cache
def _node_version(search_path: str) -> tuple[int, ...]:
    """The version of the operator's Node, asked outside the checkout so that no program of the change's is run."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        env = os.environ | {"PATH": search_path}
        said = subprocess.run(["node", "--version"], cwd="/", env=env, capture_output=True, text=True, timeout=30)
        return tuple(map(int, re.findall(r"\d+", said.stdout)[:2]))
    return ()


def only_these_files(argv: Argv, files: Sequence[str], is_test_path: Callable[[str], object]) -> Argv | None:
    """The command of a known runner with these files in place of its own, or None if it is no such command."""
    is_python = all(file.endswith(".py") and is_named_as_a_test(file) for file in files)
    is_script = all(re.search(r"\.[cm]?[jt]s$", file) for file in files)
    if not ((_is_pytest(argv) and is_python) or (_is_node_test(argv) and is_script)):
        return None
    kept = [
        word
        for before, word in pairwise(("", *argv))
        if before in _TAKES_A_PATH
        or word.startswith("-")
        or not (is_test_path(word) or is_test_path(f"{word.rstrip('/')}/x"))
    ]
    return (*kept, *(f"./{file}" if file.startswith("-") else file for file in files))
