"""Tells from a project's files how it is installed and tested, for `init` to write as `setup` and `verify`.

Each kind installs into the clone and never uses an environment of the operator's, so its checks see the change with
or without a sandbox. A file that cannot be read counts as absent: `doctor --trial` is what proves the guess.
"""

import contextlib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from reconciler.checks.handlers.setup.inputs import matching
from reconciler.checks.handlers.setup.manifests import Manifests
from reconciler.files import Unreadable, read_text
from reconciler.git.command import Git, GitFailed
from reconciler.sandbox.cli_settings import section

Command = list[str]

_MANIFEST_BYTES_MAX = 1024 * 1024
_TESTS_READ = 20
_FOR_TESTS = ("test", "tests", "testing", "dev")
_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_REQUIREMENTS = ("requirements.txt", "requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt")
_NODE_LOCKS = {
    "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile"],
    "yarn.lock": ["yarn", "install", "--frozen-lockfile"],
    "package-lock.json": ["npm", "ci"],
    "npm-shrinkwrap.json": ["npm", "ci"],
}
_NODE_INPUTS = {
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
    "pnpm": ("pnpm-lock.yaml", "pnpm-workspace.yaml"),
    "yarn": ("yarn.lock", ".yarnrc", ".yarnrc.yml", ".yarn/"),
}
_UV_INPUTS = ("pyproject.toml", "setup.cfg", "uv.lock", "uv.toml", ".python-version")
_PIP_INPUTS = ("pyproject.toml", "setup.py", "setup.cfg", ".python-version")
_REQUIREMENT_INPUTS = ("*requirements*.txt", "*constraints*.txt", "requirements/")
_CARGO_INPUTS = ("**/Cargo.toml", "**/Cargo.lock", "**/.cargo/config*", "**/rust-toolchain*")
_GO_INPUTS = ("**/go.mod", "**/go.sum", "**/go.work", "**/go.work.sum")


class Kind(NamedTuple):
    name: str
    setup: list[Command]
    verify: list[Command]
    inputs: tuple[str, ...] | None = None
    """Globs, from the repository's top, for all that `setup` depends on. None if that may be anything."""


class Project:
    """A folder, which may be one package of a larger repository. Commands always start at that repository's top."""

    def __init__(self, folder: Path) -> None:
        self.folder = self.top = folder
        self._committed: set[Path] = set()
        with contextlib.suppress(GitFailed, OSError):
            self.top = Path(Git.configured(folder).text("rev-parse", "--show-toplevel"))
            self._committed = {self.top / name for name in Git.configured(self.top).fields("ls-files", "-z")}

    def text(self, name: str) -> str:
        try:
            return read_text(self.folder / name, _MANIFEST_BYTES_MAX)
        except (OSError, Unreadable):
            return ""

    def parsed(self, name: str, parse: Callable[[str], Any]) -> Any:
        try:
            return parse(self.text(name))
        except (ValueError, RecursionError):
            return {}

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def holder_of(self, lock: str) -> Path | None:
        """The nearest folder whose lock file a clone would have. A workspace keeps one for all its packages."""
        for folder in (self.folder, *self.folder.parents):
            in_clones = folder / lock in self._committed if self._committed else (folder / lock).is_file()
            if in_clones and folder.is_relative_to(self.top):
                return folder
        return None

    def files(self) -> Iterator[Path]:
        found = self._committed or (*self.folder.glob("*.py"), *self.folder.glob("test*/**/*.py"))
        return (path.relative_to(self.folder) for path in sorted(found) if path.is_relative_to(self.folder))

    def here_and_above(self, names: Iterable[str]) -> list[str]:
        """Globs for these names in this folder and those above it, where tools also look for their settings."""
        place = self.folder.relative_to(self.top)
        folders = (re.sub(r"[*?{}\[\]\\!]", "?", str(folder)) for folder in (place, *place.parents))
        return [f"{folder}/{name}".removeprefix("./") for folder in folders for name in names]

    def inputs(self, globs: Sequence[str]) -> tuple[str, ...] | None:
        """These globs, unless the manifests that they name have the installation depend on other files too."""
        known = (path for path in self._committed or self._uncommitted() if os.path.lexists(path))
        files = {str(path.relative_to(self.top)) for path in known}
        return None if Manifests(self.top, matching(globs, files), files).needing_more() else tuple(globs)

    def _uncommitted(self) -> Iterator[Path]:
        """The files of a project that has no commit yet, without what was installed for it."""
        for parent, folders, names in os.walk(self.top):
            folders[:] = [name for name in folders if name not in (".git", ".venv", "node_modules", "target")]
            yield from (Path(parent, name) for name in names)

    def command(self, *words: str, within: Path | None = None) -> Command:
        place = (within or self.folder).relative_to(self.top)
        return ["env", "-C", str(place), *words] if place.parts else list(words)


