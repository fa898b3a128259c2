"""No name is really looked up here, and no host is asked for anything."""

import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from reconciler.cli.main import run
from reconciler.cli.package_hosts import package_hosts
from reconciler.config.validate import check_settings
from tests.support.project import FILES, Project


@pytest.fixture(autouse=True)
def _addresses(monkeypatch):
    known = {"index.company.test": ["10.1.2.3", "169.254.0.9"]}
    monkeypatch.setattr("reconciler.sandbox.egress.dialing.resolve", lambda host, port: known.get(host, []))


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


def test_init_lists_the_index_for_every_team_and_leaves_a_cloud_login_to_the_operator(tmp_path, monkeypatch, capsys):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    program(tmp_path, monkeypatch, "claude")
    program(tmp_path, monkeypatch, "gemini")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    (tmp_path / "package.json").write_text('{"scripts": {"test": "node --test"}}')
    (Path.home() / ".npmrc").write_text("registry=https://npm.test/\n@ours:registry=https://ours.test/\n")

    assert run(["init", str(tmp_path)]) == 0

    settings, findings = check_settings(tmp_path / "reconciler.yaml")
    teams = {team.agent: team for team in settings.teams.values()}
    assert {(team.sandbox, team.hosts) for team in teams.values()} == {("strict", ("npm.test", "ours.test"))}
    assert (teams["claude"].sandbox_is_default, teams["gemini"].sandbox_is_default, findings) == (False, True, ())
    assert "GOOGLE_GENAI_USE_VERTEXAI makes it log in to a cloud provider" in capsys.readouterr().out


def lines_from_doctor(ws):
    """The settings that it gives, by team."""
    fixes = [(each["name"], each["fix"]) for each in ws.json("doctor", code=None)["checks"]]
    lines = [(name, re.findall(r"`((?:hosts|ports): \[.*?\])`", fix)) for name, fix in fixes]
    return {name.removeprefix("strict "): yaml.safe_load("\n".join(found)) for name, found in lines if found}


@pytest.mark.parametrize(
    ("setup", "files", "needed"),
    [
        ("uv sync", {}, {"hosts": ["index.company.test", "10.1.2.3:443"]}),
        ("make deps", {"Cargo.toml": ""}, {"hosts": ["index.crates.io", "static.crates.io"]}),
        (
            "sh -c 'cd api && uv sync --index http://localhost:3141'",
            {},
            {"hosts": ["index.company.test", "10.1.2.3:443"], "ports": [3141]},
        ),
        ("touch made", {}, None),
    ],
)
def test_doctor_gives_the_lines_that_a_team_of_an_earlier_release_needs(ws, setup, files, needed):
    Project(ws, FILES | files)
    ws.write("keys.env", "UV_DEFAULT_INDEX=https://index.company.test/simple")
    ws.configure(teams={"old": {"command": ["true"]}}, repository={"setup": [setup]}, env_file="keys.env")
    assert lines_from_doctor(ws) == ({"old": needed} if needed else {})

    ws.configure(teams={"old": {"command": ["true"], **(needed or {})}})
    assert lines_from_doctor(ws) == {}


POM = """<project xmlns="http://maven.apache.org/POM/4.0.0"><url>https://home.test</url>
<repositories><repository><url>https://jars.test/m2</url></repository></repositories>
<distributionManagement><repository><url>https://upload.test</url></repository></distributionManagement></project>"""
GRADLE = (
    'repositories { mavenCentral(); maven { url = uri("https://jars.test/m2") } }\npom { url = "https://home.test" }'
)


@pytest.mark.parametrize(
    ("kind", "name", "text", "hosts"),
    [
        ("go", "go.mod", "", ["proxy.golang.org", "sum.golang.org", "storage.googleapis.com"]),
        ("maven", "pom.xml", POM, ["repo.maven.apache.org", "jars.test"]),
        ("gradle", "build.gradle.kts", GRADLE, ["repo.maven.apache.org", "jars.test"]),
        ("bundler", "Gemfile", "source 'https://gems.test'\n# source 'https://old.test'", ["gems.test"]),
        ("poetry", "pyproject.toml", '[[tool.poetry.source]]\nurl = "https://a.test/simple"', ["a.test"]),
    ],
)
def test_each_toolchain_has_the_hosts_that_it_downloads_from(tmp_path, kind, name, text, hosts):
    (tmp_path / name).write_text(text)

    assert package_hosts(tmp_path, [kind], env={"PATH": ""}).hosts == hosts
