"""The guide's files work as they are written, and the recipes are what `init` writes."""

import json
import re

import pytest
import yaml

from reconciler.cli.project_kinds import kinds_of
from tests.support.outside_data import CHECKOUT
from tests.support.project import Project


def blocks(page, language, under=""):
    text = (CHECKOUT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(f"```{language}\n(.*?)```", text[text.index(under) :], re.DOTALL)


def test_the_guides_settings_tickets_and_pipeline_are_taken(ws):
    Project(ws)
    *settings, pipeline = blocks("guide.md", "yaml")
    for part in settings:
        ws.configure(**{key: value for key, value in yaml.safe_load(part).items() if key != "env_file"})
    ws.write("pipelines/release-notes.yaml", pipeline)
    for name, text in zip(("korean-help", "note-tests"), blocks("guide.md", "markdown"), strict=True):
        ws.write(f"tickets/{name}.md", text)

    ws.cli("validate")
    assert "(after korean-help)" in ws.cli("dispatch", ws / "tickets", "--team", "dev1", "--dry-run").out
    assert "release-notes-1.sign-off" in ws.cli("run", "release-notes", "--dry-run").out


@pytest.mark.parametrize(
    ("heading", "files"),
    [
        ("## Python with uv", {"pyproject.toml": '[project]\n[dependency-groups]\ntests = ["pytest"]', "uv.lock": ""}),
        ("## npm", {"package.json": json.dumps({"scripts": {"test": "t"}}), "package-lock.json": ""}),
        ("## pnpm", {"package.json": json.dumps({"scripts": {"test": "t", "build": "b"}}), "pnpm-lock.yaml": ""}),
    ],
)
def test_a_recipe_is_what_init_finds(tmp_path, monkeypatch, heading, files):
    monkeypatch.setattr("shutil.which", lambda name, **_: name)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (kind,) = kinds_of(tmp_path)
    recipe = yaml.safe_load(blocks("projects.md", "yaml", heading)[0])
    assert recipe["repository"] == {"setup": kind.setup, "setup_inputs": list(kind.inputs), "verify": kind.verify}


def test_the_recipe_for_pull_requests_is_valid(ws):
    ws.write("secrets.env", "")
    ws.configure(**yaml.safe_load(blocks("projects.md", "yaml", "## Pull requests")[0]) | {"env_file": "secrets.env"})
    assert ws.json("validate")["findings"] == []
