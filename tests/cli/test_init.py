"""`init` writes settings that work for the project and the agents that it finds."""

import json
import shlex
import shutil

import pytest

from reconciler.cli.main import run
from reconciler.cli.project_kinds import Kind
from reconciler.cli.project_kinds.poetry import main_requirements
from reconciler.engine.reconciler import Reconciler
from tests.support.project import git

VENV = "python3 -m venv .venv"
PIP = ".venv/bin/python -m pip install --quiet"
PYTEST = ".venv/bin/python -m pytest"
PACKAGE = json.dumps({"scripts": {"test": "node --test"}})
PROJECT = '[project]\nname = "p"\n[dependency-groups]\nbase = ["a>=1"]\ntests = ["pytest", {include-group = "base"}]\n'
BUNDLE = "env BUNDLE_PATH=vendor/bundle BUNDLE_FROZEN=true bundle"
POETRY = """[build-system]
[tool.poetry.group.docs.dependencies]
sphinx = "*"
[tool.poetry.group.unit]
optional = true
dependencies = {pytest = "^8.1", pytest-mock = "*"}
"""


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
        ({"Cargo.toml": "", "Cargo.lock": ""}, ["cargo fetch --locked", "cargo test"]),
        ({"package.json": PACKAGE, "yarn.lock": "", ".yarnrc.yml": ""}, ["yarn install --immutable", "yarn test"]),
        ({"pyproject.toml": POETRY}, [VENV, f"{PIP} -e . 'pytest>=8.1,<9' pytest-mock pytest", PYTEST]),
        ({"pom.xml": ""}, ["mvn --batch-mode test"]),
        ({"pom.xml": "", "mvnw": ""}, ["sh mvnw --batch-mode test"]),
        ({"build.gradle.kts": "", "gradlew": ""}, ["sh gradlew --no-daemon --continue test"]),
        ({"Gemfile": "", "Gemfile.lock": "", "spec/a_spec.rb": ""}, [f"{BUNDLE} install", f"{BUNDLE} exec rspec"]),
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
    assert [(name, team.agent) for name, team in teams.items()][:2] == [("dev1", "gemini"), ("dev2", "claude")]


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


def test_poetry_installs_into_the_clone_with_the_optional_group_of_the_tests(init):
    install, tests = commands(init({"pyproject.toml": POETRY, "poetry.lock": 'name = "pytest"'}, ["poetry"]))

    assert install.endswith("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction --with unit")
    assert tests == PYTEST


@pytest.mark.parametrize(
    ("entry", "requirement"),
    [
        ("^0.2.3", "a>=0.2.3,<0.3"),
        ("~1.2.3", "a>=1.2.3,<1.3"),
        ("1.2.*", "a==1.2.*"),
        ("^1 || >=2, !=2.1", "a>=2,!=2.1"),
        ({"version": "*", "extras": ["b", "c"], "python": "<3.11"}, 'a[b,c] ; python_version < "3.11"'),
        ({"git": "https://git.test/a", "tag": "v1"}, "a @ git+https://git.test/a@v1"),
    ],
)
def test_poetrys_constraints_are_spelled_as_pip_does(entry, requirement):
    assert main_requirements({"tool": {"poetry": {"dependencies": {"python": "^3.9", "a": entry}}}}) == [requirement]


@pytest.mark.parametrize(
    ("files", "programs", "reports"),
    [
        ({"go.mod": ""}, ["gotestsum"], (".git/junit-go.xml",)),
        ({"Cargo.toml": ""}, ["cargo-nextest"], ("target/nextest/default/*.xml",)),
        ({"pom.xml": ""}, [], ("**/target/surefire-reports/TEST-*.xml",)),
        ({"build.gradle": ""}, [], ("**/build/test-results/**/TEST-*.xml",)),
        ({"package.json": PACKAGE}, [], ()),
    ],
)
def test_a_runner_that_can_report_is_set_up_without_a_note(init, capsys, files, programs, reports):
    assert init(files, programs).repository.tests.reports == reports
    assert "exit codes" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "remedy"),
    [
        ({"go.mod": ""}, "gotestsum"),
        ({"Cargo.toml": ""}, "cargo-nextest"),
        ({"package.json": PACKAGE.replace("node --test", "jest")}, "jest-junit"),
    ],
)
def test_one_that_cannot_is_named_in_the_output_and_in_a_comment(init, capsys, tmp_path, files, remedy):
    assert init(files).repository.tests.reports == ()
    assert remedy in capsys.readouterr().out
    assert remedy in (tmp_path / "project/reconciler.yaml").read_text()


def test_select_is_left_out_where_there_are_two_runners(init):
    tests = init({"package.json": PACKAGE.replace("node --test", "vitest"), "go.mod": ""}).repository.tests

    assert (tests.reports, tests.select) == ((".git/junit-vitest.xml",), None)


def test_a_commit_hook_joins_verify_or_is_said_not_to_run(init, capsys):
    settings = init({"package.json": PACKAGE, ".husky/pre-commit": "npm test\nnpm run lint\nnpx lint-staged\n"})

    assert commands(settings)[1:] == ["npm test", "npm run lint"]
    assert "`npx lint-staged` of husky's pre-commit hook will not run" in capsys.readouterr().out
