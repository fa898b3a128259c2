"""The files that a new workspace starts with."""

import json
from pathlib import Path

from reconciler import durable
from reconciler.git.command import Git, GitFailed

_SETTINGS = """\
# yaml-language-server: $schema=schemas/reconciler.schema.json
teams:
  script: {slots: 4}            # runs commands
  # dev1: {agent: claude}       # or codex, or gemini

repository:
  branch: $branch
  # verify: [[make, test]]      # must pass before an agent's change lands

limits:
  daily_tokens: 1_000_000
"""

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


def write_starter(root: Path) -> list[str]:
    """Returns the names of the files that it made."""
    from reconciler.spec.schemas import schema_files

    files = {f"schemas/{name}": text for name, text in schema_files().items()}
    files["state/.gitignore"] = "*\n"
    if not (root / "memory").exists():  # One that is there may hold the project's own files.
        files["memory/.gitignore"] = "*\n"
    if not (root / "reconciler.yaml").exists():
        settings = _SETTINGS.replace("$branch", json.dumps(_current_branch(root), ensure_ascii=False))
        files |= {"reconciler.yaml": settings, "pipelines/hello.yaml": _PIPELINE}
    return [name for name, text in sorted(files.items()) if durable.create(root / name, text.encode())]
