"""Python projects, which uv, Poetry or pip installs."""

import re
import shutil
import tomllib
from pathlib import Path
from typing import Any, cast

from reconciler.cli.project_kinds import poetry
from reconciler.cli.project_kinds.project import Command, Kind, Project, no_report
from reconciler.sandbox.cli_settings import section

_TESTS_READ = 20
_LOCK_BYTES_MAX = 64 * 1024 * 1024
_PIP_INSTALL = (".venv/bin/python", "-m", "pip", "install", "--quiet")
_FOR_TESTS = ("test", "tests", "testing", "dev")
_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_REQUIREMENTS = ("requirements.txt", "requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt")
_UV_INPUTS = ("pyproject.toml", "setup.cfg", "uv.lock", "uv.toml", ".python-version")
_POETRY_INPUTS = ("pyproject.toml", "poetry.lock", "poetry.toml", ".python-version")
_PIP_INPUTS = ("pyproject.toml", "setup.py", "setup.cfg", ".python-version")
_REQUIREMENT_INPUTS = ("*requirements*.txt", "*constraints*.txt", "requirements/")


def python(project: Project) -> Kind | None:
    if not any(map(project.has, _PYTHON_FILES)):
        return None
    manifest, runner = project.parsed("pyproject.toml", tomllib.loads), _python_tests(project)
    lock = project.holder_of("uv.lock")
    if "project" in manifest and (lock or "uv" in section(manifest, "tool")) and shutil.which("uv"):
        kind = _uv(project, manifest, runner, lock)
    elif project.holder_of("poetry.lock") == project.folder and shutil.which("poetry"):
        kind = _poetry(project, manifest, runner)
    else:
        kind = _pip(project, manifest, runner)
    if runner and "pytest" not in runner:
        notes = no_report("unittest writes no test report", "run them with pytest in verify")
        return kind._replace(notes=(*kind.notes, *notes))
    return kind


def _group_and_extra(manifest: dict[str, Any]) -> tuple[str | None, str | None]:
    """The dependency group and the extra that hold what the tests need."""
    extras = section(manifest, "project", "optional-dependencies") or section(manifest, "tool", "poetry", "extras")
    return _for_tests(section(manifest, "dependency-groups")), _for_tests(extras)


def _uv(project: Project, manifest: dict[str, Any], runner: Command, lock: Path | None) -> Kind:
    group, extra = _group_and_extra(manifest)
    options = [*(["--group", group] if group else []), *(["--extra", extra] if extra else [])]
    undeclared = "pytest" in runner and not re.search(r"""["']pytest\b""", project.text("pyproject.toml"))
    tests = ("uv", "run", "--no-sync", *(["--with", "pytest"] if undeclared else []), "python", *runner)
    # `--frozen` would install from a lock file that no longer fits the manifest, and pass.
    setup = project.command("uv", "sync", *(["--locked"] if lock else []), *options)
    is_workspace = lock not in (None, project.folder) or "workspace" in section(manifest, "tool", "uv")
    globs = [f"**/{name}" for name in _UV_INPUTS] if is_workspace else project.here_and_above(_UV_INPUTS)
    return Kind("uv", [setup], [project.command(*tests)] if runner else [], project.inputs(globs))


def _poetry(project: Project, manifest: dict[str, Any], runner: Command) -> Kind:
    """Poetry refuses a stale lock file by itself, and installs every group that is not optional."""
    _, extra = _group_and_extra(manifest)
    groups = poetry.optional_test_groups(manifest, _FOR_TESTS)
    options = [*(["--with", ",".join(groups)] if groups else []), *(["--extras", extra] if extra else [])]
    in_the_clone = ("env", "POETRY_VIRTUALENVS_CREATE=true", "POETRY_VIRTUALENVS_IN_PROJECT=true")
    setup = [project.command(*in_the_clone, "poetry", "install", "--no-interaction", *options)]
    if "pytest" in runner and 'name = "pytest"' not in project.text("poetry.lock", _LOCK_BYTES_MAX):
        setup.append(project.command(*_PIP_INSTALL, "pytest"))
    verify = [project.command(".venv/bin/python", *runner)] if runner else []
    return Kind("poetry", setup, verify, project.inputs(project.here_and_above(_POETRY_INPUTS)))


