"""No name is really looked up here, and no host is asked for anything."""

import os
import shutil
from pathlib import Path

import pytest

from reconciler.agents import sandbox
from reconciler.cli.main import run
from reconciler.cli.package_hosts import package_hosts
from reconciler.spec.validate import check_settings


@pytest.fixture(autouse=True)
def _addresses(monkeypatch):
    known = {"index.company.test": ["10.1.2.3", "169.254.0.9"]}
    monkeypatch.setattr("reconciler.egress.dialing.resolve", lambda host, port: known.get(host, []))


def program(tmp_path, monkeypatch, name, script=""):
    (tmp_path / "bin").mkdir(exist_ok=True)
    (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")


def test_with_nothing_configured_they_are_the_public_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")

    hosts = package_hosts(tmp_path, ["pip", "npm", "make"]).hosts

    assert hosts == ["pypi.org", "registry.npmjs.org", "files.pythonhosted.org"]


def test_a_private_index_is_listed_with_its_address_and_without_its_login(tmp_path, monkeypatch):
    said = (
        "global.index-url='https://me:dummy@index.company.test/simple'\nglobal.extra-index-url='http://localhost:3141'"
    )
    program(tmp_path, monkeypatch, "python3", f'echo "{said}"')

    assert package_hosts(tmp_path, ["pip"]) == (["index.company.test", "10.1.2.3:443"], [3141])


def test_uv_has_its_project_s_index_and_its_lock_s(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[[tool.uv.index]]\nurl = "https://a.test/simple"\ndefault = true\n')
    (tmp_path / "uv.lock").write_text('sdist = { url = "https://files.test/x.tar.gz" }\n')

    assert {"a.test", "files.test"} <= set(hosts := package_hosts(tmp_path, ["uv"]).hosts)
    assert "pypi.org" not in hosts


def test_init_writes_strict_for_the_agents_that_can_work_in_it(tmp_path, monkeypatch):
    if problem := sandbox.why_unavailable(strict=True) or (not shutil.which("npm") and "npm is not installed"):
        pytest.skip(problem)
    program(tmp_path, monkeypatch, "claude")
    program(tmp_path, monkeypatch, "gemini")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    (tmp_path / "package.json").write_text('{"scripts": {"test": "node --test"}}')
    (Path.home() / ".npmrc").write_text("registry=https://npm.test/\n@ours:registry=https://ours.test/\n")

    assert run(["init", str(tmp_path)]) == 0

    settings, findings = check_settings(tmp_path / "reconciler.yaml")
    teams = {team.agent: (team.sandbox, team.hosts) for team in settings.teams.values()}
    assert (teams["claude"], teams["gemini"]) == (("strict", ("npm.test", "ours.test")), ("auto", ()))
    assert findings == ()
