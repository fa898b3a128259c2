"""JavaScript projects: how npm, pnpm or Yarn installs them, and how their `test` script is made to leave a report.

The script stays in charge, since it knows the project's options and what must run first. A package manager appends
arguments to the end of a script, so the runner is asked for a report where it is the script's last command.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from reconciler.cli.project_kinds.project import Command, Kind, Project, no_report, report_file
from reconciler.config.guards.scripts import Reach
from reconciler.sandbox.cli_settings import section

_LOCKS = {
    "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile"],
    "yarn.lock": ["yarn", "install", "--frozen-lockfile"],
    "package-lock.json": ["npm", "ci"],
    "npm-shrinkwrap.json": ["npm", "ci"],
}
"""Each of these fails if the lock file no longer fits the manifest."""
_INPUTS = {
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
    "pnpm": ("pnpm-lock.yaml", "pnpm-workspace.yaml"),
    "yarn": ("yarn.lock", ".yarnrc", ".yarnrc.yml", ".yarn/"),
}
_RUN_A_PROGRAM = {"npm": ("npm", "exec", "--no", "--"), "pnpm": ("pnpm", "exec"), "yarn": ("yarn", "run")}
_RUNNER = re.compile(r"_?(vitest|jest|mocha)(?:\.[cm]?js)?")
_VARIABLE = re.compile(r"\w+=.*")
_WRAPPERS = ("env", "cross-env", "npx", "nyc", "c8", "node", "dotenv", *_INPUTS)
"""Programs that hand their last arguments on to the program that they start."""
_SWITCHES = (
    *("--bail", "--check-leaks", "--exit", "--recursive", "--parallel", "--forbid-only", "--full-trace", "--colors"),
    *("--run", "--runInBand", "--ci", "--verbose", "--forceExit", "--globals", "--silent", "--passWithNoTests"),
)
"""Options that take no value, so a path that follows one names tests."""
_SCRIPTS_DEEP_MAX = 5


class _Runner(NamedTuple):
    """The test runner with which a script ends."""

    name: str
    before: list[str]
    """The variables and wrappers in front of it."""
    arguments: list[str]
    separators: int
    """How many `--` an argument needs in front of it to get there, since each npm on the way takes one."""
    is_alone: bool
    """Whether the scripts on the way run nothing else."""


def node(project: Project) -> Kind | None:
    if not project.has("package.json"):
        return None
    manifest = section(project.parsed("package.json", json.loads))
    held = [(holder, words) for lock, words in _LOCKS.items() if (holder := project.holder_of(lock))]
    unlocked = ["npm", "install", "--no-package-lock"]
    if str(manifest.get("packageManager")).startswith("pnpm"):
        unlocked = ["pnpm", "install", "--no-lockfile"]
    holder, install = max(held, key=lambda found: len(found[0].parts), default=(project.folder, unlocked))
    manager = install[0]
    if manager == "yarn" and (holder / ".yarnrc.yml").is_file():  # Yarn 2 has renamed the option.
        install = ["yarn", "install", "--immutable"]
    scripts = {name: str(script) for name, script in section(manifest, "scripts").items()}
    has_tests = "no test specified" not in scripts.get("test", "no test specified")
    builds = "build" in scripts and not (has_tests and "build" in scripts["test"] + scripts.get("pretest", ""))
    inputs = project.inputs([f"**/{name}" for name in ("package.json", ".npmrc", *_INPUTS[manager])])
    kind = Kind(manager, [project.command(*install, within=holder)], [], inputs)
    kind = _with_tests(kind, project, manifest, scripts) if has_tests else kind
    if builds:  # The tests may need what it builds, so they cannot be run alone.
        return kind._replace(verify=[project.command(manager, "run", "build"), *kind.verify], select=None)
    return kind


def _with_tests(kind: Kind, project: Project, manifest: dict[str, Any], scripts: dict[str, str]) -> Kind:
    manager, plain = kind.name, kind._replace(verify=[project.command(kind.name, "test")])
    runner = _runner_of(scripts, "test", int(manager == "npm"))
    if runner is None:
        if any({"--test", "pytest"} & set(words) for words in Reach([[manager, "test"]], project.text).commands):
            return plain
        why = "The `test` script does not end in Vitest, Jest, Mocha or `node --test`"
        return plain._replace(notes=no_report(why, "have it write JUnit XML, and name that in tests.reports"))
    if runner.name == "jest" and not _depends_on(project, manifest, "jest-junit"):
        return plain._replace(notes=no_report("Jest writes no test report by itself", "use the package jest-junit"))
    if any(word.startswith(("--outputFile", "--reporter-option", "-O")) for word in runner.arguments):
        why = "The `test` script has its own options for a report"
        return plain._replace(notes=no_report(why, "name its JUnit XML in tests.reports"))
    report = report_file(runner.name)
    variables, options = _asking_for(project.path_to(report), runner)
    script = ["npm", "test"] if manager == "npm" else [manager, "run", "test"]
    verify = [*_with_variables(variables), *script, *["--"] * runner.separators, *options]
    if runner.name == "mocha":  # It has one reporter at a time, so only the report says why a test has failed.
        failures = f'sed -n "/<failure/,/failure>/p" {project.path_to(report)}'
        verify = ["sh", "-c", f"{shlex.join(verify)} || {{ {failures}; exit 1; }}"]
    select = _select(project, manager, runner, variables, options)
    return kind._replace(verify=[project.command(*verify)], reports=(report,), select=select)


def _depends_on(project: Project, manifest: dict[str, Any], package: str) -> bool:
    """Whether this package has it, or the workspace around it."""
    manifests = (manifest, project.parsed(project.path_to("package.json"), json.loads))
    return any(package in section(each, key) for each in manifests for key in ("dependencies", "devDependencies"))


def _runner_of(scripts: dict[str, str], name: str, separators: int, depth: int = 0) -> _Runner | None:
    """The runner that gets the arguments which are appended to this script, if a known one does."""
    lexer = shlex.shlex(scripts[name], posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        return None
    start = max((at + 1 for at, word in enumerate(words) if word in ("&&", ";")), default=0)
    last, is_alone = words[start:], not start and f"pre{name}" not in scripts
    if any(re.fullmatch(r"[|&<>()]+", word) for word in last):
        return None
    program = next((word for word in last if not _VARIABLE.fullmatch(word)), "")
    # A script may hand over to another one, as `npm run test:unit` and `c8 yarn unit` do.
    if last and last[-1] in scripts and (set(last[-3:-1]) & set(_INPUTS)) and depth < _SCRIPTS_DEEP_MAX:
        inner = _runner_of(scripts, last[-1], separators + ("npm" in last[-3:]), depth + 1)
        return inner and inner._replace(is_alone=inner.is_alone and is_alone and last[0] in _INPUTS)
    for at, word in enumerate(last):
        found = _RUNNER.fullmatch(posixpath.basename(word))
        if found and (word == program or program in _WRAPPERS) and "--" not in last[at:]:
            return _Runner(found[1], last[:at], last[at + 1 :], separators, is_alone)
    return None


def _asking_for(report: str, runner: _Runner) -> tuple[list[str], list[str]]:
    """The variables and the options with which a runner writes its report there."""
    if runner.name == "mocha":
        return [], ["--reporter", "xunit", "--reporter-option", f"output={report}"]
    if runner.name == "vitest":
        once = [] if {"run", "--run"} & set(runner.arguments) else ["--run"]
        return [], [*once, "--reporter=default", "--reporter=junit", f"--outputFile.junit={report}"]
    # By default jest-junit names no test's file, and leaves out a file that could not be loaded.
    wanted = {"OUTPUT_FILE": report, "ADD_FILE_ATTRIBUTE": "true", "REPORT_TEST_SUITE_ERRORS": "true"}
    # It also repeats a test's name as its class, so a renamed test would look like one that is gone.
    wanted |= {"SUITE_NAME": "{filepath}", "CLASSNAME": "{classname}", "TITLE": "{title}"}
    variables = [f"JEST_JUNIT_{name}={value}" for name, value in wanted.items()]
    return variables, ["--reporters=default", "--reporters=jest-junit"]


def _with_variables(variables: Sequence[str]) -> Command:
    return ["env", *variables] if variables else []


def _select(
    project: Project, manager: str, runner: _Runner, variables: list[str], options: list[str]
) -> Command | None:
    """The runner with the script's options and without its tests, if that surely runs a file as the script does."""
    own = [word for word in runner.before if _VARIABLE.fullmatch(word)]
    # Coverage is left out, since a part of the tests would miss its threshold.
    unknown = set(runner.before) - {*own, "env", "cross-env", "npx", "nyc", "c8"}
    needs_a_shell = re.search(r"[$`]", " ".join((*own, *runner.arguments)))
    # The files that follow it count from the top, which is not where a package's runner starts.
    if unknown or needs_a_shell or not runner.is_alone or project.folder != project.top:
        return None
    kept = [
        word
        for before, word in pairwise(("", *runner.arguments))
        if word.startswith("-")
        or (before.startswith("-") and "=" not in before and before not in _SWITCHES)
        or word == "run"
        or not ("*" in word or (project.folder / word).is_dir())
    ]
    # Jest would take the files for more reporters, or else for regular expressions.
    by_path = ["--runTestsByPath"] if runner.name == "jest" else []
    return [*_with_variables([*own, *variables]), *_RUN_A_PROGRAM[manager], runner.name, *kept, *options, *by_path]
