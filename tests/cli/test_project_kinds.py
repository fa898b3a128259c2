"""Which projects get `setup_inputs`, and what those cover."""

import json

import pytest

from reconciler.checks.handlers.setup.inputs import matching
from reconciler.cli.project_kinds import kinds_of
from tests.support.project import git

PYPROJECT = """[build-system]
requires = ["flit_core>=3.11,<4"]
build-backend = "flit_core.buildapi"
[project]
name = "p"
dependencies = ["colorama; platform_system == 'Windows'"]
"""
UV = {"pyproject.toml": PYPROJECT, "uv.lock": 'source = { editable = "." }', "src/p/setup.py": ""}
UV_WORKSPACE = UV | {"pyproject.toml": f"{PYPROJECT}[tool.uv.workspace]", "libs/a/pyproject.toml": PYPROJECT}
PIP = {
    "requirements.txt": "# Pinned.\nflask[async]>=3  # why\n\n-r requirements/base.txt",
    "requirements/base.txt": "a",
}
CARGO = {"Cargo.toml": "[workspace]", "crates/a/Cargo.toml": ""}


def package(**keys):
    return json.dumps({"scripts": {"test": "t", "build": "tsc"}, "dependencies": {"a": "^1.0.0", "b": "~2"}} | keys)


NPM = {"package.json": package(workspaces=["packages/*"]), "package-lock.json": "", "packages/a/package.json": "{}"}
PNPM = {"package.json": package(dependencies={"a": "workspace:*"}), "pnpm-lock.yaml": ""}
YARN = {"package.json": package(), "yarn.lock": "", ".yarnrc.yml": "yarnPath: .yarn/releases/yarn.cjs"}


@pytest.fixture
def inputs_of(tmp_path, monkeypatch):
    def inputs_of(files, within="."):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        git(tmp_path, "init", "-q")
        git(tmp_path, "add", "-A")
        monkeypatch.setattr("shutil.which", lambda name, **_: name)
        return kinds_of(tmp_path / within)[0].inputs

    return inputs_of


@pytest.mark.parametrize(
    ("files", "covered"),
    [
        (UV, ["pyproject.toml", "uv.lock", ".python-version"]),
        (UV_WORKSPACE, ["libs/new/pyproject.toml"]),
        (PIP, [*PIP, "setup.py"]),
        (NPM, [*NPM, "packages/new/package.json", ".npmrc"]),
        (PNPM, [*PNPM, "pnpm-workspace.yaml"]),
        (YARN, [*YARN, ".yarn/releases/yarn.cjs"]),
        (CARGO, [*CARGO, "Cargo.lock", ".cargo/config.toml"]),
        ({"go.mod": ""}, ["go.mod", "go.sum", "tools/go.mod", "go.work"]),
    ],
)
def test_an_ordinary_project_gets_its_manifests_and_no_source(inputs_of, files, covered):
    assert matching(inputs_of(files), [*covered, "src/p/__init__.py", "src/a.js", "README.md"]) == covered


def test_a_package_of_a_monorepo_counts_from_the_top(inputs_of):
    inputs = inputs_of({f"apps/api/{name}": text for name, text in UV.items()}, "apps/api")

    assert matching(inputs, ["apps/api/uv.lock", "uv.toml", "apps/web/uv.lock"]) == ["apps/api/uv.lock", "uv.toml"]


@pytest.mark.parametrize(
    "files",
    [
        NPM | {"package.json": package(scripts={"prepare": "tsc"})},
        NPM | {"packages/a/package.json": package(scripts={"postinstall": "node gen.js"})},
        NPM | {"packages/a/binding.gyp": ""},
        *(NPM | {"package.json": package(devDependencies={"a": at})} for at in ("file:lib", "../a", "vendor/a.tgz")),
        PNPM | {".pnpmfile.cjs": ""},
        PNPM | {"package.json": package(pnpm={"patchedDependencies": {"a": "patches/a.patch"}})},
        PNPM | {"package.json": package(dependenciesMeta={"a": {"injected": True}})},
        PNPM | {"pnpm-workspace.yaml": "patchedDependencies:\n  a: patches/a.patch"},
        YARN | {"package.json": package(resolutions={"a": "patch:a@1#./a.patch"})},
        YARN | {".yarnrc.yml": "plugins:\n  - path: mine.js"},
        UV | {"setup.py": ""},
        *(
            UV | {"pyproject.toml": PYPROJECT + more}
            for more in (
                'dynamic = ["version"]',
                "[tool.hatch.build.targets.wheel.hooks.custom]",
                '[tool.setuptools]\next-modules = [{name = "c"}]',
                '[tool.uv.sources]\na = {path = "libs/a"}',
                "[tool.uv.sources]\na = {workspace = true, editable = false}",
                '[dependency-groups]\ndev = ["a @ file:///srv/a"]',
            )
        ),
        UV | {"pyproject.toml": PYPROJECT.replace("flit_core>", "maturin>")},
        UV | {"pyproject.toml": PYPROJECT.replace("flit_core>", "setuptools-scm>")},
        UV | {"uv.lock": 'source = { directory = "libs/a" }'},
        UV_WORKSPACE | {"libs/a/setup.py": ""},
        {"setup.py": ""},
        *(PIP | {"requirements/base.txt": line} for line in (".", "libs/a", "a-1.whl", "-f wheels", "-r ../pins.txt")),
        CARGO | {"crates/a/build.rs": ""},
    ],
)
def test_one_that_runs_its_own_code_or_copies_a_local_package_gets_none(inputs_of, files):
    assert inputs_of(files) is None