def _python(project: Project) -> Kind | None:
    if not any(map(project.has, _PYTHON_FILES)):
        return None
    manifest, runner = project.parsed("pyproject.toml", tomllib.loads), _python_tests(project)
    groups = section(manifest, "dependency-groups")
    group, extra = (_for_tests(each) for each in (groups, section(manifest, "project", "optional-dependencies")))
    lock = project.holder_of("uv.lock")
    if "project" in manifest and (lock or "uv" in section(manifest, "tool")) and shutil.which("uv"):
        options = [*(["--group", group] if group else []), *(["--extra", extra] if extra else [])]
        undeclared = "pytest" in runner and not re.search(r"""["']pytest\b""", project.text("pyproject.toml"))
        tests = ("uv", "run", "--no-sync", *(["--with", "pytest"] if undeclared else []), "python", *runner)
        setup = project.command("uv", "sync", *(["--frozen"] if lock else []), *options)
        is_workspace = lock not in (None, project.folder) or "workspace" in section(manifest, "tool", "uv")
        globs = [f"**/{name}" for name in _UV_INPUTS] if is_workspace else project.here_and_above(_UV_INPUTS)
        return Kind("uv", [setup], [project.command(*tests)] if runner else [], project.inputs(globs))
    packages: list[str] = []
    if project.has("setup.py") or {"project", "build-system"} & manifest.keys():
        extra = extra or next((name for name in _FOR_TESTS if _has_old_style_extra(project, name)), None)
        packages += ["-e", f".[{extra}]" if extra else "."]
    names = (form.format(name) for form in (*_REQUIREMENTS, "requirements/{}.txt") for name in _FOR_TESTS)
    packages += [word for name in dict.fromkeys(names) if project.has(name) for word in ("-r", name)]
    packages += _members(groups, group, set()) if group else []
    packages += ["pytest"] if "pytest" in runner and "pytest" not in packages else []
    setup = [project.command("python3", "-m", "venv", ".venv")]
    setup += [project.command(".venv/bin/python", "-m", "pip", "install", "--quiet", *packages)] if packages else []
    inputs = project.inputs(project.here_and_above((*_PIP_INPUTS, *_REQUIREMENT_INPUTS)))
    return Kind("pip", setup, [project.command(".venv/bin/python", *runner)] if runner else [], inputs)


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


def _node(project: Project) -> Kind | None:
    if not project.has("package.json"):
        return None
    manifest = section(project.parsed("package.json", json.loads))
    held = [(holder, words) for lock, words in _NODE_LOCKS.items() if (holder := project.holder_of(lock))]
    unlocked = ["npm", "install", "--no-package-lock"]
    if str(manifest.get("packageManager")).startswith("pnpm"):
        unlocked = ["pnpm", "install", "--no-lockfile"]
    holder, install = max(held, key=lambda found: len(found[0].parts), default=(project.folder, unlocked))
    scripts = {name: str(script) for name, script in section(manifest, "scripts").items()}
    has_tests = "no test specified" not in scripts.get("test", "no test specified")
    builds = "build" in scripts and not (has_tests and "build" in scripts["test"] + scripts.get("pretest", ""))
    verify = [project.command(install[0], "run", "build")] if builds else []
    verify += [project.command(install[0], "test")] if has_tests else []
    inputs = project.inputs([f"**/{name}" for name in ("package.json", ".npmrc", *_NODE_INPUTS[install[0]])])
    return Kind(install[0], [project.command(*install, within=holder)], verify, inputs)


def _cargo(project: Project) -> Kind | None:
    if not project.has("Cargo.toml"):
        return None
    members = ["--workspace"] if "workspace" in project.parsed("Cargo.toml", tomllib.loads) else []
    verify = [project.command("cargo", "test", *members)]
    return Kind("cargo", [project.command("cargo", "fetch")], verify, project.inputs(_CARGO_INPUTS))


def _go(project: Project) -> Kind | None:
    if not project.has("go.mod"):
        return None
    return Kind("go", [project.command("go", "mod", "download")], [project.command("go", "test", "./...")], _GO_INPUTS)


def _make(project: Project) -> Kind | None:
    rules = project.text("GNUmakefile") or project.text("makefile") or project.text("Makefile")
    targets = {name for line in re.findall(r"^([^\s:=#][^\n:=#]*)::?(?!:?=)", rules, re.M) for name in line.split()}
    target = [name for name in ("test", "check", "tests") if name in targets][:1]
    return Kind("make", [], [project.command("make", *target)] if target else [], ()) if rules else None


def kinds_of(folder: Path) -> list[Kind]:
    """Those that have tests. A Makefile serves where no language names any, after what that language installs."""
    if not os.path.isdir(folder):
        return []
    project = Project(folder)
    found = [kind for detect in (_python, _node, _cargo, _go) if (kind := detect(project))]
    return [kind for kind in found if kind.verify] or [*found, *filter(None, [_make(project)])]