def _pip(project: Project, manifest: dict[str, Any], runner: Command) -> Kind:
    group, extra = _group_and_extra(manifest)
    packages: list[str] = []
    if section(manifest, "tool", "poetry").get("package-mode") is False:
        packages += poetry.main_requirements(manifest)
    elif project.has("setup.py") or {"project", "build-system"} & manifest.keys():
        extra = extra or next((name for name in _FOR_TESTS if _has_old_style_extra(project, name)), None)
        packages += ["-e", f".[{extra}]" if extra else "."]
    names = (form.format(name) for form in (*_REQUIREMENTS, "requirements/{}.txt") for name in _FOR_TESTS)
    packages += [word for name in dict.fromkeys(names) if project.has(name) for word in ("-r", name)]
    packages += _members(section(manifest, "dependency-groups"), group, set()) if group else []
    packages += poetry.test_requirements(manifest, _FOR_TESTS)
    packages += ["pytest"] if "pytest" in runner and "pytest" not in packages else []
    setup = [project.command("python3", "-m", "venv", ".venv")]
    setup += [project.command(*_PIP_INSTALL, *packages)] if packages else []
    inputs = project.inputs(project.here_and_above((*_PIP_INPUTS, *_REQUIREMENT_INPUTS)))
    notes = tuple(
        f"{tool} is not on PATH, so pip installs the project, and {tool}.lock is neither used nor checked."
        for tool in ("uv", "poetry")
        if project.holder_of(f"{tool}.lock") and not shutil.which(tool)
    )
    return Kind("pip", setup, [project.command(".venv/bin/python", *runner)] if runner else [], inputs, notes=notes)


def _for_tests(names: dict[str, Any]) -> str | None:
    return next((name for name in _FOR_TESTS if name in names), None)


def _has_old_style_extra(project: Project, name: str) -> bool:
    pattern = rf"""extras_require.*?(?:["']{name}["']\s*:|^{name}\s*=)"""
    return any(re.search(pattern, project.text(file), re.DOTALL | re.MULTILINE) for file in ("setup.py", "setup.cfg"))


def _members(groups: dict[str, Any], name: str, seen: set[str]) -> list[str]:
    """Spelled out, since the pip of most Pythons does not read dependency groups."""
    entries = cast(list[Any], groups[name]) if isinstance(groups.get(name), list) and name not in seen else []
    seen.add(name)
    included = (str(section(entry).get("include-group")) for entry in entries if not isinstance(entry, str))
    own = [entry for entry in entries if isinstance(entry, str)]
    return own + [member for other in included for member in _members(groups, other, seen)]


def _python_tests(project: Project) -> Command:
    """Python's arguments that run the tests, if there are any."""
    tests = [path for path in project.files() if re.fullmatch(r"(test_.*|.*_test|tests?)\.py", path.name)]
    settings = (*_PYTHON_FILES, "tox.ini", "requirements-dev.txt")
    if project.has("pytest.ini") or any("pytest" in project.text(name) for name in settings):
        return ["-m", "pytest"]
    if not tests:
        return []
    if project.has("manage.py"):
        return ["manage.py", "test"]
    folder, texts = tests[0].parent, [project.text(str(path)) for path in tests[:_TESTS_READ]]
    # Where `unittest` might miss a test it would pass, and pytest runs both kinds.
    plain = all("unittest" in text and "pytest" not in text and "\ndef test" not in text for text in texts)
    if plain and all(path.parent == folder and path.name.startswith("test") for path in tests):
        is_package = folder.parts and project.has(f"{folder}/__init__.py") and len(folder.parts) == 1
        return ["-m", "unittest", "discover", "-s", str(folder), *(["-t", "."] if is_package else [])]
    return ["-m", "pytest"]
