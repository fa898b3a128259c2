"""The files that a new workspace starts with."""

import json
import os
import re
import shutil
import textwrap
from pathlib import Path
from typing import NamedTuple

from reconciler import durable
from reconciler.agents.dialects import CLIS, dialect_of
from reconciler.cli.commit_hooks import Hook, hooks_outside
from reconciler.cli.package_hosts import Reach, package_hosts
from reconciler.cli.project_kinds import Command, Kind, kinds_of
from reconciler.config.guards.hosts import address_in, split_host
from reconciler.config.guards.ids import NAME_MAX, id_problem
from reconciler.config.ticket import slug_of
from reconciler.git.command import Git, GitFailed
from reconciler.sandbox.checkout_cover import checkout_of
from reconciler.sandbox.strict.vendors import unsupported_login

_COMMENT_COLUMN = 32
_LINE_WIDTH = 120
_NOT_STRINGS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
_PIPELINE = """\
# yaml-language-server: $schema=../schemas/pipeline.schema.json
schema_version: 1
token_budget: 100_000
blast_radius: pipeline
allowed_teams: [script]
params: {name: world}

gates:
  - {id: in-workspace, check: [test, -f, reconciler.yaml]}

steps:
  - id: greet
    target_team: script
    run: [echo, "Hello, {{ params.name }}"]
  - id: sign
    target_team: script
    depends_on: [greet]
    run: [echo, "That was {{ run.id }}"]
"""


def _current_branch(root: Path) -> str:
    """`main` where there is no git, no repository yet, or a detached HEAD."""
    existing = next(folder for folder in (root, *root.parents) if folder.is_dir())
    try:
        return Git.configured(existing).text("symbolic-ref", "HEAD").removeprefix("refs/heads/")
    except (GitFailed, OSError):
        return "main"


class Project(NamedTuple):
    """What `init` finds in one repository."""

    branch: str
    kinds: list[Kind]
    hooks: list[Hook]
    """What the project's git hooks check, besides what the kinds do."""

    @property
    def verify(self) -> list[Command]:
        """The hooks come last, since a formatter among them may rewrite what the tests are to see."""
        hooks = [hook.command for hook in self.hooks if hook.command and not hook.obstacle]
        return [*(command for kind in self.kinds for command in kind.verify), *hooks]

    @property
    def notes(self) -> list[str]:
        """What the checks will not do, although the operator may expect it."""
        left_out = [f"{hook.warning}." for hook in self.hooks if hook.obstacle]
        return [*(note for kind in self.kinds for note in kind.notes), *left_out]


class Starter(NamedTuple):
    """What `init` finds on this machine and in the folder."""

    agents: dict[str, str]
    """The agent of each team."""
    projects: dict[str, Project]
    """By the names of their folders. The folder itself has the empty name."""
    reach: Reach
    """What a strict sandbox must reach."""


def _project_in(folder: Path) -> Project:
    kinds = kinds_of(folder)
    return Project(_current_branch(folder), kinds, hooks_outside(folder, [c for kind in kinds for c in kind.verify]))


def _repositories_in(root: Path) -> list[str]:
    """The repositories directly in a folder that is in none itself."""
    return [] if checkout_of(root) else sorted(git.parent.name for git in root.glob("[!.]*/.git"))


def find_starter(root: Path) -> Starter:
    installed = [name for name in CLIS if shutil.which(name)]
    installed.sort(key=lambda name: not dialect_of(name).has_credentials(os.environ))  # dev1 should be able to work.
    projects = {name: _project_in(root / name) for name in _repositories_in(root) or [""]}
    is_new = not (root / "reconciler.yaml").exists()
    reaches = [
        package_hosts(root / name, (kind.name for kind in each.kinds)) for name, each in projects.items() if is_new
    ]
    hosts = list(dict.fromkeys(host for reach in reaches for host in reach.hosts))
    ports = list(dict.fromkeys(port for reach in reaches for port in reach.ports))
    return Starter({f"dev{n}": name for n, name in enumerate(installed, 1)}, projects, Reach(hosts, ports))


def _word(text: str) -> str:
    """Quoted, unless it is plainly a string to YAML."""
    plain = re.fullmatch(r"-{0,2}[A-Za-z][\w./-]*|\.[\w./-]*/[\w./-]*|\.venv", text, re.ASCII)
    return text if plain and text.lower() not in _NOT_STRINGS else json.dumps(text, ensure_ascii=False)


def _commands(key: str, meaning: str, commands: list[Command], example: str) -> list[str]:
    if not commands:
        return [f"  # {key}: {example}".ljust(_COMMENT_COLUMN) + f"# {meaning}"]
    listed = (f"    - [{', '.join(map(_word, command))}]" for command in commands)
    return [f"  {key}:".ljust(_COMMENT_COLUMN) + f"# {meaning}", *listed]


