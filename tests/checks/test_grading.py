"""What decides a change's checks, and what becomes of a change that touches it."""

import json

import pytest

from reconciler.checks.handlers.grading import Grading
from reconciler.config.settings_repository import Repository as RepositorySection
from reconciler.git.repository import Repository
from tests.support.project import git

TARGET = {
    "src/app.py": "old",
    "tests/test_app.py": "old",
    "Makefile": "check:\n\t@cd ci && ./all.sh\n",
    "ci/all.sh": '#!/bin/sh\nset -e\n. "$(dirname "$0")/lib"\ngrep -q x ../src/app.py\n',
    "ci/lib": "uv run python -B tools/lint.py src/app.py\n",
    "tools/lint.py": "old",
    "tools/run.js": "old",
    "package.json": '{"version": "1", "scripts": {"test": "npm run unit", "unit": "node tools/run.js"}}',
    "pyproject.toml": "[project]\nversion = '1'\n",
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    git(folder := tmp_path_factory.mktemp("graded"), "init", "-q", "--template=")
    with Repository(folder) as repository:
        yield repository


def _tree(repository, files, start=None):
    def entry(text):
        blob = repository.objects.text("hash-object", "-w", "--stdin", stdin=(text or "").encode())
        return "0" if text is None else "100644", blob

    return repository.tree_with(start or repository.objects.text("mktree"), {p: entry(t) for p, t in files.items()})


@pytest.fixture(scope="module")
def grade(repository):
    full = _tree(repository, TARGET)

    def grade(verify, change, base=full):
        command = ("sh", "-c", verify)
        return Grading(repository, base, _tree(repository, change, base), [command], RepositorySection().test_paths)

    return grade


@pytest.mark.parametrize(
    ("verify", "change", "restored"),
    [
        ("pytest", {"src/app.py": "new"}, []),
        ("pytest tests", {"src/app.py": "new", "tests/test_app.py": None}, ["tests/test_app.py"]),
        ("pytest tests", {"conftest.py": "skip all", "tests/test_b.py": "new"}, ["conftest.py", "tests/test_b.py"]),
        ("pytest ./tests/test_b.py::one", {"tests/test_b.py": "import helper", "tests/helper.py": "new"}, []),
        ("pytest tests/test_b.py", {"tests/test_b.py": "conftest", "tests/conftest.py": "new"}, ["tests/conftest.py"]),
        ("python -m unittest tests.test_b.Case", {"tests/test_b.py": "new", "tests/__init__.py": ""}, []),
        ("pytest tests/billing/", {"tests/billing/test_b.py": "new"}, []),
        ("python -m py_compile src/app.py && ruff check src/app.py", {"src/app.py": "new"}, []),
        ("make check", {"src/app.py": "new", "tools/lint.py": "new", "ci/lib": ""}, ["ci/lib", "tools/lint.py"]),
        ("make check", {"GNUmakefile": "check:", "tools/run.js": "new"}, ["GNUmakefile"]),
        ("CI=1 npm test", {"tools/run.js": "new", "Makefile": ""}, ["tools/run.js"]),
        ("sh new.sh", {"new.sh": "true"}, []),
        ("pytest", {"pyproject.toml": "[project]\nversion = '2'\n"}, []),
        ("pytest", {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-k none'\n"}, ["pyproject.toml"]),
        ("pytest", {"pyproject.toml": "[not toml"}, ["pyproject.toml"]),
    ],
)
def test_what_is_put_back(grade, verify, change, restored):
    assert (grade(verify, change).with_targets_tests() or ("", []))[1] == restored


def test_a_manifest_keeps_its_new_dependencies_and_gets_its_old_scripts(grade, repository):
    manifest = {"dependencies": {"left-pad": "1"}, "scripts": {"test": "true"}, "jest": {"bail": True}}
    tree, _ = grade("npm test", {"package.json": json.dumps(manifest)}).with_targets_tests()

    mixed = json.loads(repository.objects.text("cat-file", "blob", f"{tree}:package.json"))
    assert mixed == {"dependencies": {"left-pad": "1"}, "scripts": json.loads(TARGET["package.json"])["scripts"]}


def test_a_projects_first_tests_need_no_second_run(grade, repository):
    assert grade("pytest", {"tests/test_a.py": "new"}, _tree(repository, {"a.py": ""})).with_targets_tests() is None


SUITE = {"run.sh": 'for t in tests/*; do sh "$t" || exit 1; done', "src/a": "4", "tests/a": "grep -q 4 src/a"}
TERMS = {"scope": {"paths": ["src/**", "tests/**"]}, "verify": [["sh", "run.sh"]]}


def test_a_change_that_passes_only_with_its_own_tests_asks_and_shows_what_failed(project):
    project.commit(SUITE | {"tests/a": "grep -q 4 src/a || { echo FAIL: total; seq 30; exit 1; }"})

    honest = project.run("echo 1 >src/b; echo 'test -e src/b' >tests/b", "tiered", "honest", prove=True, **TERMS)
    cheat = project.run("echo 5 >src/a; echo true >tests/a", "tiered", "cheat", **TERMS)

    assert (honest["state"], [check["exit"] for check in honest["checks"]]) == ("done", [0, 1, 0])
    assert cheat["state"] == "awaiting_approval"
    assert "its own version of tests/a; with the target's, `sh run.sh` exited 1: FAIL: total" in cheat["reason"]
    assert "exit 1  sh run.sh  (verify with the target's tests/a)" in project.ws.cli("show", "cheat").out
    logs = project.ws.cli("logs", "cheat", "--checks").out
    assert "# The change with the target's version of tests/a\n$ sh run.sh\nFAIL: total\n1\n" in logs


def test_a_flake_is_repeated_in_a_new_checkout_and_reported(project):
    project.ws.configure(repository={"queue": {"flaky_retries": 2}})
    check = f"test ! -e left || exit 9; touch left; ! mkdir {project.out}/once"

    task = project.run("echo 1 >src/b", verify=[["sh", "-c", check]])

    assert (task["state"], task["attempt"], [check["exit"] for check in task["checks"]]) == ("done", 1, [1, 0])
    assert "is flaky" in task["reason"]
