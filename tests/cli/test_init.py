"""`init` writes settings that work for the project and the agents that it finds."""

import json
import shlex
import shutil

import pytest

from reconciler.cli.main import run
from reconciler.cli.project_kinds import Kind
from reconciler.engine.reconciler import Reconciler
from tests.support.project import git

VENV = "python3 -m venv .venv"
PIP = ".venv/bin/python -m pip install --quiet"
PYTEST = ".venv/bin/python -m pytest"
PACKAGE = json.dumps({"scripts": {"test": "node --test"}})
PROJECT = '[project]\nname = "p"\n[dependency-groups]\nbase = ["a>=1"]\ntests = ["pytest", {include-group = "base"}]\n'


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Commits the files, runs `init` with only these programs on PATH, and gives the settings that it wrote."""

    def settings_for(files, programs=(), within="."):
        root, path = tmp_path / "project", tmp_path / "bin"
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        git(tmp_path, "init", "-q", root)
        git(root, "add", "-A")
        path.mkdir()
        (path / "git").symlink_to(shutil.which("git"))
        for name in programs:
            (path / name).touch(mode=0o755)
        monkeypatch.setenv("PATH", str(path))
        monkeypatch.setattr("reconciler.sandbox.egress.dialing.resolve", lambda host, port: [])
        assert run(["init", str(root / within)]) == 0
        with Reconciler(root / within) as reconciler:
            return reconciler.context.settings

    return settings_for


def commands(settings):
    return [shlex.join(command) for command in (*settings.repository.setup, *settings.repository.verify)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"pyproject.toml": PROJECT, "uv.lock": ""},
            ["uv sync --locked --group tests", "uv run --no-sync python -m pytest"],
        ),
        ({"pyproject.toml": PROJECT}, [VENV, f"{PIP} -e . pytest 'a>=1'", PYTEST]),
        (
            {"requirements.txt": "", "tests/test_a.py": "import unittest\n"},
            [VENV, f"{PIP} -r requirements.txt", ".venv/bin/python -m unittest discover -s tests"],
        ),
        (
            {"setup.py": "setup(extras_require={'test': []})", "test_a.py": "def test_a(): pass\n"},
            [VENV, f"{PIP} -e '.[test]' pytest", PYTEST],
        ),
        ({"package.json": "\ufeff" + PACKAGE, "package-lock.json": ""}, ["npm ci", "npm test"]),
        (
            {"package.json": PACKAGE, "package-lock.json": "", ".gitignore": "package-lock.json"},
            ["npm install --no-package-lock", "npm test"],
        ),
        ({"package.json": PACKAGE, "pnpm-lock.yaml": ""}, ["pnpm install --frozen-lockfile", "pnpm test"]),
        (
            {"package.json": "[", "Makefile": "test := x\nlint check:\n"},
            ["npm install --no-package-lock", "make check"],
        ),
        ({"Cargo.toml": "[workspace]", "pyproject.toml": "[tool.ruff]"}, ["cargo fetch", "cargo test --workspace"]),
        ({"go.mod": "", "Makefile": "test:\n"}, ["go mod download", "go test ./..."]),
        ({"README.md": ""}, []),
    ],
)
def test_the_projects_kind_gives_setup_and_verify(init, files, expected):
    assert commands(init(files, ["uv"])) == expected


def test_in_a_package_the_commands_go_there_from_the_top(init):
    settings = init({"package-lock.json": "", "앱/no: one/package.json": PACKAGE}, within="앱/no: one")
    assert commands(settings) == ["npm ci", "env -C '앱/no: one' npm test"]


def test_each_installed_agent_is_a_team_and_one_with_a_key_comes_first(init, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "dummy")
    teams = init({"a": ""}, ["claude", "gemini"]).teams
    assert [(name, team.agent) for name, team in teams.items()][1:] == [("dev1", "gemini"), ("dev2", "claude")]


def test_without_bubblewrap_the_teams_are_strict_all_the_same_and_it_says_what_to_do(init, capsys):
    teams = init({"package.json": PACKAGE}, ["claude"]).teams

    assert {(team.sandbox, team.hosts) for team in teams.values()} == {("strict", ("registry.npmjs.org",))}
    said = capsys.readouterr().out
    assert all(words in said for words in ("is not installed", "will wait", "apt install", "`sandbox: auto`"))


@pytest.mark.parametrize(
    ("inputs", "written"),
    [
        ([("**/package.json", ".npmrc"), ("go.mod", ".npmrc")], ("**/package.json", ".npmrc", "go.mod")),
        ([("go.mod",), None], ()),
        ([], ()),
    ],
)
def test_setup_inputs_are_written_only_if_those_of_every_command_are_known(init, monkeypatch, inputs, written):
    kinds = [*(Kind("other", [["true"]], [], each) for each in inputs), Kind("make", [], [["make", "test"]])]
    monkeypatch.setattr("reconciler.cli.starter.kinds_of", lambda root: kinds)

    assert init({"a": ""}).repository.setup_inputs == written