def _team_lines(starter: Starter) -> list[str]:
    # A command with a scope runs `setup` in the sandbox too.
    script = f"  script: {{{', '.join(['slots: 4', *starter.reach.settings])}}} "
    script = script.ljust(_COMMENT_COLUMN) + "# runs commands"
    if agents := [line for team, agent in starter.agents.items() for line in _agent_lines(team, agent, starter.reach)]:
        return [*agents, script]
    first, *rest = (f"  # {line[2:]}" for line in _agent_lines("dev1", "claude", starter.reach))
    return [script, first.ljust(_COMMENT_COLUMN) + "# claude, codex or gemini", *rest]


def _agent_lines(team: str, agent: str, reach: Reach) -> list[str]:
    # To write `strict` is to say that such a login has been given what it needs. Unwritten, the team's tasks wait.
    mode = "    # sandbox: strict" if unsupported_login(agent, os.environ) else "    sandbox: strict"
    has_address = any(address_in(split_host(host)[0]) for host in reach.hosts)
    return [
        f"  {team}:",
        f"    agent: {agent}",
        mode.ljust(_COMMENT_COLUMN) + "# hides your API key and home folder, and allows only these",
        *(f"    {line}" for line in reach.settings or ["hosts: []"]),
        *(["    # Your package index is at a private address, which must be listed too."] if has_address else []),
    ]


def _parallel() -> int:
    """A test suite often keeps two cores busy, and seldom all of the time."""
    cores = len(os.sched_getaffinity(0))
    return min(cores, 8, max(2, cores // 2))


def _setup_inputs(kinds: list[Kind]) -> list[str]:
    """The line is left out if any command of `setup` may depend on anything."""
    known = [kind.inputs or () for kind in kinds if kind.setup]
    if not (known and all(known)):
        return []
    globs = ", ".join(map(_word, dict.fromkeys(glob for inputs in known for glob in inputs)))
    return [f"  setup_inputs: [{globs}]  # setup's result is reused while these are the same"]


def _tests_lines(kinds: list[Kind]) -> list[str]:
    reports = [glob for kind in kinds for glob in kind.reports]
    if not reports:
        return []
    lines = ["  tests:", f"    reports: [{', '.join(map(_word, reports))}]  # the JUnit XML that verify leaves"]
    # `select` is given every test file of a change, so it cannot serve a project with two runners.
    if len(kinds) == 1 and (select := kinds[0].select):
        lines.append(f"    select: [{', '.join(map(_word, select))}]  # runs the test files that follow it")
    return lines


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, _LINE_WIDTH, initial_indent="  # ", subsequent_indent="  # ", break_on_hyphens=False)


def _repository_lines(project: Project) -> list[str]:
    setup = [command for kind in project.kinds for command in kind.setup]
    return [
        f"  branch: {json.dumps(project.branch, ensure_ascii=False)}",
        *_commands("setup", "runs in each fresh clone", setup, "[[npm, ci]]"),
        *_setup_inputs(project.kinds),
        *_commands("verify", "must pass before an agent's change lands", project.verify, "[[make, test]]"),
        *(line for note in project.notes for line in _comment(note)),
        *_tests_lines(project.kinds),
        f"  queue: {{parallel: {_parallel()}}}".ljust(_COMMENT_COLUMN)
        + "# runs of verify at once; for a database, use `services`",
        "  stack: 3".ljust(_COMMENT_COLUMN) + "# a ticket may start on top of this many changes that wait for you",
        "  # examiner: {team: dev1}      # a second agent writes tests from each task's text; up to half its budget",
        "  # include_ignored: [.env]     # ignored files of which agents and checks get a copy",
    ]


def _repositories_lines(projects: dict[str, Project]) -> list[str]:
    if "" in projects:
        return ["repository:", *_repository_lines(projects[""])]
    lines = ["repositories:".ljust(_COMMENT_COLUMN) + "# a task names one, as in `repository: NAME`"]
    for folder, project in projects.items():
        name = slug_of(folder) if id_problem(folder, NAME_MAX) else folder
        lines += [
            f"  {_word(name)}:",
            f"    path: {_word(folder)}",
            *(f"  {line}" for line in _repository_lines(project)),
        ]
    return lines


def _settings(starter: Starter) -> str:
    lines = [
        "# yaml-language-server: $schema=schemas/reconciler.schema.json",
        *("teams:", *_team_lines(starter), ""),
        *(*_repositories_lines(starter.projects), ""),
        *("limits:", "  daily_tokens: 1_000_000", ""),
    ]
    return "\n".join(lines)


def write_starter(root: Path, starter: Starter) -> list[str]:
    """Returns the names of the files that it made."""
    from reconciler.config.schemas import schema_files

    files = {f"schemas/{name}": text for name, text in schema_files().items()}
    files["state/.gitignore"] = "*\n"
    if not (root / "memory").exists():  # One that is there may hold the project's own files.
        files["memory/.gitignore"] = "*\n"
    if not (root / "reconciler.yaml").exists():
        files |= {"reconciler.yaml": _settings(starter), "pipelines/hello.yaml": _PIPELINE}
    return [name for name, text in sorted(files.items()) if durable.create(root / name, text.encode())]
