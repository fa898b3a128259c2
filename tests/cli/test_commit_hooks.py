"""What husky and pre-commit check either joins `verify`, or is said not to run."""

import json
import subprocess

import pytest

from reconciler.cli.commit_hooks import hooks_outside
from tests.support.project import FILES, Project

LOCAL = "repos:\n- repo: local\n  hooks: [{id: spelling, language: pygrep}]\n"
REMOTE = "repos:\n- repo: https://git.test/ruff\n  hooks: [{id: ruff}]\n"


@pytest.fixture
def hooks_of(tmp_path, monkeypatch):
    def hooks_of(files, verify=(("npm", "test", "--", "--run"),)):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr("shutil.which", lambda name, **_: name)
        return hooks_outside(tmp_path, verify)

    return hooks_of


@pytest.mark.parametrize(
    "script", ["! grep -r colour src\n", '#!/bin/sh\nWORD=colour\nif grep -r "$WORD" src; then\n  exit 1\nfi\n']
)
def test_the_command_refuses_what_the_hook_does(hooks_of, tmp_path, script):
    (hook,) = hooks_of({".husky/pre-commit": script, "src/a.js": "color"})
    assert subprocess.run(hook.command, cwd=tmp_path).returncode == 0

    (tmp_path / "src/a.js").write_text("colour")
    assert subprocess.run(hook.command, cwd=tmp_path, capture_output=True).returncode == 1
    assert hooks_of({}, [hook.command]) == []


@pytest.mark.parametrize(
    ("files", "obstacle"),
    [
        ({".husky/pre-commit": "npm run x", "package.json": '{"scripts": {"x": "lint-staged"}}'}, "staged files"),
        ({".husky/pre-commit": "eslint $(git diff --cached --name-only)"}, "staged files"),
        ({"package.json": json.dumps({"husky": {"hooks": {"pre-commit": "pretty-quick"}}})}, "staged files"),
        ({".husky/pre-push": "npm run e2e"}, "for pushes"),
        ({".pre-commit-config.yaml": REMOTE}, "download"),
        ({".pre-commit-config.yaml": "repos: ["}, "none that can be read"),
    ],
)
def test_what_cannot_run_in_a_check_has_its_reason(hooks_of, files, obstacle):
    (hook,) = hooks_of(files)

    assert obstacle in hook.obstacle


def test_what_verify_runs_already_is_not_added(hooks_of):
    assert hooks_of({".husky/pre-commit": '#!/bin/sh\n. "$(dirname -- "$0")/_/husky.sh"\n\nnpm run test\n'}) == []


def test_pre_commit_is_added_if_it_has_nothing_to_download(hooks_of):
    assert hooks_of({".pre-commit-config.yaml": LOCAL}) == [
        ("pre-commit (spelling)", ["pre-commit", "run", "--all-files"], "", "")
    ]


def test_doctor_warns_until_verify_runs_the_hook(ws):
    Project(ws, FILES | {".pre-commit-config.yaml": REMOTE})

    def said():
        return [
            (each["status"], each["fix"]) for each in ws.json("doctor", code=None)["checks"] if each["name"] == "hooks"
        ]

    [(status, fix)] = said()
    assert status == "warning"
    assert fix.startswith("Install pre-commit, and list the hosts")
    assert fix.endswith("Then add `pre-commit run --all-files` to repository.verify")
    ws.configure(repository={"verify": ["uvx pre-commit run --all-files"]})
    assert said() == []
